//! Saving against slowdown: a panel for each workload, and a colour for each method.

use seeker_views::scatter::{Dot, Sheet};

use super::results::{Measure, Results, Series};

/// Each plot's file name and text.
pub fn plots(results: &Results) -> [(&'static str, String); 2] {
    [
        ("energy.svg", plot(results, "Energy saved", |run| run.energy_saving)),
        ("power.svg", plot(results, "Power saved", |run| run.power_saving)),
    ]
}

fn plot(results: &Results, what: &str, saving: Measure) -> String {
    let mut methods = Vec::new();
    let mut dot = |series: &Series| {
        let (x, y) = (series.percent(|run| run.slowdown)?.0, series.percent(saving)?.0);
        let (name, label) = series.point.label();
        if !methods.contains(&name) {
            methods.push(name.clone());
        }
        Some(Dot { series: methods.iter().position(|known| *known == name)?, label, x, y })
    };
    let panels = results
        .workloads
        .iter()
        .map(|(name, all)| (super::plain(name), all.iter().filter_map(&mut dot).collect()))
        .collect();
    let heading = match methods.is_empty() {
        true => format!("{what} is unknown: there is no energy counter"),
        false => format!("{what} against slowdown ({})", results.origin()),
    };
    let (x_title, y_title) = ("Slowdown, %".into(), format!("{what}, %"));
    Sheet { heading, x_title, y_title, series: methods, panels }.svg()
}
