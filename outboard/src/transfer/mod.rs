//! Fast copies between ordinary host memory and any plugin's devices.
//!
//! A driver copies pinned memory quickly and asynchronously, but each call costs microseconds.
//! So small copies are gathered in pinned staging and sent together (`writes`, `reads`), and large
//! ones are pipelined through it by several threads (`bulk`, `crew`). `Stream` chooses.

mod bulk;
mod crew;
mod reads;
mod staging;
mod stream;
mod writes;

pub(crate) use bulk::Kits;
pub use crew::remember_affinity;
pub(crate) use staging::StagingBudget;
pub use stream::Stream;

use plugin_api::Address;

/// Below this gap, moving unwanted bytes is cheaper than another call to the driver.
const LARGEST_BRIDGED_GAP: Address = 16 << 10;

/// What is known about a device range, which lets its copy merge with its neighbours'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// Tells driver allocations apart, since one copy may not span two. 0 if unknown.
    pub arena: Address,
    /// How many bytes after the range hold nothing yet, and may be overwritten with anything.
    pub slack: usize,
}

impl Placement {
    /// Nothing is known, so the copy merges with no other.
    pub const ALONE: Self = Self { arena: 0, slack: 0 };
}
