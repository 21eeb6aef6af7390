//! The page's few kinds of chart. Shapes are SVG that stretches; all text is HTML, which does not.

use std::fmt::Write;

use maud::{Markup, html};

use super::digest::Digest;
use super::series::bins_in;
use crate::show::{clock, round_step};

/// Colours for a range of values.
pub struct Scale {
    pub low: f64,
    pub high: f64,
    pub colours: [&'static str; 9],
}

pub const COOL_TO_HOT: [&str; 9] = [
    "#2b5f9e", "#3f85b8", "#62a9c6", "#9ccbc8", "#e4dfb0", "#f4c273", "#ee9a4d", "#dd6b36",
    "#bd3b2a",
];
pub const PALE_TO_DEEP: [&str; 9] = [
    "#e2dcf0", "#cdc3e6", "#b7a9db", "#a18fd0", "#8b75c3", "#755cb5", "#6045a3", "#4b308b",
    "#371e6e",
];

impl Scale {
    fn level(&self, value: f64) -> usize {
        let share =
            if self.high > self.low { (value - self.low) / (self.high - self.low) } else { 1.0 };
        (share * 8.0).round().clamp(0.0, 8.0) as usize
    }

    pub fn colour(&self, value: f64) -> &'static str {
        self.colours[self.level(value)]
    }

    pub fn legend(&self, low: &str, high: &str) -> Markup {
        html! {
            span.legend { (low) @for colour in self.colours { i style={"background:" (colour)} {} } (high) }
        }
    }

    /// A band that shows each bin's value by its colour, and nothing where there is none.
    pub fn strip(&self, run: &Digest, values: &[Option<f64>]) -> Markup {
        let levels: Vec<_> = values.iter().map(|value| value.map(|v| self.level(v))).collect();
        let (mut paths, mut x) = (self.colours.map(|_| String::new()), 0);
        for stretch in levels.chunk_by(|a, b| a == b) {
            if let Some(level) = stretch[0] {
                let _ = write!(paths[level], "M{x} 1h{}", stretch.len());
            }
            x += stretch.len();
        }
        html! {
            svg.strip viewBox={"0 0 " (bins_in(run.ms)) " 2"} preserveAspectRatio="none" {
                @for (path, colour) in paths.iter().zip(self.colours) {
                    @if !path.is_empty() { path d=(path) stroke=(colour) {} }
                }
            }
        }
    }
}

pub fn time_axis(run: &Digest) -> Markup {
    const STEPS: [f64; 11] =
        [15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 7200.0, 14400.0, 43200.0];
    let (start, length) = (run.start_ms as f64 / 1e3, run.ms.max(10) as f64 / 1e3);
    let least = length / 6.5;
    let step = match STEPS.into_iter().find(|&step| step >= least) {
        _ if least <= 10.0 => round_step(least),
        Some(step) => step,
        None => round_step(least / 86400.0).ceil() * 86400.0,
    };
    let ticks = (0..8).map(|n| ((start / step).ceil() + f64::from(n)) * step);
    html! {
        div.axis {
            @for tick in ticks.filter(|tick| *tick <= start + length) {
                span style=(format!("left:{:.2}%", (tick - start) / length * 100.0)) { (clock(tick)) }
            }
        }
    }
}

pub struct Line {
    pub label: &'static str,
    /// Its colour and stroke, in the style sheet.
    pub class: &'static str,
    pub values: Vec<Option<f64>>,
}

/// Lines over time, on a scale from 0 that reaches `most`.
pub fn lines(run: &Digest, lines: &[Line], most: f64, unit: &str) -> Markup {
    const HEIGHT: f64 = 1000.0;
    let step = round_step(most.max(1.0) / 5.0);
    let steps = (most.max(1.0) / step).ceil();
    let path = |line: &Line| {
        let (mut path, mut drawing) = (String::new(), false);
        for (x, value) in line.values.iter().enumerate() {
            if let Some(value) = value {
                let y = HEIGHT * (1.0 - value / (steps * step));
                let _ =
                    if drawing { write!(path, "V{y:.0}h1") } else { write!(path, "M{x} {y:.0}h1") };
            }
            drawing = value.is_some();
        }
        path
    };
    let drawn = || lines.iter().filter(|line| line.values.iter().any(Option::is_some));
    html! {
        div.rows {
            div {}
            div.keys { @for line in drawn() { span { i class=(line.class) {} (line.label) } } }
            div.levels {
                @for n in (0..=steps as u32).rev() {
                    span { ((f64::from(n) * step * 100.0).round() / 100.0) (unit) }
                }
            }
            svg.lines viewBox={"0 0 " (bins_in(run.ms)) " " (HEIGHT)} preserveAspectRatio="none" {
                @for n in 0..=steps as u32 {
                    path.grid d=(format!("M0 {:.0}H{}", HEIGHT * f64::from(n) / steps, bins_in(run.ms))) {}
                }
                @for line in drawn().rev() { path class=(line.class) d=(path(line)) {} }
            }
            div {}
            (time_axis(run))
        }
    }
}

/// A bar that fills `share` of its row, and its figure.
pub fn bar(share: f64, colour: &str, figure: &str) -> Markup {
    html! {
        div.bar { i style=(format!("width:{:.1}%;background:{colour}", share * 75.0)) {} (figure) }
    }
}
