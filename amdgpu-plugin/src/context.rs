//! What the queues, events and modules of one opened device share.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use plugin_api::{Error, Result};

use crate::driver::{Driver, Gpu, Signal};
use crate::fault::Alarm;
use crate::memory::Blocks;
use crate::plugin::System;
use crate::queue::{Engines, Scheduler, Timeline};
use crate::ring::Ring;

pub(crate) struct Context {
    // First, so that hardware queues are destroyed before what their packets name.
    pub scheduler: Scheduler,
    pub engines: Engines,
    pub kernargs: Blocks,
    pub staging: Blocks,
    pub alarm: Arc<Alarm>,
    /// The error that the device's fault became. The lock is held while its work is stopped.
    pub failure: Mutex<Option<Error>>,
    /// Is read while a callback runs or a word is touched, so that a fault can wait for those.
    pub host_steps: RwLock<()>,
    /// The stack of kernels whose need is not known at compile time, if the caller chose one.
    pub stack_bytes: Option<u32>,
    signals: Ring<Signal>,
    timelines: Mutex<Vec<Weak<Timeline>>>,
    pub gpu: Arc<Gpu>,
    pub system: Arc<System>,
}

impl Context {
    pub fn new(system: &Arc<System>, gpu: &Arc<Gpu>, stack_bytes: Option<u32>) -> Arc<Self> {
        Arc::new_cyclic(|context| Self {
            scheduler: Scheduler::new(gpu),
            engines: Engines::default(),
            kernargs: Blocks::new(&system.driver, &gpu.pools.kernarg),
            staging: Blocks::new(&system.driver, &gpu.pools.host),
            alarm: Arc::new(Alarm::new(gpu.agent, context.clone())),
            failure: Mutex::default(),
            host_steps: RwLock::default(),
            stack_bytes,
            signals: Ring::default(),
            timelines: Mutex::default(),
            gpu: gpu.clone(),
            system: system.clone(),
        })
    }

    pub fn driver(&self) -> &Arc<Driver> {
        &self.system.driver
    }

    /// An armed signal that nothing else refers to.
    pub fn signal(&self) -> Result<Arc<Signal>> {
        // Growing in steps keeps a slightly deeper burst from creating signals long after start-up.
        let signal = self.signals.lend(|count| {
            (0..count.clamp(16, 256))
                .map(|_| Signal::new(self.driver()))
                .collect()
        })?;
        signal.arm();
        Ok(signal)
    }

    pub fn new_timeline(&self) -> Arc<Timeline> {
        let timeline = Arc::default();
        let mut timelines = self.timelines.lock();
        timelines.retain(|timeline| timeline.strong_count() > 0);
        timelines.push(Arc::downgrade(&timeline));
        timeline
    }

    pub fn timelines(&self) -> Vec<Arc<Timeline>> {
        self.timelines
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }
}
