//! What the tools share: table input, file output and progress.
//!
//! Internal to seeker: this API may change in any release.

mod exit;
mod lines;
mod logs;
mod output;
pub mod progress;
mod spreadsheet;
mod table;

pub use exit::{exit_code, is_closed_pipe, warn};
pub use lines::{Lines, MAX_LINE, open_input};
pub use logs::{Logs, in_order, numbered};
pub use output::{OutputFile, write_file};
pub use spreadsheet::csv_text;
pub use table::{
    BadQuote, Column, Marks, NumberTable, Row, Splitter, Table, either_mark, is_blank,
    starts_with_number,
};
