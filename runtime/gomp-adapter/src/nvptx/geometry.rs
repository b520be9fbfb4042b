//! The shape of a launch on an NVIDIA GPU. Where the program leaves it open, it fills the GPU.

use cuda_extension::Properties;
use memchr::memmem;
use outboard::{DeviceInfo, KernelInfo};

use crate::image::Kernel;
use crate::report::{Failure, Outcome};
use crate::target::{Clauses, Geometry, Model};

const WARP: u32 = 32;
const DEFAULT_THREADS: u32 = 8;
/// A thread's registers are allotted in multiples of this.
const REGISTER_GRANULE: u32 = 8;
/// Each worker whose vector spans several warps needs one of a block's 16 barriers, and the gang
/// needs one too.
const MOST_WIDE_WORKERS: u32 = 15;

pub(super) struct Limits {
    units: u32,
    threads_per_unit: u32,
    registers_per_unit: u32,
    blocks_per_unit: u32,
}

impl Limits {
    pub(super) fn new(info: &DeviceInfo, properties: &Properties) -> Self {
        Self {
            units: info.compute_units,
            threads_per_unit: info.threads_per_unit,
            registers_per_unit: properties.registers_per_unit,
            blocks_per_unit: properties.blocks_per_unit,
        }
    }

    /// How many blocks of this many threads the GPU holds at once.
    fn resident_blocks(&self, kernel: &KernelInfo, threads: u32) -> u32 {
        let registers = kernel.registers.max(1).next_multiple_of(REGISTER_GRANULE) * threads;
        let blocks = (self.registers_per_unit / registers).min(self.threads_per_unit / threads);
        blocks.clamp(1, self.blocks_per_unit) * self.units
    }

    /// More teams than are resident would only need more stacks. A block plays several teams in turn
    /// if the program insists on more.
    pub(super) fn openmp(&self, kernel: &KernelInfo, clauses: Clauses) -> Geometry {
        let [teams, threads] = clauses.wanted();
        let threads = threads
            .unwrap_or(DEFAULT_THREADS)
            .min(kernel.max_block_threads / WARP)
            .max(1);
        let resident = self.resident_blocks(kernel, threads * WARP);
        Geometry {
            model: Model::OpenMp,
            teams: teams.unwrap_or(resident).min(resident),
            threads,
            lanes: WARP,
        }
    }

    /// `defaults` are the gangs and workers that the user has chosen for all regions.
    pub(super) fn openacc(
        &self,
        kernel: &Kernel,
        sizes: [Option<u32>; 3],
        defaults: [Option<u32>; 2],
    ) -> Outcome<Geometry> {
        let (info, [gangs, workers, lanes]) = (kernel.handle.info(), sizes);
        let (most, lanes) = (info.max_block_threads, lanes.unwrap_or(WARP));
        let most_workers = if lanes > WARP {
            MOST_WIDE_WORKERS
        } else {
            u32::MAX
        };
        let workers = workers
            .or(defaults[1])
            .unwrap_or((most / lanes).clamp(1, most_workers));
        let refuse = |what, limit: String| {
            Err(Failure::Rejected(format!(
                "The Nvidia accelerator has insufficient {what} for {}: it has {workers} workers of {lanes} lanes, and {limit}",
                kernel.name
            )))
        };
        if u64::from(workers) * u64::from(lanes) > most.into() {
            return refuse(
                "resources",
                format!("num_workers times vector_length may be at most {most}"),
            );
        }
        if workers > most_workers {
            return refuse(
                "barrier resources",
                format!(
                    "with a vector_length above {WARP}, num_workers may be at most {most_workers}"
                ),
            );
        }
        let threads = (workers * lanes).next_multiple_of(WARP);
        // A loop is split evenly among the gangs, so a second round evens out their ends. But the
        // gangs of a reduction add their results one at a time, and twice as many take four times as long.
        let rounds = if kernel.may_reduce { 1 } else { 2 };
        let gangs = gangs
            .or(defaults[0])
            .unwrap_or(rounds * self.resident_blocks(info, threads));
        Ok(Geometry {
            model: Model::OpenAcc,
            teams: gangs,
            threads: workers,
            lanes,
        })
    }
}

/// The names of the kernels in a PTX object that have a compare-and-swap of their own.
pub(super) fn reducing_kernels(object: &[u8]) -> impl Iterator<Item = &[u8]> {
    const KERNEL: &[u8] = b".entry ";
    memmem::find_iter(object, KERNEL).filter_map(|start| {
        let rest = &object[start + KERNEL.len()..];
        // GCC starts each declaration and definition with a comment.
        let text = &rest[..memmem::find(rest, b"// BEGIN ").unwrap_or(rest.len())];
        memmem::find(text, b"atom.cas").and(text.split(|byte| b" (\n".contains(byte)).next())
    })
}

#[test]
fn an_openmp_launch_has_no_more_teams_than_are_resident() {
    let h100 = Limits {
        units: 132,
        threads_per_unit: 2048,
        registers_per_unit: 65536,
        blocks_per_unit: 32,
    };
    let mut kernel = KernelInfo::default();
    (kernel.registers, kernel.max_block_threads) = (70, 896);
    for (teams, threads, expected) in [
        (0, 0, (396, 8)),
        (-1, -1, (396, 8)),
        (1, 0, (1, 8)),
        (5000, 4, (924, 4)),
        (0, 1000, (132, 28)),
    ] {
        let geometry = h100.openmp(&kernel, Clauses { teams, threads });
        assert_eq!((geometry.teams, geometry.threads), expected);
    }
}
