//! Progress bars. They draw on standard error, only on a terminal, and vanish when dropped.

pub use indicatif::ProgressBar;
use indicatif::{ProgressFinish, ProgressStyle};

/// A bar over `total` steps.
pub fn steps(label: &str, total: u64) -> ProgressBar {
    bar(label, Some(total), "{msg} {wide_bar} {pos}/{len}, {eta} left")
}

/// A bar over `total` bytes, or a running count if the total is unknown.
pub fn bytes(label: &str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => bar(label, total, "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => bar(label, None, "{msg} {bytes}"),
    }
}

fn bar(label: &str, total: Option<u64>, template: &str) -> ProgressBar {
    total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(ProgressStyle::with_template(template).expect("the templates above are valid"))
        .with_message(label.to_owned())
        .with_finish(ProgressFinish::AndClear)
}
