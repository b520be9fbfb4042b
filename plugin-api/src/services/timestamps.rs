use crate::abi::Interval;
use crate::{Device, Result};

/// When work ran: the sub-table `timestamps`, a [`TimestampsTable`](crate::abi::TimestampsTable).
pub trait Timestamps: Device {
    /// Starts an interval with the queue's next operation.
    fn begin_interval(queue: &mut Self::Queue) -> Result<()>;
    /// Ends it with the queue's latest operation.
    fn end_interval(queue: &mut Self::Queue) -> Result<()>;
    /// Gives and forgets the oldest interval that has ended, if there is one.
    fn take_interval(queue: &mut Self::Queue) -> Result<Option<Interval>>;
}
