use plugin_api::services::{Timestamps, Transfers};
use plugin_api::{Code, Extent, Memory, MemoryKind, Pitched};

use super::*;

#[test]
fn a_fill_or_a_box_is_one_call_or_is_left_to_the_runtime() {
    let driver = StandIn::with_devices(1);
    let device = open(0);
    let (mut queue, start) = (
        device.create_queue().unwrap(),
        device.allocate(MemoryKind::HOST, 32).unwrap(),
    );
    let side = |offset, row_pitch, slice_pitch| Pitched {
        address: start + offset,
        row_pitch,
        slice_pitch,
    };
    let extent = Extent {
        width: 1,
        height: 2,
        depth: 2,
    };
    driver.take_calls();
    // SAFETY: every range lies in the allocation, and the stand-in works at once.
    unsafe {
        for (offset, bytes, pattern) in [(0, 32, &[9][..]), (0, 4, &[1, 2]), (4, 4, &[3, 4, 5, 6])]
        {
            Device::fill(&mut queue, start + offset, bytes, pattern).unwrap();
        }
        Device::copy_rect(&mut queue, &side(8, 2, 6), &side(0, 1, 4), &extent).unwrap();
        let refusals = [
            Device::fill(&mut queue, start, 8, &[1, 2, 3, 4, 5, 6, 7, 8]),
            Device::copy_rect(&mut queue, &side(8, 2, 5), &side(0, 1, 4), &extent),
        ];
        assert_eq!(
            refusals.map(|refusal| refusal.unwrap_err().code()),
            [Code::UNSUPPORTED; 2]
        );
        assert_eq!(
            work(&driver),
            [
                "cuMemsetD8Async 32",
                "cuMemsetD16Async 2",
                "cuMemsetD32Async 1",
                "cuMemcpy3DAsync 1x2x2"
            ]
        );
        assert_eq!(
            *(start as *const [u8; 18]),
            [1, 2, 1, 2, 3, 4, 5, 6, 1, 9, 2, 9, 9, 9, 3, 9, 4, 9]
        );
        device.free(MemoryKind::HOST, start, 32).unwrap();
    }
}

#[test]
fn intervals_share_events_only_on_a_stream_that_is_ours_alone() {
    let driver = StandIn::with_devices(1);
    let mut queue = open(0).create_queue().unwrap();
    let records_for_1000 = |queue: &mut Queue| {
        for _ in 0..1000 {
            Device::begin_interval(queue).unwrap();
            Device::end_interval(queue).unwrap();
        }
        let calls = driver.take_calls();
        calls.iter().filter(|it| *it == "cuEventRecord").count()
    };
    assert!(records_for_1000(&mut queue) < 2000);
    queue.native();
    assert_eq!(records_for_1000(&mut queue), 2000);
}

/// Whether neighbours share an event depends on the clock, and must change no length.
#[test]
fn an_interval_holds_its_own_work_and_none_between() {
    let _driver = StandIn::with_devices(1);
    let device = open(0);
    let start = device.allocate(MemoryKind::HOST, 32).unwrap();
    let mut queue = device.create_queue().unwrap();
    // SAFETY: the range lies in the allocation, and the stand-in works at once.
    let work = |queue: &mut Queue, ms| unsafe { Device::fill(queue, start, ms, &[0]) }.unwrap();
    for _ in 0..100 {
        for ms in 1..=4 {
            Device::begin_interval(&mut queue).unwrap();
            work(&mut queue, ms);
            Device::end_interval(&mut queue).unwrap();
            if ms == 2 {
                work(&mut queue, 32);
            }
        }
        queue.wait().unwrap();
        let ran = Vec::from_iter(std::iter::from_fn(|| {
            Device::take_interval(&mut queue).unwrap()
        }));
        let lengths = ran.iter().map(|it| (it.end_ns - it.start_ns) / 1_000_000);
        assert_eq!(Vec::from_iter(lengths), [1, 2, 3, 4]);
        assert!(ran.is_sorted_by(|earlier, later| earlier.end_ns <= later.start_ns));
    }
    // SAFETY: its work is complete.
    unsafe { device.free(MemoryKind::HOST, start, 32) }.unwrap();
}
