//! Sends a plugin's `log` records to the runtime, since each `cdylib` has its own `log` state.

use std::cell::Cell;
use std::ffi::c_char;
use std::sync::OnceLock;

use log::{LevelFilter, Log, Metadata, Record};

use crate::abi::Host;

struct Forwarder(unsafe extern "C" fn(u32, *const c_char, usize));

impl Log for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        // A plugin that is linked into its host shares the host's logger, which would be this one.
        thread_local!(static FORWARDING: Cell<bool> = const { Cell::new(false) });
        if !FORWARDING.replace(true) {
            let message = record.args().to_string();
            // SAFETY: the host's callback lives as long as the process, and takes any thread.
            unsafe {
                self.0(
                    record.level() as u32,
                    message.as_ptr().cast(),
                    message.len(),
                )
            };
            FORWARDING.set(false);
        }
    }

    fn flush(&self) {}
}

/// Logs to the first host that opens the plugin.
pub(super) fn install(host: &Host) {
    static FORWARDER: OnceLock<Forwarder> = OnceLock::new();
    if let Some(callback) = host.log
        && log::set_logger(FORWARDER.get_or_init(|| Forwarder(callback))).is_ok()
    {
        let level = LevelFilter::iter().nth(host.log_level as usize);
        log::set_max_level(level.unwrap_or(LevelFilter::Trace));
    }
}
