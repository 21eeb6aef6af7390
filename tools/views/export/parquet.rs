//! A folder of Parquet files, one for each table.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use seeker_logdecode::rows::Value;
use seeker_logdecode::schema::{Kind, Type};
use seeker_toolkit::OutputFile;

/// A row group ends at about this much memory.
const GROUP_BYTES: usize = 16 << 20;

/// One column of the unfinished row group. Only the values of its own type are used.
#[derive(Default)]
struct Cells {
    integers: Vec<i64>,
    reals: Vec<f64>,
    texts: Vec<ByteArray>,
    /// For each value 1, and 0 for an absent one or an empty list.
    defined: Vec<i16>,
    /// In a list, 0 where a row starts and otherwise 1.
    repeated: Vec<i16>,
}

impl Cells {
    /// Returns about how many bytes this took.
    fn push(&mut self, value: Value) -> usize {
        let (defined, bytes) = match value {
            Value::Absent => (false, 0),
            Value::Integer(number) => {
                let number = i64::try_from(number).ok();
                self.integers.extend(number);
                (number.is_some(), 8)
            }
            Value::Real(number) => {
                self.reals.push(number);
                (true, 8)
            }
            Value::Text(text) => {
                self.texts.push(text.into());
                (true, 64 + text.len())
            }
            Value::List(list) => {
                self.integers.extend(list.iter().map(|&number| i64::from(number)));
                self.repeated.push(0);
                self.repeated.extend(list.iter().skip(1).map(|_| 1));
                self.defined.extend(list.iter().skip(1).map(|_| 1));
                (!list.is_empty(), 12 * list.len())
            }
        };
        self.defined.push(defined.into());
        bytes + 2
    }
}

struct Table {
    kind: Kind,
    writer: SerializedFileWriter<OutputFile>,
    columns: Vec<Cells>,
    bytes: usize,
}

impl Table {
    fn create(folder: &Path, kind: Kind) -> Result<Self> {
        let fields = kind.columns().iter().map(|column| match (column.of, column.name) {
            (Type::Integer, name) => format!("optional int64 {name};"),
            (Type::Real, name) => format!("optional double {name};"),
            (Type::Text, name) => format!("optional binary {name} (STRING);"),
            (Type::List, name) => format!(
                "required group {name} (LIST) {{ repeated group list {{ required int64 element; }} }}"
            ),
        });
        let schema = format!("message {} {{ {} }}", kind.name(), fields.collect::<String>());
        let notes = kind.columns().iter().map(|c| KeyValue::new(c.name.into(), c.about.to_owned()));
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(Some(notes.collect()));
        let writer = SerializedFileWriter::new(
            OutputFile::create(&folder.join(kind.name()).with_extension("parquet"))?,
            Arc::new(parse_message_type(&schema)?),
            Arc::new(properties.build()),
        )?;
        let columns = kind.columns().iter().map(|_| Cells::default()).collect();
        Ok(Self { kind, writer, columns, bytes: 0 })
    }

    fn end_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.bytes) == 0 {
            return Ok(());
        }
        let mut group = self.writer.next_row_group()?;
        for (cells, column) in self.columns.iter_mut().zip(self.kind.columns()) {
            let Cells { integers, reals, texts, defined, repeated } = std::mem::take(cells);
            let mut out = group.next_column()?.context("the schema lacks a column")?;
            let defined = Some(&defined[..]);
            match column.of {
                Type::Integer => out.typed::<Int64Type>().write_batch(&integers, defined, None),
                Type::Real => out.typed::<DoubleType>().write_batch(&reals, defined, None),
                Type::Text => out.typed::<ByteArrayType>().write_batch(&texts, defined, None),
                Type::List => {
                    out.typed::<Int64Type>().write_batch(&integers, defined, Some(&repeated))
                }
            }?;
            out.close()?;
        }
        group.close()?;
        Ok(())
    }
}

/// Indexed by kind. Empty tables are written too, so that none is left from an earlier export.
pub struct Folder(Vec<Table>);

impl Folder {
    pub fn create(path: &Path) -> Result<Self> {
        std::fs::create_dir_all(path)
            .with_context(|| format!("cannot make the folder {}", path.display()))?;
        Kind::all().iter().map(|&kind| Table::create(path, kind)).collect::<Result<_>>().map(Self)
    }
}

impl super::Tables for Folder {
    fn insert(&mut self, kind: Kind, row: &[Value]) -> Result<()> {
        let table = &mut self.0[kind as usize];
        for (cells, &value) in table.columns.iter_mut().zip(row) {
            table.bytes += cells.push(value);
        }
        if table.bytes < GROUP_BYTES { Ok(()) } else { table.end_group() }
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let mut files = Vec::new();
        for mut table in self.0 {
            table.end_group()?;
            files.push(table.writer.into_inner()?);
        }
        files.into_iter().try_for_each(OutputFile::commit)
    }
}
