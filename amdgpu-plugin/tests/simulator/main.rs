//! The plugin on the HSA simulator, and on real ROCr libraries that find no GPU.
//!
//! The simulator is chosen and configured through the environment, so each scenario runs in a
//! process of its own: this program again, with `SCENARIO` set.

mod commands;
mod counts;
mod devices;
mod faults;
mod images;
mod injection;
mod memory;
mod process;
mod queues;
mod rig;

use libtest_mimic::Arguments;
use toolchain::trial;

use process::{SCENARIO, Scenario};

fn main() {
    let groups = [
        devices::SCENARIOS,
        memory::SCENARIOS,
        queues::SCENARIOS,
        faults::SCENARIOS,
    ];
    let mut scenarios = groups.into_iter().flatten();
    if let Ok(name) = std::env::var(SCENARIO) {
        let scenario = scenarios.find(|scenario| scenario.name == name);
        (scenario.unwrap_or(&injection::TOUR).body)();
        return rig::assert_nothing_is_left();
    }
    let mut trials: Vec<_> = scenarios.flat_map(Scenario::trials).collect();
    trials.extend(injection::trials());
    trials.extend(images::trials());
    trials.extend(commands::trials());
    trials.push(trial("counts", counts::compare_with_stock));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
