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
    let (watts, mut rows) = (table.column("watts")?, Vec::new());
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
        "\u{feff}name,freq_khz,watts\r\n\r\na b,800,2.5\r\n,,\r\nc,1.125,",
        "name,freq_khz,watts\ra b,800,2.5\rc,1.125,NA\r",
        "sep=;\nMy sweep;;\nWatts;Name;Freq kHz\n2,5;a b;800\n;c;1,125\n",
        "# name\tfreq_khz\twatts\na b\t800\t2,5\n# note\nc\t1,125\t\n",
        "# name freq_khz\nname,freq_khz,watts\na b,800,2.5\n#note\nc,1.125,\n",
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
        ("Monday, second run\nX,Y\n#note\n5,2.125\n#1,2\n10,-0.5", "X/Y"),
        ("Version,3\n\nX,Y\n# two words\n5,2.125\n# a,b\n10,-0.5", "X/Y"),
        ("X,Y\n5,2.125\t\nX,Y\n10,-0.5\t", "X/Y"),
        ("X;Y\n5;2.125\n10;-0.5\n", "X/Y"),
        ("# 1,2\n5,2.125\n10,-0.5\n", ""),
        ("Two words\n5;2,125\n10;-0,5\n", ""),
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
        (numeric("IPC\nn/a\n1.5\n").unwrap_err(), "line 2, column 1: \"n/a\" is not a number"),
        (named("name;freq_khz\na;1.250\nb;980\n").unwrap_err(), "could be 1.250 or 1250"),
        (named("name;freq_khz\n2.5;1.250\n").unwrap_err(), "line 2, column freq_khz"),
        (named("freq_khz,name\n1,a\n#DIV/0!,b\n").unwrap_err(), "line 3, column freq_khz"),
        (named("name,freq_khz,watts\na,2.5\n").unwrap_err(), "line 2: 2 fields"),
        (named("name,freq_khz,watts,Watts\n").unwrap_err(), "two columns"),
        (named("a,1,2\nname,freq_khz,watts\n").unwrap_err(), "line 1: this row is above"),
        (named("name,freq_khz\n\"a,1\n\"b,2\n").unwrap_err(), "line 2: a quote"),
        (named("name|freq_khz\na|1\n").unwrap_err(), "separated by commas"),
        (numeric("a,b\n1,2\n#DIV/0!,6\n").unwrap_err(), "line 3, column 1"),
        (numeric("a,b\n1,2\n####,6\n").unwrap_err(), "line 3, column 1"),
        (numeric("a\n1\n#N/A\n").unwrap_err(), "line 3, column 1"),
        (numeric("#REF!,#REF!\n1,2\n").unwrap_err(), "line 1, column 1"),
        (numeric("a,b,c\nnan,nan,nan\n4,5,6\n").unwrap_err(), "line 2, column 1: \"nan\""),
        (numeric("nan,inf\n4,5\n").unwrap_err(), "line 1, column 1"),
        (numeric("5%,6%\n4,5\n").unwrap_err(), "line 1, column 1"),
        (numeric("oops,6\n4,5\n").unwrap_err(), "line 1, column 1"),
        (numeric("a,b\n-,-\n4,5\n").unwrap_err(), "line 2, column 1"),
        (numeric("a,b\noops\n4,5\n").unwrap_err(), "line 2: 1 fields"),
        (numeric("time,power\ns,W\n4,5\n").unwrap_err(), "line 2: this could be the header"),
        (numeric("IPC\nfailed\n4\n").unwrap_err(), "line 2: this could be the header"),
        (numeric("a,b\n1\n2,5\n").unwrap_err(), "line 2: 1 fields, but the table has 2"),
        (numeric("a b c\n1 2\n").unwrap_err(), "line 2: 2 fields, but the table has 3"),
        (numeric("n\n980\n1,250\n").unwrap_err(), "line 3: 2 fields"),
        (numeric(",1,2\n3,4\n").unwrap_err(), "line 2"),
        (numeric("\"1\"2,3\n").unwrap_err(), "line 1"),
        (numeric(format!("1\t1.250\n{}1\t0,5", "1\t2\n".repeat(500))).unwrap_err(), "line 1, c"),
        (numeric(format!("{}1,2\n", "# note\n".repeat(100))).unwrap_err(), "over 100 lines"),
        (numeric(format!("{},b\n1,2\n", "a".repeat(70_000))).unwrap_err(), "4096 bytes"),
        (numeric("sep=,\na\n\"\"\n1\n").unwrap_err(), "line 3, column 1: the value is missing"),
        (numeric("just\nwords\n").unwrap_err(), "expected a row of numbers"),
    ] {
        assert!(error.to_string().contains(want), "{error} lacks {want}");
    }
}

#[test]
fn a_name_may_start_with_a_hash() {
    let rows = named("name,freq_khz\n#1 solver,5\n#2,6\n\"# 3\",7\n# b,8\n").unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row.0)), ["#1 solver", "#2", "# 3"]);
}

#[test]
fn any_number_of_a_table_settles_its_decimal_mark() {
    let (_, rows) = numeric(format!("1;1.250\n{}1;0.5", "1;2\n".repeat(500))).unwrap();
    assert_eq!(rows[0], [1.0, 1.25]);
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
    fn one_spoilt_cell_is_reported_wherever_it_is(
        (width, spoilt) in (1..4_usize).prop_flat_map(|width| (Just(width), 0..3 * width)),
        separator in prop::sample::select(&[",", ";", "\t", " "]),
        cell in prop::sample::select(&["#DIV/0!", "#N/A", "nan", "inf", "-", "oops", "5%", "1:30", "2W"]),
    ) {
        let mut cells = vec!["7"; 3 * width];
        cells[spoilt] = cell;
        let rows = [&["a", "b", "c"][..width]].into_iter().chain(cells.chunks(width));
        let text = rows.map(|row| row.join(separator) + "\n").collect::<String>();
        let error = numeric(text).unwrap_err().to_string();
        prop_assert!(error.starts_with(&format!("t.csv, line {}", 2 + spoilt / width)), "{}", error);
    }

    #[test]
    fn any_text_gives_even_rows_or_an_error_that_names_the_file(text in "[0-9a,;. \t\"#\r\n-]{0,60}") {
        match numeric(text) {
            Ok((_, rows)) => prop_assert!(rows.iter().all(|row| row.len() == rows[0].len())),
            Err(error) => prop_assert!(error.to_string().starts_with("t.csv, line ")),
        }
    }
}
