//! The optional services.

mod ordering;
mod scheduling;
pub mod timestamps;

use plugin_api::Services;

pub const FOR_QUEUES: Services = Services(
    Services::CALLBACKS.0 | Services::VALUES.0 | Services::TIMESTAMPS.0 | Services::COOPERATIVE.0,
);
