//! Conformance of the plugins that ship, as they ship.

use std::path::Path;

use libtest_mimic::{Arguments, Trial};
use loader_tests::conform;

/// Each plugin, with the file that shows its hardware to be present.
const PLUGINS: &[(&str, Option<&str>)] = &[
    ("host", None),
    ("cuda", Some("/dev/nvidiactl")),
    ("amdgpu", Some("/dev/kfd")),
];

fn main() {
    let trials = PLUGINS.iter().map(|&(plugin, hardware)| {
        let trial = Trial::test(format!("{plugin}_conforms"), move || {
            conform(plugin).assert_conforms();
            Ok(())
        });
        trial.with_ignored_flag(hardware.is_some_and(|file| !Path::new(file).exists()))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
