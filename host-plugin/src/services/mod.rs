//! The optional services.

pub mod timestamps;

use plugin_api::Services;

pub const FOR_QUEUES: Services = Services::TIMESTAMPS;
