//! Figures as people read them.

pub use seeker_control::percent_text as percent;
use seeker_core::{Audit, CpuId, CpuSet, Interval, MAX_CPUS};

/// The least of 1, 2 and 5 times a power of ten that is `least` or more.
pub fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().find(|step| step * power >= least).unwrap_or(10.0) * power
}

/// What stands for a figure that is not known.
pub const UNKNOWN: &str = "–";

pub fn or_unknown<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.into(), show)
}

/// `part / whole`, if that is a number.
pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    Some(part / whole).filter(|ratio| ratio.is_finite())
}

pub fn mhz(khz: f64) -> String {
    format!("{:.0}", khz / 1e3)
}

/// About three digits and a metric prefix: `12.5 kJ`.
pub fn metric(value: f64, unit: &str) -> String {
    const PREFIXES: [&str; 10] = ["p", "n", "µ", "m", "", "k", "M", "G", "T", "P"];
    let power =
        if value == 0.0 { 0.0 } else { (value.abs().log10() / 3.0).floor().clamp(-4.0, 5.0) };
    let scaled = value / 1e3_f64.powf(power);
    let decimals = usize::from(scaled.abs() < 100.0) + usize::from(scaled.abs() < 10.0);
    format!("{scaled:.decimals$} {}{unit}", PREFIXES[(power + 4.0) as usize])
}

/// `2.5 s` below a minute, then `3:07` and `26:03:07`.
pub fn clock(seconds: f64) -> String {
    match seconds as u64 {
        ..60 => format!("{} s", (seconds * 100.0).round() / 100.0),
        s @ ..3600 => format!("{}:{:02}", s / 60, s % 60),
        s => format!("{}:{:02}:{:02}", s / 3600, s / 60 % 60, s % 60),
    }
}

pub fn cpu_list<'a>(cpus: impl IntoIterator<Item = &'a u32>) -> String {
    let cpus = cpus.into_iter().filter(|&&cpu| cpu < MAX_CPUS);
    cpus.map(|&cpu| CpuId(cpu)).collect::<CpuSet>().to_string()
}

/// A log's record of the audit, as the daemon had it.
pub fn logged_audit(record: &seeker_log::Audit) -> Audit {
    let interval = |[mean, low, high]: [f64; 3]| Interval { mean, low, high };
    Audit {
        pairs: record.pairs,
        slowdown: record.slowdown.map(interval),
        saving: record.saving.map(interval),
    }
}

/// Whether a run has control spans, even if it has logged no pair yet.
pub fn is_audited(run: &seeker_log::Description) -> bool {
    let has = |option| run.options.iter().any(|(name, _)| name == option);
    (has("max-slowdown") || has("max-latency"))
        && !has("no-audit")
        && run.origin != seeker_log::Origin::Observed
}

/// Options as they would be typed. A log's may hold any text.
pub fn command_line<'a>(options: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    seeker_logdecode::rows::printable(&seeker_control::options_text(options))
}

#[test]
fn figures_keep_about_three_digits() {
    let shown = [0.0, 1.5e-9, 0.25, 12_540.0, -3e6].map(|value| metric(value, "J"));
    assert_eq!(shown, ["0.00 J", "1.50 nJ", "250 mJ", "12.5 kJ", "-3.00 MJ"]);
    assert_eq!([2.5, 187.0, 93_787.0].map(clock), ["2.5 s", "3:07", "26:03:07"]);
}
