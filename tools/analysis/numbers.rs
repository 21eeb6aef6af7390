//! Writes a table of numbers.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use seeker_toolkit::{OutputFile, csv_text};

pub const DECIMALS: u8 = 12;

pub struct NumberFile {
    file: OutputFile,
    pub separator: &'static str,
    pub decimals: u8,
}

impl NumberFile {
    pub fn create(path: &Path, header: Option<&[String]>) -> Result<Self> {
        let mut file = OutputFile::create(path)?;
        if let Some(header) = header {
            let names: Vec<_> = header.iter().map(|name| csv_text(name)).collect();
            writeln!(file, "{}", names.join(","))?;
        }
        Ok(Self { file, separator: ",", decimals: DECIMALS })
    }

    pub fn row(&mut self, values: impl IntoIterator<Item = f64>) -> Result<()> {
        let (mut separator, decimals) = ("", usize::from(self.decimals));
        for value in values {
            ensure!(value.is_finite(), "the numbers are too large to add up; scale them down");
            write!(self.file, "{separator}{value:.decimals$}")?;
            separator = self.separator;
        }
        Ok(writeln!(self.file)?)
    }

    pub fn commit(self) -> Result<()> {
        self.file.commit()
    }
}
