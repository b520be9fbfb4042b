//! Which of the services for memory a GPU has.

use plugin_api::Services;

use crate::driver::*;
use crate::plugin::Gpu;

impl Gpu {
    /// An attribute that is a flag. A driver that is too old to know it lacks what it stands for.
    pub(super) fn has(self, which: CUdevice_attribute) -> Call<bool> {
        match self.attribute(which) {
            Err(failure) if failure.status == CUDA_ERROR_INVALID_VALUE => Ok(false),
            value => Ok(value? != 0),
        }
    }

    pub fn memory_services(self) -> Call<Services> {
        let maps = self.has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)?
            && self.has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)?;
        let exports = maps
            && self.has(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)?
            && self.has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)?;
        Ok(Services::FILL
            | Services::RECT
            | Services::PEER
            | Services::MANAGED.when(self.has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)?)
            | Services::VIRTUAL_MEMORY.when(maps)
            | Services::DMA_BUF.when(exports))
    }
}
