// The kernel of any_device.rs. Build an image for each device that you have:
//   clang -O2 -shared -fPIC square.c -o cpu.so
//   clang -O2 --target=nvptx64-nvidia-cuda -march=sm_60 -nogpulib -S square.c -o nvidia.ptx
//   clang -O2 --target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib square.c -o amd.so
#if defined(__AMDGCN__)
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#define THREAD __builtin_amdgcn_workitem_id_x()
#elif defined(__NVPTX__)
#define KERNEL __attribute__((nvptx_kernel))
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#else
#define KERNEL
#define THREAD 0
#endif

KERNEL void square(unsigned char *values, unsigned long count, unsigned long threads) {
  for (unsigned long i = THREAD; i < count; i += threads) values[i] *= values[i];
}
