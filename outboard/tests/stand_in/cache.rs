//! The cache of device memory.

use cuda_stand_in::status::OUT_OF_MEMORY;
use outboard::{Code, MemoryKind};

use crate::{CACHE_LIMIT, KIB, MIB, Rig, round_trip};

const SIZES: [usize; 7] = [1, 300, 5 * KIB, 256 * KIB, 256 * KIB + 1, 3 * MIB, 9 * MIB];

#[test]
fn freed_memory_of_every_size_is_reused_without_the_driver() {
    let rig = Rig::new(&[]);
    let addresses = || {
        SIZES
            .map(|bytes| rig.allocate(bytes))
            .map(|it| it.address())
    };
    let first = addresses();
    rig.calls("");
    assert_eq!(addresses(), first);
    assert_eq!(rig.calls(""), [""; 0]);
}

#[test]
fn live_buffers_are_aligned_and_apart() {
    let rig = Rig::new(&[(CACHE_LIMIT, MIB)]);
    let mut live = Vec::new();
    for turn in 0..3000 {
        live.push(rig.allocate(1 + turn * 7919 % SIZES[turn % 6]));
        if turn % 3 != 0 {
            live.swap_remove(turn * 31 % live.len());
        }
    }
    live.sort_by_key(outboard::Buffer::address);
    for pair in live.windows(2) {
        assert_eq!(pair[0].address() % 256, 0);
        assert!(pair[0].address() + pair[0].size() as u64 <= pair[1].address());
    }
}

#[test]
fn idle_memory_stays_within_the_limit() {
    for limit in [0, 100 * KIB, 4 * MIB, 20 * MIB] {
        let rig = Rig::new(&[(CACHE_LIMIT, limit)]);
        drop([(); 3].map(|()| SIZES.map(|bytes| rig.allocate(bytes))));
        let idle = rig.held("Device");
        assert!(idle <= limit, "{idle} bytes are kept, of {limit}");
        assert_eq!(idle > 0, limit >= 4 * MIB);
        rig.device.release_cache();
        assert_eq!(rig.held("Device"), 0);
    }
}

#[test]
fn without_a_cache_each_allocation_is_the_drivers_own() {
    let rig = Rig::new(&[(CACHE_LIMIT, 0)]);
    drop(rig.allocate(48));
    assert_eq!(rig.calls("cuMem"), ["cuMemAlloc 48", "cuMemFree"]);
}

#[test]
fn the_cache_is_released_before_an_allocation_fails() {
    for (kind, bytes) in [
        (MemoryKind::DEVICE, 70 * KIB),
        (MemoryKind::DEVICE, 20 * MIB),
        (MemoryKind::SHARED, KIB),
    ] {
        let rig = Rig::new(&[]);
        drop(SIZES.map(|bytes| rig.allocate(bytes)));
        rig.calls("");
        // The first call checks the context.
        rig.driver.fail(2, OUT_OF_MEMORY);
        let buffer = rig.device.allocate(kind, bytes).unwrap();
        let calls = rig.calls("cuMem");
        assert!(
            calls[0].ends_with("-> 2") && calls[1] == "cuMemFree",
            "{calls:?}"
        );
        let live = rig.driver.live();
        assert_eq!(
            live.iter().filter(|it| it.starts_with("Device")).count(),
            1,
            "{buffer:?}: {live:?}"
        );
    }
}

#[test]
fn an_allocation_that_cannot_succeed_says_its_size_and_harms_nothing() {
    let rig = Rig::new(&[]);
    for bytes in [1 << 40, usize::MAX] {
        let error = rig.device.allocate(MemoryKind::DEVICE, bytes).unwrap_err();
        assert_eq!(error.code(), Code::OUT_OF_MEMORY);
        assert!(error.to_string().contains(&bytes.to_string()), "{error}");
    }
    round_trip(&rig.device, KIB);
}

#[test]
fn a_buffer_in_flight_is_not_given_out_again() {
    let rig = Rig::new(&[]);
    let (mut queue, buffer) = (rig.device.create_queue().unwrap(), rig.allocate(KIB));
    let address = buffer.address();
    queue.write(&buffer, 0, &[1; KIB]).unwrap();
    drop(buffer);
    assert_ne!(rig.allocate(KIB).address(), address);
    queue.wait().unwrap();
    assert_eq!(rig.allocate(KIB).address(), address);
}

#[test]
fn closing_the_device_gives_everything_back() {
    let rig = Rig::new(&[]);
    SIZES
        .into_iter()
        .for_each(|bytes| round_trip(&rig.device, bytes));
    drop((rig.device, rig.plugin));
    assert_eq!(rig.driver.live(), [""; 0]);
}
