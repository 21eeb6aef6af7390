//! Tables read the same however they were saved, or fail by line and cause.

use std::io::{Cursor, Read};

use anyhow::Result;
use proptest::prelude::*;
use seeker_toolkit::{Lines, NumberTable, Table};

fn lines(bytes: impl Into<Vec<u8>>) -> Lines {
    Lines::new("t.csv", Cursor::new(bytes.into()))
}

fn named(bytes: impl Into<Vec<u8>>) -> Result<Vec<(String, f64, Option<f64>)>> {
    let (mut table, [name, khz]) = Table::new(lines(bytes), ["name", "freq_khz"])?;
    let (watts, mut rows) = (table.column("watts"), Vec::new());
    while let Some(row) = table.next_row()? {
        rows.push((row.text(name).into(), row.number(khz)?, row.optional_number(watts)?));
    }
    Ok(rows)
}

fn numeric(bytes: impl Into<Vec<u8>>) -> Result<(String, Vec<Vec<f64>>)> {
    let mut table = NumberTable::new(lines(bytes))?;
    let rows = std::iter::from_fn(|| table.next_row().transpose()).collect::<Result<_>>()?;
    Ok((table.header().unwrap_or_default().join("/"), rows))
}

#[test]
fn named_columns_read_alike_in_every_dialect() {
    let clean = "name,freq_khz,watts\na b,800,2.5\nc,1.125,\n";
    let want = [("a b".into(), 800.0, Some(2.5)), ("c".into(), 1.125, None)];
    for text in [
        clean,
        "\u{feff}name,freq_khz,watts\r\n\r\na b,800,2.5\r\n,,\r\nc,1.125",
        "name,freq_khz,watts\ra b,800,2.5\rc,1.125,NA\r",
        "sep=;\nMy sweep;;\nWatts;Name;Freq kHz\n2,5;a b;800\n;c;1,125\n",
        "# name\tfreq_khz\twatts\na b\t800\t2,5\n# note\nc\t1,125\t\n",
        "name  freq_khz watts\n\"a b\"  800 2.5\nc 1.125 -\n",
        "\"name\",freq_khz,watts,note\na b, 8e2 ,\"2.5\",\"x,\ny\"\nname,freq_khz,watts,note\nc,1.125,,\n",
    ] {
        assert_eq!(named(text).unwrap(), want, "{text:?}");
    }
    let utf16 =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(named(utf16).unwrap(), want);
}

#[test]
fn rows_of_numbers_read_alike_in_every_dialect() {
    let rows = vec![vec![5.0, 2.125], vec![10.0, -0.5]];
    for (text, header) in [
        ("X,Y\n5,2.125\n10,-0.5", "X/Y"),
        ("X,Y\n5 2.125\n10 -0.5\n", "X/Y"),
        ("Run 3\n\nX;Y\n5;2,125\n10;-0,5\n", "X/Y"),
        ("# X,Y\n5\t2,125\n10\t-0,5\n", "X/Y"),
        ("X Y\n5 2,125\n10 -0,5\n", "X/Y"),
        (",X,Y,\n,5, 2.125,\n,10, -0.5,\n", "X/Y"),
        ("X,Y\n-,-\n5,2.125\n10,-0.5", "X/Y"),
        ("5,2.125\n10,-0.5\n", ""),
    ] {
        assert_eq!(numeric(text).unwrap(), (header.into(), rows.clone()), "{text:?}");
    }
    assert_eq!(numeric("X,Y\n").unwrap(), ("X/Y".into(), vec![]));
}

#[test]
fn what_is_ambiguous_or_wrong_is_refused_with_its_line() {
    for (error, want) in [
        (named("name,freq_khz\na,2,5\n").unwrap_err(), "line 2: 3 fields"),
        (named("name,freq_khz,watts\na,2,5,\n").unwrap_err(), "decimal mark"),
        (named("name\tfreq_khz\na\t1,234\n").unwrap_err(), "could be 1.234 or 1234"),
        (named("name;freq_khz;watts\na;1.234;2,5\n").unwrap_err(), "line 2, column freq_khz"),
        (named("name,freq_khz\na,inf\n").unwrap_err(), "not a number"),
        (named("name,freq_khz\n\n\"a,1\n").unwrap_err(), "line 3: a quote"),
        (named("x\nname,khz\n").unwrap_err(), "line 2: the header lacks freq_khz"),
        (named("name,freq_khz,Name\n").unwrap_err(), "two columns"),
        (named("n\0a\0").unwrap_err(), "not text"),
        (numeric("IPC\n2,5\n").unwrap_err(), "line 2: 2 fields"),
        (numeric("X,Y\n5,2,125\n").unwrap_err(), "line 2: 3 fields"),
        (numeric("X,Y\n5,oops\n1,2\n").unwrap_err(), "line 2, column 2"),
        (numeric("X,Y,Z\n1,2,3\n4,,6\n").unwrap_err(), "line 3, column 2: the value is missing"),
        (numeric("IPC\nn/a\n1.5\n").unwrap_err(), "line 2: \"n/a\" is not a number"),
        (numeric("just\nwords\n").unwrap_err(), "expected a row of numbers"),
    ] {
        assert!(error.to_string().contains(want), "{error} lacks {want}");
    }
}

#[test]
fn an_endless_line_is_refused() {
    let mut lines = Lines::new("t.csv", b"1\n".chain(std::io::repeat(b'7')));
    assert_eq!(lines.next_line().unwrap(), Some(&b"1"[..]));
    assert!(lines.next_line().unwrap_err().to_string().contains("line 2: longer than"));
}

proptest! {
    #![proptest_config(seeker_testkit::seeded(200))]
    #[test]
    fn any_text_gives_even_rows_or_an_error_that_names_the_file(text in "[0-9a,;. \t\"#\r\n-]{0,60}") {
        match numeric(text) {
            Ok((_, rows)) => prop_assert!(rows.iter().all(|row| row.len() == rows[0].len())),
            Err(error) => prop_assert!(error.to_string().starts_with("t.csv, line ")),
        }
    }
}
