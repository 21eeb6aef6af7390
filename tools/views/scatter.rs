//! A sheet of scatter plots as one SVG file: a panel for each subject, and a colour for each series.

use std::ops::Range;

use maud::{Markup, html};

use crate::show::round_step;

/// Sizes are in pixels, as width and height.
const PANEL: (f64, f64) = (480.0, 360.0);
const KEY_ENTRY: (f64, f64) = (160.0, 20.0);
const LETTER: (f64, f64) = (6.5, 12.0);
const HEADING_HEIGHT: f64 = 36.0;
const PANELS_ACROSS: usize = 3;
/// Where a panel's axes run, from their low end to their high end.
const ACROSS: Range<f64> = 62.0..466.0;
const UP: Range<f64> = 312.0..34.0;
/// Okabe and Ito's colours, which people who are colour-blind can tell apart.
const COLOURS: [&str; 7] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];

/// No text in it may hold a control character.
pub struct Sheet {
    pub heading: String,
    pub x_title: String,
    pub y_title: String,
    pub series: Vec<String>,
    pub panels: Vec<(String, Vec<Dot>)>,
}

pub struct Dot {
    /// Its place in [`Sheet::series`].
    pub series: usize,
    pub label: String,
    pub x: f64,
    pub y: f64,
}

struct Axis {
    values: Range<f64>,
    pixels: Range<f64>,
}

impl Axis {
    /// It takes in 0 and 1, and leaves the share `room` after the last value for its label.
    fn new(values: impl Iterator<Item = f64> + Clone, room: f64, pixels: Range<f64>) -> Self {
        let (low, high) = (values.clone().fold(0.0, f64::min), values.fold(1.0, f64::max));
        Self { values: low - 0.03 * (high - low)..high + room * (high - low), pixels }
    }

    fn pixel(&self, value: f64) -> f64 {
        let share = (value - self.values.start) / (self.values.end - self.values.start);
        (self.pixels.start + share * (self.pixels.end - self.pixels.start)).round()
    }

    /// Each round value, and its pixel.
    fn ticks(&self) -> impl Iterator<Item = (f64, f64)> {
        let step = round_step((self.values.end - self.values.start) / 7.0);
        let steps = (self.values.start / step).ceil() as i32..=(self.values.end / step) as i32;
        let values = steps.map(move |n| (f64::from(n) * step * 100.0).round() / 100.0);
        values.map(|value| (value, self.pixel(value)))
    }
}

/// Series past the last colour are rings.
fn marker(series: usize, x: f64, y: f64) -> Markup {
    let (colour, round) = (COLOURS[series % COLOURS.len()], series / COLOURS.len());
    let fill = if round == 0 { colour } else { "none" };
    html! { circle cx=(x) cy=(y) r="4" fill=(fill) stroke=(colour) stroke-width=(round) opacity=".75" {} }
}

/// The labels of the dots at these pixels, left out where a dot or another label is in the way.
fn labels(dots: &[Dot], pixels: &[(f64, f64)]) -> Vec<(String, f64, f64)> {
    let overlap = |a: &Range<f64>, b: &Range<f64>| a.start < b.end && b.start < a.end;
    let mut taken: Vec<_> =
        pixels.iter().map(|&(x, y)| (x - 3.0..x + 3.0, y - 3.0..y + 3.0)).collect();
    let mut labels = Vec::new();
    for (dot, &(x, y)) in dots.iter().zip(pixels) {
        let beneath = |other: &&(f64, f64)| (other.0 - x).abs().max((other.1 - y).abs()) < 5.0;
        let text = match pixels.iter().filter(beneath).count() {
            0 | 1 => dot.label.clone(),
            here => format!("{} +{} more", dot.label, here - 1),
        };
        let right = x + 7.0 + LETTER.0 * text.chars().count() as f64;
        let wanted = (x + 7.0..right, y - LETTER.1 / 2.0..y + LETTER.1 / 2.0);
        if !taken.iter().any(|other| overlap(&other.0, &wanted.0) && overlap(&other.1, &wanted.1)) {
            labels.push((text, x + 7.0, y + 4.0));
            taken.push(wanted);
        }
    }
    labels
}

impl Sheet {
    pub fn svg(&self) -> String {
        let columns = self.panels.len().clamp(1, PANELS_ACROSS);
        let width = columns as f64 * PANEL.0;
        let per_line = (width / KEY_ENTRY.0) as usize;
        let top = HEADING_HEIGHT + KEY_ENTRY.1 * self.series.len().div_ceil(per_line) as f64;
        let height = top + PANEL.1 * self.panels.len().div_ceil(columns) as f64;
        let sheet = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) font-family="sans-serif" font-size="12" {
                rect width="100%" height="100%" fill="white" {}
                text x="12" y="24" font-size="17" { (self.heading) }
                @for (series, name) in self.series.iter().enumerate() {
                    @let x = 18.0 + KEY_ENTRY.0 * (series % per_line) as f64;
                    @let y = HEADING_HEIGHT + 8.0 + KEY_ENTRY.1 * (series / per_line) as f64;
                    (marker(series, x, y))
                    text x=(x + 9.0) y=(y + 4.0) { (name) }
                }
                @for (n, (name, dots)) in self.panels.iter().enumerate() {
                    @let (x, y) = (PANEL.0 * (n % columns) as f64, top + PANEL.1 * (n / columns) as f64);
                    g transform={"translate(" (x) " " (y) ")"} { (self.panel(name, dots)) }
                }
            }
        };
        sheet.into_string()
    }

    fn panel(&self, name: &str, dots: &[Dot]) -> Markup {
        let across = Axis::new(dots.iter().map(|dot| dot.x), 0.45, ACROSS);
        let up = Axis::new(dots.iter().map(|dot| dot.y), 0.08, UP);
        let pixels: Vec<_> =
            dots.iter().map(|dot| (across.pixel(dot.x), up.pixel(dot.y))).collect();
        let middle = (ACROSS.start.midpoint(ACROSS.end), UP.start.midpoint(UP.end));
        html! {
            g text-anchor="middle" {
                text x=(middle.0) y=(UP.end - 10.0) font-size="14" { (name.chars().take(56).collect::<String>()) }
                text x=(middle.0) y=(UP.start + 36.0) { (self.x_title) }
                text transform={"translate(20 " (middle.1) ") rotate(-90)"} { (self.y_title) }
                @for (value, x) in across.ticks() {
                    path d={"M" (x) " " (UP.start) "V" (UP.end)} stroke="#eee" {}
                    text x=(x) y=(UP.start + 17.0) { (value) }
                }
            }
            @for (value, y) in up.ticks() {
                path d={"M" (ACROSS.start) " " (y) "H" (ACROSS.end)} stroke="#eee" {}
                text x=(ACROSS.start - 6.0) y=(y + 4.0) text-anchor="end" { (value) }
            }
            path d={"M" (ACROSS.start) " " (UP.end) "V" (UP.start) "H" (ACROSS.end)} stroke="black" fill="none" {}
            @for (dot, &(x, y)) in dots.iter().zip(&pixels) { (marker(dot.series, x, y)) }
            @for (text, x, y) in labels(dots, &pixels) { text x=(x) y=(y) font-size="11" { (text) } }
        }
    }
}
