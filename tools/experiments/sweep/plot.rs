//! Saving against slowdown: a panel for each workload, and a colour for each method.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::results::{Measure, Results, Series};

const PANEL: (u32, u32) = (480, 360);
const HEADING: u32 = 36;
/// The height of a line of the key, and the width of an entry in it.
const KEY: (u32, u32) = (20, 160);
/// Okabe and Ito's colours, which people who are colour-blind can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

struct Dot {
    method: usize,
    label: String,
    at: (f64, f64),
}

/// Each plot's file name and text.
pub fn plots(results: &Results) -> anyhow::Result<[(&'static str, String); 2]> {
    Ok([
        ("energy.svg", plot(results, "Energy saved", |run| run.energy_saving)?),
        ("power.svg", plot(results, "Power saved", |run| run.power_saving)?),
    ])
}

fn style(method: usize) -> ShapeStyle {
    let colour = COLOURS[method % COLOURS.len()];
    match method / COLOURS.len() {
        0 => colour.mix(0.75).filled(),
        round => colour.stroke_width(round as u32),
    }
}

fn plot(results: &Results, what: &str, saving: Measure) -> anyhow::Result<String> {
    let mut methods = Vec::new();
    let mut dot = |series: &Series| {
        let at = (series.percent(|run| run.slowdown)?.0, series.percent(saving)?.0);
        let (name, label) = series.point.label();
        if !methods.contains(&name) {
            methods.push(name.clone());
        }
        Some(Dot { method: methods.iter().position(|known| *known == name)?, label, at })
    };
    let panels: Vec<(&String, Vec<Dot>)> = results
        .workloads
        .iter()
        .map(|(name, all)| (name, all.iter().filter_map(&mut dot).collect()))
        .collect();

    let columns = panels.len().min(3) as u32;
    let rows = (panels.len() as u32).div_ceil(columns);
    let per_line = columns * PANEL.0 / KEY.1;
    let top = HEADING + KEY.0 * (methods.len() as u32).div_ceil(per_line);
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (columns * PANEL.0, top + rows * PANEL.1))
            .into_drawing_area();
        page.fill(&WHITE)?;
        let origin = results.origin();
        let heading = match methods.is_empty() {
            true => format!("{what} is unknown: there is no energy counter"),
            false => format!("{what} against slowdown ({origin})"),
        };
        page.draw(&Text::new(heading, (12, 10), ("sans-serif", 20)))?;
        for (method, name) in methods.iter().enumerate() {
            let (line, place) = (method as u32 / per_line, method as u32 % per_line);
            let at = ((18 + place * KEY.1) as i32, (HEADING + 8 + line * KEY.0) as i32);
            page.draw(&Circle::new(at, 4, style(method)))?;
            page.draw(&Text::new(name.as_str(), (at.0 + 9, at.1 - 5), ("sans-serif", 14)))?;
        }
        let areas = page.split_vertically(top).1.split_evenly((rows as usize, columns as usize));
        for ((name, dots), area) in panels.iter().zip(&areas) {
            panel(area, name, what, dots)?;
        }
        page.present()?;
    }
    Ok(svg)
}

/// An axis that takes in zero, with room after the last value for its label.
fn axis(values: impl Iterator<Item = f64>, room: f64) -> Range<f64> {
    let (low, high) =
        values.fold((0.0, 1.0), |(low, high): (f64, f64), value| (low.min(value), high.max(value)));
    low - 0.03 * (high - low)..high + room * (high - low)
}

fn panel(area: &Area, name: &str, what: &str, dots: &[Dot]) -> anyhow::Result<()> {
    let caption: String = super::plain(name).chars().take(64).collect();
    let mut chart = ChartBuilder::on(area)
        .caption(caption, ("sans-serif", 16))
        .margin(10)
        .x_label_area_size(38)
        .y_label_area_size(52)
        .build_cartesian_2d(
            axis(dots.iter().map(|dot| dot.at.0), 0.45),
            axis(dots.iter().map(|dot| dot.at.1), 0.08),
        )?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .label_style(("sans-serif", 14))
        .x_labels(7)
        .y_labels(7)
        .x_desc("Slowdown, %")
        .y_desc(format!("{what}, %"))
        .draw()?;
    chart.draw_series(dots.iter().map(|dot| Circle::new(dot.at, 4, style(dot.method))))?;

    // A dot is labelled if no dot or label is in the way.
    let pixels: Vec<_> = dots.iter().map(|dot| chart.backend_coord(&dot.at)).collect();
    let mut taken: Vec<_> = pixels.iter().map(|&(x, y)| (x - 3..x + 3, y - 3..y + 3)).collect();
    for (dot, &(x, y)) in dots.iter().zip(&pixels) {
        let beneath =
            pixels.iter().filter(|other| other.0.abs_diff(x).max(other.1.abs_diff(y)) < 5);
        let text = match beneath.count() - 1 {
            0 => dot.label.clone(),
            others => format!("{} +{others} more", dot.label),
        };
        let wanted = (x + 6..x + 6 + 6 * text.chars().count() as i32, y - 6..y + 6);
        let overlap = |a: &Range<i32>, b: &Range<i32>| a.start < b.end && b.start < a.end;
        if !taken.iter().any(|other| overlap(&other.0, &wanted.0) && overlap(&other.1, &wanted.1)) {
            let label = Text::new(text, (7, -4), ("sans-serif", 12));
            chart.plotting_area().draw(&(EmptyElement::at(dot.at) + label))?;
            taken.push(wanted);
        }
    }
    Ok(())
}
