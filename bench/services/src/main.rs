//! Times the memory services, through the Rust API, beside the same work on NVIDIA's driver.
//!
//! `services-bench PLUGIN` prints medians in microseconds. The two sides take turns.

mod driver;

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::time::Instant;

use driver::{copy_2d, cu};
use outboard::{
    Access, Advice, Device, Extent, Launch, Layout, Location, MemoryKind, Plugin, Question, Result,
    Text,
};

const MIB: usize = 1 << 20;

fn main() -> Result<()> {
    let path = std::env::args_os()
        .nth(1)
        .expect("usage: services-bench PLUGIN");
    // SAFETY: the user names the CUDA plugin.
    let device = unsafe { Plugin::load(path) }?.open_device(0, &Default::default())?;
    let mut stream = 0_u64;
    cu!(cuCtxSetCurrent(device.native().1));
    cu!(cuStreamCreate(&raw mut stream, 1));
    println!(
        "{}\n{:52} {:>10} {:>10}",
        device.info().name.text(),
        "us",
        "driver",
        "outboard"
    );
    transfers(&device, stream)?;
    managed(&device, stream)?;
    virtual_memory(&device)?;
    prefetching(&device)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn time(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64() * 1e6)
}

fn compare(
    name: &str,
    rounds: usize,
    mut raw: impl FnMut(),
    mut ours: impl FnMut() -> Result<()>,
) -> Result<()> {
    let mut raw = || {
        raw();
        Ok(())
    };
    let pairs = (0..rounds).map(|_| Ok((time(&mut raw)?, time(&mut ours)?)));
    let (raw, ours) = pairs.collect::<Result<(Vec<_>, Vec<_>)>>()?;
    let (raw, ours) = (median(raw), median(ours));
    let verdict = if ours <= (raw * 1.1).max(raw + 1.0) {
        ""
    } else {
        "  over 10% and 1 us more"
    };
    println!("{name:52} {raw:10.2} {ours:10.2}{verdict}");
    Ok(())
}

fn transfers(device: &Device, stream: u64) -> Result<()> {
    let (one, other) = (
        device.allocate(MemoryKind::DEVICE, 256 * MIB)?,
        device.allocate(MemoryKind::DEVICE, 64 * MIB)?,
    );
    let (mut queue, mut host) = (device.create_queue()?, vec![1_u8; 64 * MIB]);
    let wait = || cu!(cuStreamSynchronize(stream));
    for bytes in [4096, 256 * MIB] {
        let raw = || {
            cu!(cuMemsetD32Async(
                one.address(),
                0x0403_0201,
                bytes / 4,
                stream
            ));
            wait();
        };
        compare(&format!("fill {bytes} bytes"), 201, raw, || {
            queue.fill(&one, 0, bytes, &[1, 2, 3, 4]).and(queue.wait())
        })?;
    }
    for (width, height, rounds) in [(64, 64, 201), (8, 100_000, 21), (4096, 4096, 11)] {
        let (extent, row_pitch) = (
            Extent {
                width,
                height,
                depth: 1,
            },
            2 * width,
        );
        let (layout, on_host) = (
            Layout {
                row_pitch,
                ..Layout::default()
            },
            host.as_mut_ptr() as u64,
        );
        let raw = |to, from| {
            let copy = copy_2d((to, row_pitch), (from, row_pitch), width, height);
            move || {
                cu!(cuMemcpy2DAsync_v2(copy.as_ptr(), stream));
                wait();
            }
        };
        let name = |way| format!("rect {way}, {height} rows of {width} bytes");
        compare(
            &name("on the device"),
            rounds,
            raw(one.address(), other.address()),
            || {
                queue
                    .copy_rect(&one, layout, &other, layout, extent)
                    .and(queue.wait())
            },
        )?;
        compare(
            &name("to the device"),
            rounds,
            raw(one.address(), on_host),
            || {
                queue
                    .write_rect(&one, layout, &host, layout, extent)
                    .and(queue.wait())
            },
        )?;
        compare(
            &name("to the host"),
            rounds,
            raw(on_host, one.address()),
            || queue.read_rect(&one, layout, &mut host, layout, extent),
        )?;
    }

    let path = std::env::temp_dir().join(format!("services-bench-{}", std::process::id()));
    let file = std::fs::File::create_new(&path).expect("a temporary file");
    std::fs::remove_file(path).expect("our own file");
    queue.store_to_file(&other, 0, 64 * MIB, &file, 0)?;
    let raw = || {
        std::os::unix::fs::FileExt::read_exact_at(&file, &mut host, 0)
            .expect("what was just written");
        cu!(cuMemcpyHtoDAsync_v2(
            other.address(),
            host.as_ptr(),
            64 * MIB,
            stream
        ));
        wait();
    };
    compare("64 MiB from a cached file", 7, raw, || {
        queue.load_from_file(&other, 0, 64 * MIB, &file, 0)
    })?;

    let (mut range, mut which) = ([0_u64; 2], [11_u32, 12]);
    let mut outputs = [&raw mut range[0], &raw mut range[1]];
    let raw = || {
        cu!(cuPointerGetAttributes(
            2,
            which.as_mut_ptr(),
            outputs.as_mut_ptr(),
            one.address()
        ))
    };
    compare("pointer info", 1001, raw, || {
        assert!(device.pointer_info(one.address()).is_some());
        Ok(())
    })
}

