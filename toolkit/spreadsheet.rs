//! Text that a spreadsheet will show and not run.

use std::borrow::Cow;

/// `text` as one CSV field: quoted if need be, and after a `'` if it could start a formula.
pub fn csv_text(text: &str) -> Cow<'_, str> {
    let formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    let text = if formula { Cow::Owned(format!("'{text}")) } else { Cow::Borrowed(text) };
    // Where the comma is the decimal mark, spreadsheets split on semicolons. And a line that
    // starts with # would be a comment.
    match text.contains([',', ';', '\t', '"', '\n', '\r']) || text.starts_with('#') {
        true => format!("\"{}\"", text.replace('"', "\"\"")).into(),
        false => text,
    }
}

#[test]
fn text_stays_one_inert_field() {
    for (text, field) in [
        ("429.mcf", "429.mcf"),
        ("a,\"b\"", r#""a,""b""""#),
        ("# 1", "\"# 1\""),
        ("=1+1", "'=1+1"),
        (" @x;y", "\"' @x;y\""),
    ] {
        assert_eq!(csv_text(text), field);
    }
}
