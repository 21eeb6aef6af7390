//! The lines of a text file, however it was saved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The longest line, in bytes.
pub const MAX_LINE: usize = 1 << 20;

/// Opens `path`, or standard input for `-`. Also returns its name for messages.
pub fn open_input(path: &Path) -> Result<(String, Box<dyn Read>)> {
    if path == Path::new("-") {
        return Ok(("standard input".into(), Box::new(io::stdin())));
    }
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    Ok((name, Box::new(file)))
}

/// Streams lines that end in LF, CRLF or CR. A byte-order mark selects UTF-8 or UTF-16.
pub struct Lines {
    name: String,
    source: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    number: u64,
    after_cr: bool,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        open_input(path).map(|(name, source)| Self::new(name, source))
    }

    pub fn new(name: impl Into<String>, source: impl Read + 'static) -> Self {
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let source = BufReader::with_capacity(64 << 10, Box::new(text) as Box<dyn Read>);
        Self { name: name.into(), source, line: Vec::new(), number: 0, after_cr: false }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of the line last read, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The file and the line last read, to start a message with.
    pub fn place(&self) -> String {
        format!("{}, line {}", self.name, self.number)
    }

    /// The next line, without its ending.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>> {
        self.line.clear();
        self.number += 1;
        loop {
            let bytes =
                self.source.fill_buf().with_context(|| format!("cannot read {}", self.name))?;
            if bytes.is_empty() {
                return Ok((!self.line.is_empty()).then_some(&self.line));
            }
            if std::mem::take(&mut self.after_cr) && bytes[0] == b'\n' {
                self.source.consume(1);
                continue;
            }
            let end = memchr::memchr3(b'\n', b'\r', 0, bytes);
            let (length, ending) = (end.unwrap_or(bytes.len()), end.map(|end| bytes[end]));
            self.line.extend(&bytes[..length]);
            self.source.consume(length + usize::from(end.is_some()));
            ensure!(ending != Some(0), "{}: this is not text; save it as UTF-8", self.place());
            ensure!(
                self.line.len() <= MAX_LINE,
                "{}: longer than the limit of 1 MiB",
                self.place()
            );
            if ending.is_some() {
                self.after_cr = ending == Some(b'\r');
                return Ok(Some(&self.line));
            }
        }
    }
}
