//! Owned memory, and the cache that device allocations come from.

mod buffer;
mod heap;
mod limit;
mod slab;

pub use buffer::{Buffer, Pin};
pub use heap::{Heap, Lease};
pub(crate) use limit::limit_from_environment;
pub use limit::parse_bytes;
