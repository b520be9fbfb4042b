//! A buffer that grows in place: its address never changes, and nothing is copied.

use outboard::{Access, Services};
use rust_api::{Result, device_with};

fn main() -> Result {
    let device = device_with(Services::VIRTUAL_MEMORY)?;
    let (step, mut queue) = (device.granularity()?, device.create_queue()?);
    // Addresses cost nothing, so reserve as many as it could ever need.
    let mut reservation = device.reserve(1024 * step)?;

    for steps in 1..=3 {
        let end = (steps - 1) * step;
        reservation.map(end, &device.create_physical(step)?)?;
        reservation.set_access(end, &device, Access::READ_WRITE)?;

        let buffer = reservation.buffer(0, end + step)?;
        queue.fill(&buffer, end, step, &[steps as u8])?;
        let mut contents = vec![0; buffer.size()];
        queue.read(&buffer, 0, &mut contents)?;
        contents.dedup();
        println!("{:#x} holds runs of {contents:?}", buffer.address());
    }
    Ok(())
}
