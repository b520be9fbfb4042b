//! What a run measured, as it is kept in JSON, and the statistics drawn from it.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Outboard,
    /// Outboard with `--overlap`; it runs only when named
    Overlap,
    /// Outboard under `outboard profile`; it runs only when named
    Profiled,
    /// The other build of Outboard that `--baseline` names
    Baseline,
    /// LLVM 19's libomptarget
    Stock,
    /// GCC 12's libgomp
    Gcc,
    /// The same with Outboard's plugins; it runs only when named
    Adapter,
    /// Calls to the CUDA driver, written by hand
    Floor,
}

impl Runtime {
    pub fn title(self) -> &'static str {
        match self {
            Self::Outboard => "Outboard",
            Self::Overlap => "Overlap",
            Self::Profiled => "Profiled",
            Self::Baseline => "Baseline",
            Self::Stock => "LLVM 19",
            Self::Gcc => "GCC 12",
            Self::Adapter => "Adapter",
            Self::Floor => "Floor",
        }
    }

    /// Whether it is the build that is being measured, and no peer.
    pub fn is_ours(self) -> bool {
        matches!(
            self,
            Self::Outboard | Self::Overlap | Self::Profiled | Self::Adapter
        )
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    /// The device and the machine, in words.
    pub setting: String,
    pub rounds: u32,
    /// How long a case could take before it was stopped as too slow.
    pub limit_seconds: u32,
    pub cases: Vec<Case>,
    /// Why a runtime ended outside any case.
    pub failures: BTreeMap<Runtime, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Case {
    pub group: String,
    pub name: String,
    pub unit: Unit,
    pub runtimes: BTreeMap<Runtime, Samples>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    #[serde(rename = "us")]
    Microseconds,
    KiB,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Samples {
    /// One for each round.
    pub values: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    /// A few words for the table.
    pub kind: String,
    pub stderr: String,
}

pub struct Ratios {
    pub geometric_mean: f64,
    pub least: f64,
    pub most: f64,
    pub cases: usize,
}

impl Results {
    /// The samples of the case `GROUP/NAME`, which is added if it is new.
    pub fn samples(&mut self, path: &str, unit: Unit, runtime: Runtime) -> &mut Samples {
        let (group, name) = path.split_once('/').unwrap_or(("", path));
        let is_it = |case: &Case| case.group == group && case.name == name;
        let index = self.cases.iter().position(is_it).unwrap_or_else(|| {
            self.cases.push(Case {
                group: group.into(),
                name: name.into(),
                unit,
                runtimes: BTreeMap::new(),
            });
            self.cases.len() - 1
        });
        self.cases[index].runtimes.entry(runtime).or_default()
    }

    /// The time of `above` over that of `below`, in the timed cases of `group` that both finished.
    pub fn ratios(&self, group: &str, above: Runtime, below: Runtime) -> Option<Ratios> {
        let ratios: Vec<f64> = (self.cases.iter())
            .filter(|case| case.group == group && case.unit == Unit::Microseconds)
            .filter_map(|case| case.ratio(above, below))
            .collect();
        let logs = ratios.iter().map(|ratio| ratio.ln());
        Some(Ratios {
            least: ratios.iter().copied().reduce(f64::min)?,
            most: ratios.iter().copied().reduce(f64::max)?,
            geometric_mean: (logs.sum::<f64>() / ratios.len() as f64).exp(),
            cases: ratios.len(),
        })
    }

    /// A peer's failure is a result; ours is a fault.
    pub fn require_outboard_worked(&self) -> Result<()> {
        if let Some((runtime, reason)) = self.failures.iter().find(|(it, _)| it.is_ours()) {
            bail!("{} failed: {reason}", runtime.title());
        }
        let mut failures = Vec::new();
        for case in &self.cases {
            for (runtime, samples) in case.runtimes.iter().filter(|(it, _)| it.is_ours()) {
                failures.extend(samples.failure.iter().map(|Failure { kind, stderr }| {
                    format!("{} failed {} ({kind}) {stderr}", runtime.title(), case.name)
                }));
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("; "));
        let mut samples = self.cases.iter().flat_map(|case| case.runtimes.values());
        ensure!(samples.any(|one| !one.values.is_empty()), "no case ran");
        Ok(())
    }
}

impl Case {
    /// The median of `runtime`, unless it failed in any round.
    pub fn median(&self, runtime: Runtime) -> Option<f64> {
        let samples = self.runtimes.get(&runtime)?;
        samples.failure.is_none().then(|| median(&samples.values))?
    }

    pub fn ratio(&self, above: Runtime, below: Runtime) -> Option<f64> {
        Some(self.median(above)? / self.median(below)?)
    }
}

impl Samples {
    /// Half the range, as a share of the median.
    pub fn spread(&self) -> Option<f64> {
        let values = self.values.iter().copied();
        let range = values.clone().reduce(f64::max)? - values.reduce(f64::min)?;
        (self.values.len() > 1).then_some(range / 2.0 / median(&self.values)?)
    }
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let upper = *sorted.get(sorted.len() / 2)?;
    Some((sorted[(sorted.len() - 1) / 2] + upper) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_measured_nothing_fails() {
        let mut results = Results::default();
        assert!(results.require_outboard_worked().is_err());
        // A case that only a peer started, and did not finish.
        results.samples("g/a", Unit::Microseconds, Runtime::Stock);
        assert!(results.require_outboard_worked().is_err());
    }

    #[test]
    fn the_mean_leaves_out_memory_and_cases_that_failed() {
        let mut results = Results::default();
        for (path, unit, ours, theirs) in [
            ("g/a", Unit::Microseconds, vec![1.0, 9.0, 0.5], vec![2.0]),
            ("g/b", Unit::Microseconds, vec![1.0], vec![6.0, 10.0]),
            ("g/crash", Unit::Microseconds, vec![1.0], vec![100.0]),
            ("g/memory", Unit::KiB, vec![1.0], vec![100.0]),
            ("other/c", Unit::Microseconds, vec![1.0], vec![100.0]),
        ] {
            results.samples(path, unit, Runtime::Outboard).values = ours;
            results.samples(path, unit, Runtime::Stock).values = theirs;
        }
        let crash = Some(Failure {
            kind: "crashed".into(),
            stderr: String::new(),
        });
        let unit = Unit::Microseconds;
        results.samples("g/crash", unit, Runtime::Stock).failure = crash.clone();

        let ratios = results.ratios("g", Runtime::Stock, Runtime::Outboard);
        let ratios = ratios.unwrap();
        assert!((ratios.geometric_mean - 4.0).abs() < 1e-12);
        assert_eq!((ratios.least, ratios.most, ratios.cases), (2.0, 8.0, 2));
        assert!(results.require_outboard_worked().is_ok());
        for runtime in [Runtime::Outboard, Runtime::Overlap] {
            results.samples("g/a", unit, runtime).failure = crash.clone();
            assert!(results.require_outboard_worked().is_err());
            results.samples("g/a", unit, runtime).failure = None;
        }
    }
}
