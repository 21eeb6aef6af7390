//! Tables as people save them: any separator, decimal commas, quotes, titles, comments and blank
//! rows. They stream, and every error names the file, the line and the cause.

mod body;
mod named;
mod number;
mod numeric;
mod split;

pub use named::{Column, Row, Table};
pub use number::{Marks, either_mark};
pub use numeric::NumberTable;
pub use split::{Splitter, is_blank};
