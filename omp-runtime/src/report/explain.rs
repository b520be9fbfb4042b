//! Says which directive and variable a failure is about, what caused it and what to do.

use super::{Site, devices};
use crate::events::Activity;
use crate::failure::Failure;
use crate::mapping::{Mapping, Section};

pub(super) fn fatal(site: &Site<'_>, failure: &Failure) -> String {
    let construct = match site.activity {
        Activity::Region => "the target region",
        Activity::EnterData => "the mapping of data",
        Activity::ExitData => "the unmapping of data",
        Activity::Update => "the target update",
        Activity::Routine(name) => name,
        Activity::Housekeeping => return format!("outboard: {}\n", cause(site, failure)),
    };
    let place = site.directive.place();
    let at = match site.kernel {
        _ if place.is_known() => format!(" at {place}"),
        Some(kernel) => format!(" {}", kernel.name()),
        None => String::new(),
    };
    let on = site
        .device
        .map(|device| format!(" on {device}"))
        .unwrap_or_default();
    let hint = if place.is_known() {
        ""
    } else {
        "outboard: build with -g to see lines and variable names\n"
    };
    format!(
        "outboard: {construct}{at} failed{on}: {}\n{hint}",
        cause(site, failure)
    )
}

pub(super) fn cause(_site: &Site<'_>, failure: &Failure) -> String {
    match failure {
        Failure::Extends(wanted, _, known) => {
            format!(
                "{} overlaps {} without fitting into it: map the larger section first, or unmap the other",
                section(wanted),
                mapping(known)
            )
        }
        Failure::NotPresent(wanted) => {
            format!("{} must be present, but is not mapped", section(wanted))
        }
        Failure::ImpossibleSize(wanted) => {
            format!(
                "the size of {} is negative or overflows: it is {}",
                wanted.name.place().name,
                wanted.bytes as i64
            )
        }
        Failure::NoStorage(wanted, error) => {
            format!("out of memory for {}: {error}", section(wanted))
        }
        Failure::Held(held) => format!("{} is held by an `ompx_hold` map", mapping(held)),
        Failure::Inconsistent(clause) => format!(
            "only some files of the program require {clause}: put the directive into every file with device code"
        ),
        Failure::NoDevice => devices::no_device(),
        Failure::Device(error) => error.to_string(),
        Failure::Other(message) => message.clone(),
    }
}

fn section(section: &Section) -> String {
    format!(
        "`{}` ({} bytes at {:#x})",
        section.name.place().name,
        section.bytes,
        section.begin
    )
}

fn mapping(mapping: &Mapping) -> String {
    let described = section(&Section {
        begin: mapping.begin,
        bytes: mapping.bytes(),
        name: mapping.name,
    });
    let place = mapping.directive.place();
    if place.is_known() {
        format!("{described}, mapped at {place},")
    } else {
        described
    }
}
