//! The results as a Markdown table.

use super::results::{Case, Results, Runtime, Unit};
use std::collections::BTreeSet;

pub fn render(results: &Results) -> String {
    let runtimes: BTreeSet<Runtime> = (results.cases.iter())
        .flat_map(|case| case.runtimes.keys().copied())
        .collect();
    let has_ours = runtimes.contains(&Runtime::Outboard);
    let peers = Vec::from_iter(runtimes.iter().copied().skip(1).filter(|_| has_ours));
    // Each ratio is written so that it is usually above 1.
    let quotients = peers.iter().map(|&peer| match peer {
        Runtime::Floor => (Runtime::Outboard, peer),
        _ => (peer, Runtime::Outboard),
    });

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
    groups.dedup();
    for &peer in peers.iter().rev().filter(|&&peer| peer != Runtime::Floor) {
        let means = Vec::from_iter(groups.iter().filter_map(|group| {
            let (mean, cases) = results.mean_speedup(group, peer)?;
            Some(format!("{group} {} ({cases})", three_digits(mean)))
        }));
        if means.is_empty() {
            continue;
        }
        text += &format!(
            "- Geometric mean of {} / Outboard (cases that both finished): {}\n",
            peer.title(),
            means.join(", ")
        );
    }
    text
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
