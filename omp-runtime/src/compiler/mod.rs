//! What compiled programs hand us, and its reading into one form whatever compiler made it.
//!
//! Nothing here infers "the LLVM version": one process may mix several, so each feature is
//! detected for the descriptor, image or call that has it.

mod arguments;
mod entries;
mod expand;
mod map_type;
mod mapper;
mod source;
mod stack;

pub use arguments::{KernelArguments, MapList};
pub use entries::{Descriptor, Entry, EntryKind, read_entries};
pub use map_type::MapType;
pub use mapper::{Clause, Components, Mapper};
pub(crate) use source::printable;
pub use source::{Directive, Name, Place};