fn managed(device: &Device, stream: u64) -> Result<()> {
    let (buffer, mut queue) = (
        device.allocate(MemoryKind::SHARED, 2 * MIB)?,
        device.create_queue()?,
    );
    let (address, bytes, mut value) = (buffer.address(), buffer.size(), 0_u32);
    // SAFETY: the host reaches shared memory, and nothing is in flight.
    unsafe { (address as *mut u8).write_bytes(1, bytes) };
    let raw = || {
        [1, 2]
            .into_iter()
            .for_each(|advice| cu!(cuMemAdvise(address, bytes, advice, 0)))
    };
    compare("advise and unadvise", 501, raw, || {
        buffer
            .advise(0, bytes, Advice::ReadMostly)
            .and(buffer.unadvise(0, bytes, Advice::ReadMostly))
    })?;
    let raw = || cu!(cuMemRangeGetAttribute(&raw mut value, 4, 1, address, bytes));
    compare("query a range", 501, raw, || {
        buffer.query(0, bytes, [Question::ReadMostly]).map(drop)
    })?;
    let raw = || {
        cu!(cuMemPrefetchAsync(address, bytes, 0, stream));
        cu!(cuMemPrefetchAsync(address, bytes, -1_i64, stream));
        cu!(cuStreamSynchronize(stream));
    };
    compare("prefetch 2 MiB there and back", 101, raw, || {
        queue.prefetch(&buffer, 0, bytes, device.location())?;
        queue
            .prefetch(&buffer, 0, bytes, Location::CPU)
            .and(queue.wait())
    })?;
    let raw = || {
        [4, 1]
            .into_iter()
            .for_each(|scope| cu!(cuStreamAttachMemAsync(stream, address, 0, scope)));
        cu!(cuStreamSynchronize(stream));
    };
    compare("attach and detach", 201, raw, || {
        queue
            .attach(&buffer)
            .and(queue.detach(&buffer))
            .and(queue.wait())
    })
}

fn virtual_memory(device: &Device) -> Result<()> {
    let bytes = device.granularity()?;
    // A `CUmemAllocationProp` for exportable memory on GPU 0, and a `CUmemAccessDesc` for that GPU.
    let (kind, grant) = ([1_u32, 1, 1, 0, 0, 0, 0, 0], [1_u32, 0, 3]);
    let (mut address, mut handle) = (0_u64, 0_u64);
    let raw = || {
        cu!(cuMemAddressReserve(&raw mut address, bytes, 0, 0, 0));
        cu!(cuMemAddressFree(address, bytes));
    };
    compare("reserve and free addresses", 201, raw, || {
        device.reserve(bytes).map(drop)
    })?;
    let raw = || {
        cu!(cuMemCreate(&raw mut handle, bytes, kind.as_ptr(), 0));
        cu!(cuMemRelease(handle));
    };
    compare("create and release physical memory", 101, raw, || {
        device.create_physical(bytes).map(drop)
    })?;

    let (mut reservation, physical) = (device.reserve(bytes)?, device.create_physical(bytes)?);
    let address = reservation.address();
    cu!(cuMemCreate(&raw mut handle, bytes, kind.as_ptr(), 0));
    let raw = || {
        cu!(cuMemMap(address, bytes, 0, handle, 0));
        cu!(cuMemSetAccess(address, bytes, grant.as_ptr(), 1));
        cu!(cuMemUnmap(address, bytes));
    };
    compare("map, grant and unmap", 101, raw, || {
        reservation.map(0, &physical)?;
        reservation
            .set_access(0, device, Access::READ_WRITE)
            .and(reservation.unmap(0))
    })?;
    let raw = || {
        let (mut number, mut imported) = (0_i32, 0_u64);
        cu!(cuMemExportToShareableHandle(&raw mut number, handle, 1, 0));
        // SAFETY: the driver made it for us.
        let descriptor = unsafe { OwnedFd::from_raw_fd(number) };
        cu!(cuMemImportFromShareableHandle(
            &raw mut imported,
            descriptor.as_raw_fd(),
            1
        ));
        cu!(cuMemRelease(imported));
    };
    compare("export, import and release", 101, raw, || {
        device
            .import_physical(physical.export()?.as_fd(), bytes)
            .map(drop)
    })?;
    cu!(cuMemRelease(handle));
    Ok(())
}

/// The host writes a managed buffer, and then a kernel touches all of it.
fn prefetching(device: &Device) -> Result<()> {
    let (buffer, mut queue) = (
        device.allocate(MemoryKind::SHARED, 128 * MIB)?,
        device.create_queue()?,
    );
    let (bytes, arguments) = (buffer.size(), buffer.address().to_ne_bytes());
    let launch = Launch::new([(bytes / 4 / 256) as u32, 1, 1], [256, 1, 1], &arguments);
    // SAFETY: the image has no constructor.
    let kernel = unsafe { device.load_module(include_bytes!("touch.ptx")) }?.kernel("touch")?;
    for (name, prefetches) in [("faulted", false), ("prefetched", true)] {
        let round = |_| {
            queue
                .prefetch(&buffer, 0, bytes, Location::CPU)
                .and(queue.wait())?;
            // SAFETY: the host reaches shared memory, and nothing is in flight.
            unsafe { (buffer.address() as *mut u8).write_bytes(1, bytes) };
            time(|| {
                if prefetches {
                    queue.prefetch(&buffer, 0, bytes, device.location())?;
                }
                // SAFETY: there is one thread for each word of the buffer, which outlives the wait.
                unsafe { queue.launch(&kernel, &launch) }.and(queue.wait())
            })
        };
        let times = (0..5).map(round).collect::<Result<_>>()?;
        println!(
            "{:63} {:10.2}",
            format!("a kernel on 128 MiB of managed memory, {name}"),
            median(times)
        );
    }
    Ok(())
}
