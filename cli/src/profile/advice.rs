//! The words for each kind of waste.

use recording::{Action, Waste};

use super::{Work, title};

pub fn name(kind: Waste) -> &'static str {
    match kind {
        Waste::Duplicate => "duplicate transfer",
        Waste::RoundTrip => "round trip",
        Waste::Unchanged => "unchanged copy back",
        Waste::Unused => "unused transfer",
        Waste::RepeatedAllocation => "repeated allocation",
    }
}

pub fn cause(kind: Waste, work: &Work<'_>, earlier: &Work<'_>) -> String {
    let variable = work.variable.unwrap_or("data");
    let who = match work.directive == earlier.directive {
        true => "it".into(),
        false => title(earlier.directive),
    };
    let did = if earlier.action == Action::ToDevice {
        "sent"
    } else {
        "fetched"
    };
    let before = match earlier.variable {
        Some(other) if other != variable => format!("{who} {did} as {other}"),
        _ => format!("{who} {did}"),
    };
    let does = if work.action == Action::ToDevice {
        "sends"
    } else {
        "fetches"
    };
    let deed = match kind {
        Waste::Unused => {
            format!("sends {variable}, and no kernel runs before it is replaced or unmapped")
        }
        Waste::RepeatedAllocation => {
            format!("allocates room for {variable} again after freeing it")
        }
        _ => format!("{does} {variable}, unchanged since {before}"),
    };
    format!("{} {deed}", title(work.directive))
}

pub fn fix(kind: Waste, work: &Work<'_>) -> &'static str {
    let construct = work.directive.construct.as_str();
    let is_mapping = matches!(construct, "target" | "enter data" | "exit data");
    match (kind, is_mapping) {
        (Waste::Duplicate, true) if work.action == Action::ToDevice => {
            "map it once, with `target data` around the loop, unless a kernel overwrites it"
        }
        (Waste::Duplicate, _) => "copy it only when its source or its destination has changed",
        (Waste::RoundTrip, true) => {
            "keep it on the device with `target data` around the loop; `target update from` it where the host reads it"
        }
        (Waste::RoundTrip, false) => "do not send it back: the device has these bytes already",
        (Waste::Unchanged, true) => {
            "map it `to`, and leave it with `release`, if no kernel writes it"
        }
        (Waste::Unchanged, false) => "fetch it only after a kernel has written it",
        (Waste::Unused, true) => "map it with `alloc`, or not at all",
        (Waste::Unused, false) => {
            "remove the update, or move it to just before the kernel that reads it"
        }
        (Waste::RepeatedAllocation, true) => {
            "keep its storage with `target data map(alloc:)` around the loop, and copy with `target update`"
        }
        (Waste::RepeatedAllocation, false) => "allocate once, before the loop",
    }
}
