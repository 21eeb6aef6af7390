//! Tables as people save them: four separators, decimal commas, quotes, titles, comments and blank
//! rows. They stream. What could be read in two ways is refused, and every error names the file,
//! the line and the cause.

mod body;
mod named;
mod number;
mod numeric;
mod preamble;
mod split;

pub use named::{Column, Row, Table};
pub use number::{Marks, either_mark, starts_with_number};
pub use numeric::NumberTable;
pub use split::{BadQuote, Splitter, is_blank};

/// The longest name of a column or a row, in bytes.
const MAX_NAME: usize = 4096;

/// The start of `text`, quoted for a message.
fn excerpt(text: &str) -> String {
    format!("{:?}", text.chars().take(40).collect::<String>())
}
