//! The results as a Markdown table.

use super::results::{Case, Ratios, Results, Runtime, Unit};
use std::collections::BTreeSet;

/// Each ratio is written so that it is usually above 1.
const QUOTIENTS: [(Runtime, Runtime); 8] = [
    (Runtime::Stock, Runtime::Outboard),
    (Runtime::Stock, Runtime::Overlap),
    (Runtime::Outboard, Runtime::Overlap),
    (Runtime::Baseline, Runtime::Outboard),
    (Runtime::Profiled, Runtime::Outboard),
    (Runtime::Gcc, Runtime::Outboard),
    (Runtime::Gcc, Runtime::Adapter),
    (Runtime::Outboard, Runtime::Floor),
];

pub fn render(results: &Results) -> String {
    let runtimes: BTreeSet<Runtime> = (results.cases.iter())
        .flat_map(|case| case.runtimes.keys().copied())
        .collect();
    let quotients = (QUOTIENTS.into_iter())
        .filter(|(above, below)| runtimes.contains(above) && runtimes.contains(below));

    let mut header = vec!["Case".to_owned()];
    header.extend(runtimes.iter().map(|runtime| runtime.title().to_owned()));
    let titles = |(above, below): (Runtime, Runtime)| [above.title(), below.title()].join(" / ");
    header.extend(quotients.clone().map(titles));
    let mut rows = vec![header];
    for case in &results.cases {
        let mut row = vec![format!("`{}`", case.name)];
        row.extend(runtimes.iter().map(|&runtime| cell(case, runtime)));
        let ratios = quotients.clone().map(|(a, b)| case.ratio(a, b));
        row.extend(ratios.map(|ratio| ratio.map(three_digits).unwrap_or_default()));
        rows.push(row);
    }

    let mut text = format!(
        "{}. Medians of up to {} interleaved rounds, ± half their range; too slow is over {} s.\n\n{}\n",
        results.setting,
        results.rounds,
        results.limit_seconds,
        aligned(&rows)
    );
    for (runtime, reason) in &results.failures {
        let reason = reason.replace('\n', " ");
        text += &format!("- {} failed outside any case: {reason}\n", runtime.title());
    }
    let mut groups = Vec::from_iter(results.cases.iter().map(|case| case.group.as_str()));
    let mut seen = BTreeSet::new();
    groups.retain(|&group| seen.insert(group));
    for (above, below) in quotients.filter(|&(_, below)| below != Runtime::Floor) {
        let means = Vec::from_iter(groups.iter().filter_map(|group| {
            let ratios = results.ratios(group, above, below)?;
            Some(format!("{group} {}", summary(&ratios)))
        }));
        if !means.is_empty() {
            let (title, means) = (titles((above, below)), means.join(", "));
            text += &format!("- Geometric mean of {title}, where both finished: {means}\n");
        }
    }
    text
}

fn summary(ratios: &Ratios) -> String {
    let [mean, least, most] = [ratios.geometric_mean, ratios.least, ratios.most].map(three_digits);
    format!("{mean} ({} from {least} to {most})", ratios.cases)
}

fn cell(case: &Case, runtime: Runtime) -> String {
    let Some(samples) = case.runtimes.get(&runtime) else {
        return String::new();
    };
    if let Some(failure) = &samples.failure {
        return failure.kind.clone();
    }
    let median = case.median(runtime).map(|value| quantity(value, case.unit));
    let spread = samples
        .spread()
        .map(|share| format!(" ±{:.0}%", share * 100.0));
    median.unwrap_or_default() + &spread.unwrap_or_default()
}

pub fn quantity(value: f64, unit: Unit) -> String {
    let (divisor, name) = match unit {
        Unit::KiB => (1024.0, "MiB"),
        Unit::Microseconds if value < 1e3 => (1.0, "µs"),
        Unit::Microseconds if value < 1e6 => (1e3, "ms"),
        Unit::Microseconds => (1e6, "s"),
    };
    format!("{} {name}", three_digits(value / divisor))
}

pub fn three_digits(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

/// The first row is the header. The first column is set left, the others right.
fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths = Vec::from_iter((0..rows[0].len()).filter_map(width));
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        text += &format!("| {:1$} |", row[0], widths[0]);
        for (cell, width) in row.iter().zip(&widths).skip(1) {
            text += &format!(" {cell:>width$} |");
        }
        if index == 0 {
            text += &format!("\n|---|{}", "---:|".repeat(widths.len() - 1));
        }
        text.push('\n');
    }
    text
}
