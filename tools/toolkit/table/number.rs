//! Numbers with a decimal point or a decimal comma.

/// What the first rows of a table show of its decimal mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    /// Whether `1,234` is surely a fraction.
    comma: bool,
    /// Whether `1.234` may be a thousand and more.
    doubt_point: bool,
}

/// The value of `text` with either mark.
pub fn either_mark(text: &str) -> Option<f64> {
    // Word processors turn a hyphen into a true minus sign.
    let value = text.parse().or_else(|_| text.replace(',', ".").replace('\u{2212}', "-").parse());
    value.ok().filter(|value: &f64| value.is_finite())
}

/// Whether `mark` could be separating thousands, as in `12,345`.
fn looks_grouped(text: &str, mark: char) -> bool {
    text.trim_start_matches(['+', '-', '\u{2212}']).split_once(mark).is_some_and(|(high, low)| {
        let three_digits = low.len() == 3 && low.bytes().all(|byte| byte.is_ascii_digit());
        three_digits && (1..=3).contains(&high.len()) && !high.starts_with('0')
    })
}

impl Marks {
    pub fn learn(separator: char, fields: &[String]) -> Self {
        let shown = |mark| {
            let mut numbers = fields.iter().filter(|field| either_mark(field).is_some());
            numbers.any(|field| field.contains(mark) && !looks_grouped(field, mark))
        };
        let (comma, point) = (shown(','), shown('.'));
        Self { comma: !point && (comma || separator == ';'), doubt_point: comma && !point }
    }

    pub fn parse(self, text: &str) -> Result<f64, String> {
        let Some(value) = either_mark(text) else {
            let start: String = text.chars().take(40).collect();
            return Err(match text {
                "" => "the value is missing".into(),
                _ => format!(
                    "{start:?} is not a number; write it like 1234.5, with no unit or grouping"
                ),
            });
        };
        if (!self.comma && looks_grouped(text, ','))
            || (self.doubt_point && looks_grouped(text, '.'))
        {
            let (fraction, whole) = (text.replace(',', "."), text.replace([',', '.'], ""));
            return Err(format!(
                "{text:?} could be {fraction} or {whole}; use decimal points throughout, and no grouping"
            ));
        }
        Ok(value)
    }
}
