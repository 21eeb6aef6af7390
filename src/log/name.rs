//! Text that came from someone else.

use std::fmt::{self, Write};

/// Somebody else's text, such as a task's name: any bytes.
///
/// It displays and serializes as one line of printable UTF-8. A backslash is doubled, and each
/// byte of invalid UTF-8, of a control character or of an invisible one becomes `\xNN`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub Vec<u8>);

impl Name {
    /// The name that displays as `text`. A backslash that starts no escape stands for itself.
    pub fn unescape(mut text: &[u8]) -> Self {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let mut bytes = Vec::with_capacity(text.len());
        loop {
            let (byte, length) = match text {
                [] => return Self(bytes),
                [b'\\', b'\\', ..] => (b'\\', 2),
                [b'\\', b'x', high, low, ..] => match (digit(high), digit(low)) {
                    (Some(high), Some(low)) => ((high * 16 + low) as u8, 4),
                    _ => (b'\\', 1),
                },
                [byte, ..] => (*byte, 1),
            };
            bytes.push(byte);
            text = &text[length..];
        }
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

/// Whether `c` could break a line, steer a terminal, reorder text or hide in it.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{ffff}')
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn escape(text: &mut String, bytes: &[u8]) -> fmt::Result {
            bytes.iter().try_for_each(|byte| write!(text, "\\x{byte:02x}"))
        }
        let mut text = String::with_capacity(self.0.len());
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    '\\' => text.push_str("\\\\"),
                    _ if is_unprintable(c) => {
                        escape(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes())?;
                    }
                    _ => text.push(c),
                }
            }
            escape(&mut text, chunk.invalid())?;
        }
        f.pad(&text)
    }
}

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_could_do_harm_is_escaped() {
        for (name, shown) in [
            ("a) R (b, é/日本".as_bytes(), "a) R (b, é/日本"),
            (b"a\nb\x1b[2J", r"a\x0ab\x1b[2J"),
            (b"\xff\\x41", r"\xff\\x41"),
            ("\u{9b}\u{202e}".as_bytes(), r"\xc2\x9b\xe2\x80\xae"),
        ] {
            assert_eq!(Name(name.into()).to_string(), shown);
        }
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(512))]
        #[test]
        fn any_name_is_one_printable_line_that_reads_back(bytes: Vec<u8>) {
            let name = Name(bytes);
            let shown = name.to_string();
            prop_assert!(!shown.chars().any(char::is_control));
            prop_assert_eq!(Name::unescape(shown.as_bytes()), name);
        }
    }
}
