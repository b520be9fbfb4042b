//! Timing events around the work. The driver gives only the time between two of them, so one more,
//! recorded on the idle stream, ties them to the host's clock.

use std::collections::VecDeque;

use plugin_api::Result;
use plugin_api::abi::Interval;
use plugin_api::services::Timestamps;
use plugin_support::Anchor;

use crate::device::Device;
use crate::driver::*;
use crate::event::Marker;
use crate::queue::Queue;

#[derive(Default)]
pub struct Intervals {
    begun: Option<Marker>,
    ended: VecDeque<[Marker; 2]>,
    spare: Vec<Marker>,
    anchor: Option<Anchor<Marker>>,
}

fn stamp(queue: &mut Queue) -> Result<Marker> {
    queue.stream.busy = true;
    queue.context.run(|cu| {
        let spare = queue.intervals.spare.pop();
        let marker = spare.map_or_else(|| Marker::timed(&queue.context, cu), Ok)?;
        marker.record(cu, queue.stream.handle).map(|()| marker)
    })
}

impl Timestamps for Device {
    fn begin_interval(queue: &mut Queue) -> Result<()> {
        queue.intervals.begun = Some(stamp(queue)?);
        Ok(())
    }

    fn end_interval(queue: &mut Queue) -> Result<()> {
        let (start, end) = (queue.intervals.begun.take(), stamp(queue)?);
        queue
            .intervals
            .ended
            .extend(start.map(|start| [start, end]));
        Ok(())
    }

    fn take_interval(queue: &mut Queue) -> Result<Option<Interval>> {
        let Some([start, end]) = queue.intervals.ended.pop_front() else {
            return Ok(None);
        };
        let interval = queue.context.run(|cu| {
            let anchor = Anchor::current(&mut queue.intervals.anchor, || -> Call<_> {
                let spare = queue.intervals.spare.pop();
                let now = spare.map_or_else(|| Marker::timed(&queue.context, cu), Ok)?;
                now.record(cu, queue.stream.handle)?;
                now.synchronize(cu).map(|()| now)
            })?;
            let since_anchor = start.nanoseconds_since(cu, &anchor.reading)?;
            let start_ns = anchor.host_ns.saturating_add_signed(since_anchor);
            // The driver answers with a float, so the length is asked for on its own.
            let end_ns = start_ns.saturating_add_signed(end.nanoseconds_since(cu, &start)?);
            Ok(Interval { start_ns, end_ns })
        });
        queue.intervals.spare.extend([start, end]);
        interval.map(Some)
    }
}
