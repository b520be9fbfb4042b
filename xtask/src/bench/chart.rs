//! The README's chart: how many times faster than stock Outboard is, on a logarithmic scale.

use super::results::{Case, Results, Runtime, Unit};
use super::table::{quantity, three_digits};

const GROUPS: [&str; 3] = ["overheads", "applications", "process"];
const WIDTH: f64 = 880.0;
const PLOT_LEFT: f64 = 190.0;
const PLOT_WIDTH: f64 = 440.0;
const TOP: f64 = 78.0;
const ROW: f64 = 24.0;

pub fn render(results: &Results) -> String {
    let speedup = |case: &Case| case.ratio(Runtime::Stock, Runtime::Outboard);
    let cases: Vec<&Case> = (results.cases.iter())
        .filter(|case| GROUPS.contains(&case.group.as_str()) && case.unit == Unit::Microseconds)
        .collect();
    let powers = cases.iter().filter_map(|case| speedup(case)).map(f64::log2);
    let lowest = powers.clone().fold(0.0, f64::min).floor();
    let highest = powers.fold(1.0, f64::max).ceil();
    let x = |ratio: f64| PLOT_LEFT + PLOT_WIDTH * (ratio.log2() - lowest) / (highest - lowest);
    let bottom = TOP + ROW * cases.len() as f64;
    let height = bottom + 32.0;

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         viewBox='0 0 {WIDTH} {height}' font-family='sans-serif' font-size='13' fill='#1f2328'>\n\
         <rect width='100%' height='100%' rx='8' fill='#fff'/>\n"
    );
    let title = "Times faster than LLVM 19's runtime, same binary";
    svg += &text(20.0, 30.0, "font-size='17' font-weight='bold'", title);
    svg += &text(20.0, 50.0, GREY, &results.setting);
    let columns = [(Runtime::Stock, 770.0), (Runtime::Outboard, 860.0)];
    for (runtime, right) in columns {
        svg += &text(right, TOP - 6.0, GREY_END, runtime.title());
    }
    for power in lowest as i32..=highest as i32 {
        let ratio = 2f64.powi(power);
        let (at, colour) = (x(ratio), if power == 0 { "#59636e" } else { "#e4e7eb" });
        svg += &format!("<path d='M{at:.1} {TOP}V{bottom}' stroke='{colour}'/>\n");
        svg += &text(at, bottom + 18.0, GREY_MIDDLE, &format!("{ratio}×"));
    }
    for (row, case) in cases.iter().enumerate() {
        let top = TOP + ROW * row as f64;
        let baseline = top + 17.0;
        svg += &text(PLOT_LEFT - 12.0, baseline, END, &case.name);
        if let Some(ratio) = speedup(case) {
            let (left, right) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
            let colour = if ratio < 1.0 { "#cf5c36" } else { "#1f6feb" };
            svg += &format!(
                "<rect x='{left:.1}' y='{}' width='{:.1}' height='16' fill='{colour}'/>\n",
                top + 4.0,
                right - left
            );
            let label = format!("{}×", three_digits(ratio));
            svg += &text(right + 6.0, baseline, "font-weight='bold'", &label);
        }
        for (runtime, right) in columns {
            let failure = || Some(case.runtimes.get(&runtime)?.failure.clone()?.kind);
            let time = case.median(runtime).map(|time| quantity(time, case.unit));
            svg += &text(
                right,
                baseline,
                END,
                &time.or_else(failure).unwrap_or_default(),
            );
        }
    }
    svg + "</svg>\n"
}

const END: &str = "text-anchor='end'";
const GREY: &str = "fill='#59636e'";
const GREY_END: &str = "fill='#59636e' text-anchor='end'";
const GREY_MIDDLE: &str = "fill='#59636e' text-anchor='middle'";

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x:.1}' y='{y:.1}' {attributes}>{content}</text>\n")
}
