//! A buffer that two processes share. The program starts itself a second time, as the importer.

use std::io::Write;
use std::process::{Command, Stdio};

use outboard::{Device, Services};
use rust_api::{Result, device_with};

fn main() -> Result {
    let device = device_with(Services::IPC)?;
    match std::env::args().nth(1).as_deref() {
        Some("import") => import(&device),
        _ => export(&device),
    }
}

fn export(device: &Device) -> Result {
    let (buffer, mut queue) = (device.allocate_shareable(4)?, device.create_queue()?);
    queue.write(&buffer, 0, b"ping")?;
    queue.wait()?;

    // The handle is a secret, so it goes through a pipe: anybody can read a command line.
    let share = buffer.share()?;
    let mut importer = Command::new(std::env::current_exe()?)
        .arg("import")
        .stdin(Stdio::piped())
        .spawn()?;
    write!(
        importer.stdin.take().ok_or("no pipe")?,
        "{}",
        share.handle()
    )?;
    importer
        .wait()?
        .success()
        .then_some(())
        .ok_or("the importer failed")?;

    let mut answer = [0; 4];
    queue.read(&buffer, 0, &mut answer)?;
    println!("the exporter reads {}", answer.escape_ascii());
    Ok(())
}

fn import(device: &Device) -> Result {
    let handle = std::io::read_to_string(std::io::stdin())?.parse()?;
    let (buffer, mut queue) = (device.import(&handle)?, device.create_queue()?);
    let mut greeting = [0; 4];
    queue.read(&buffer, 0, &mut greeting)?;
    println!("the importer reads {}", greeting.escape_ascii());
    queue.write(&buffer, 0, b"pong")?;
    Ok(queue.wait()?)
}
