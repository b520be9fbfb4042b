//! One kernel dispatch: its workgroups, and the order in which their waves run.

use crate::{Fault, FaultKind, Launch, Memory};

/// How a slice of execution ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The budget is spent, and work was done.
    Running,
    /// The waves only slept or polled memory. The caller should let other threads run first.
    Waiting,
    Finished,
}

/// A kernel dispatch in progress.
pub struct Dispatch {
    launch: Launch,
}

impl Dispatch {
    /// Prepares a dispatch. Nothing is read or checked before the first call of [`Self::run`].
    pub fn new(launch: Launch) -> Self {
        Self { launch }
    }

    /// Executes about `budget` wave instructions. No translation is kept from one call to the next.
    ///
    /// After a fault, every later call returns the same fault.
    pub fn run(&mut self, _memory: &dyn Memory, _budget: u64) -> Result<Progress, Fault> {
        Err(Fault {
            kind: FaultKind::InvalidDispatch("the interpreter is not written yet".into()),
            pc: self.launch.kernel_object,
            workgroup: [0; 3],
            wave: 0,
        })
    }
}
