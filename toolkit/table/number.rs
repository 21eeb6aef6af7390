//! Numbers with a decimal point or a decimal comma.

use super::excerpt;

const SIGNS: [char; 3] = ['+', '-', '\u{2212}'];

/// The value of `text` with either mark.
pub fn either_mark(text: &str) -> Option<f64> {
    // Word processors turn a hyphen into a true minus sign.
    let value = text.parse().or_else(|_| text.replace(',', ".").replace('\u{2212}', "-").parse());
    value.ok().filter(|value: &f64| value.is_finite() && !text.ends_with(','))
}

/// Whether `text` starts with a digit, after a sign or a point if it has one.
pub fn starts_with_number(text: &str) -> bool {
    let text = text.trim_start_matches([' ', '\t', '"']);
    let text = text.strip_prefix(SIGNS).unwrap_or(text);
    text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit())
}

/// Whether `mark` could be separating thousands, as in `12,345`.
fn looks_grouped(text: &str, mark: char) -> bool {
    text.trim_start_matches(SIGNS).split_once(mark).is_some_and(|(high, low)| {
        let three_digits = low.len() == 3 && low.bytes().all(|byte| byte.is_ascii_digit());
        three_digits && (1..=3).contains(&high.len()) && !high.starts_with('0')
    })
}

/// What a table has shown of one mark.
#[derive(Clone, Debug, Default)]
struct Evidence {
    /// A number such as `0.5`, in which it can only be the decimal mark.
    decimal: bool,
    /// The place and text of the first number such as `1.250`, in which it may group thousands.
    doubtful: Option<(String, String)>,
}

/// Reads numbers, taking every mark for a decimal mark, and judges whether the table bears that out.
#[derive(Clone, Debug, Default)]
pub struct Marks {
    point: Evidence,
    comma: Evidence,
}

impl Marks {
    /// `place` starts a message about this number.
    pub fn parse(&mut self, text: &str, place: impl Fn() -> String) -> anyhow::Result<f64> {
        let Some(value) = either_mark(text) else {
            anyhow::bail!("{}: {}", place(), not_a_number(text));
        };
        for (mark, evidence) in [('.', &mut self.point), (',', &mut self.comma)] {
            if looks_grouped(text, mark) {
                evidence.doubtful.get_or_insert_with(|| (place(), text.to_owned()));
            } else if text.contains(mark) {
                evidence.decimal = true;
            }
        }
        refuse(&self.point, self.comma.decimal)?;
        refuse(&self.comma, self.point.decimal)?;
        Ok(value)
    }

    /// Refuses a doubtful number that the whole table has not settled. Where no number shows the
    /// decimal mark, the separator does: spreadsheets write semicolons where it is the comma.
    pub fn finish(&self, separator: char) -> anyhow::Result<()> {
        refuse(&self.point, !self.point.decimal && separator == ';')?;
        refuse(&self.comma, !self.comma.decimal && separator != ';')
    }
}

fn refuse(evidence: &Evidence, ambiguous: bool) -> anyhow::Result<()> {
    let Some((place, text)) = evidence.doubtful.as_ref().filter(|_| ambiguous) else {
        return Ok(());
    };
    let (fraction, whole) = (text.replace(',', "."), text.replace([',', '.'], ""));
    anyhow::bail!(
        "{place}: {text:?} is ambiguous: it could be {fraction} or {whole}; \
         write {fraction}0 or {whole}, and use no thousands separator"
    )
}

pub fn not_a_number(text: &str) -> String {
    let cure = match text {
        "" => return "the value is missing".into(),
        _ if text.starts_with('#') => {
            "mend the cell, or put \"# \" before the line to leave it out"
        }
        _ => "write it like 1234.5, with no unit or grouping",
    };
    format!("{} is not a number; {cure}", excerpt(text))
}

/// Whether a field is empty, or is one of the words that programs write for an unknown number.
pub fn says_no_value(text: &str) -> bool {
    let words = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"];
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}
