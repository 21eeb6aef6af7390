//! decodelog.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};

use seeker_log::{Name, encode};
use serde_json::{Value, json};

use crate::support::*;

const ASCII: &str = r"p,4321,429.mcf
p,77,a\x2cb\x0a\xff
s,7,4321,2,10000450,0.8750,2,1,1,14790000
s,7,4321,2,9000000,0.7500,2,1,1,14790000
s,7,77,1030,10000450,11.2500,2,-1,1,14790000
m,8,r,0,1,2,g,2,0,2
t,2,1,125
";

fn objects(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_default_is_the_originals_four_lines_in_any_locale() {
    let desk = Desk::with("log_0", VERSION_1);
    for command in ["decodelog < log_0", "LC_ALL=de_DE.UTF-8 decodelog log_0"] {
        assert_eq!(desk.says(command, 0, "12 records were dropped"), ASCII);
    }
    assert_eq!(desk.ok("decodelog log_0 --kind state"), "t,2,1,125\n");
    desk.says("decodelog log_0 --kind usage", 2, "--format csv");
}

#[test]
fn json_lines_keep_their_version_1_fields() {
    let found = objects(&Desk::with("log_0", VERSION_1).ok("decodelog log_0 --format jsonl"));
    let kept = objects(include_str!("version-1.jsonl"));
    assert_eq!(found.len(), kept.len());
    for (found, kept) in found.iter().zip(&kept) {
        for (key, value) in kept.as_object().unwrap() {
            assert_eq!(found.get(key), Some(value), "{key} of {kept}");
        }
    }
}

#[test]
fn csv_says_what_json_lines_say() {
    let desk = Desk::with("log_0", VERSION_1);
    let text = desk.ok("decodelog log_0 --format csv");
    let mut csv = csv::Reader::from_reader(text.as_bytes());
    let header = csv.headers().unwrap().clone();
    let objects = objects(&desk.ok("decodelog log_0 --format jsonl"));
    assert_eq!(text.lines().count(), objects.len() + 1);
    for (row, object) in csv.records().zip(objects) {
        for (column, field) in header.iter().zip(&row.unwrap()) {
            let want = match &object[column] {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                other => other.to_string().trim_matches(['[', ']']).replace(',', " "),
            };
            assert_eq!(field, want, "{column} of {object}");
        }
    }
    let narrow = desk.ok("decodelog log_0 --format csv --kind state");
    assert_eq!(narrow, "kind,run,ms,cpu,state,khz,span_ms\nstate,0,1000,2,1,1600000,125\n");
}

#[test]
fn an_odd_name_is_one_inert_field_of_one_line_and_can_be_recovered() {
    let desk = Desk::with("log_0", odd_log());
    let [ascii, csv, json] = ["ascii", "csv", "jsonl"]
        .map(|format| desk.ok(&format!("decodelog log_0 --kind pid --format {format}")));
    assert!([&ascii, &csv, &json].iter().all(|text| !text.contains(['\x1b', '\r', '\x07'])));
    let (lines, json): (Vec<_>, _) = (ascii.lines().collect(), objects(&json));
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().collect();
    assert_eq!([lines.len(), rows.len(), json.len()], [ODD_NAMES.len(); 3]);
    for (index, name) in ODD_NAMES.into_iter().enumerate() {
        let fields: Vec<_> = lines[index].split([',', ';']).collect();
        let cell = &rows[index].as_ref().unwrap()[4];
        assert!(fields.len() == 3 && !fields[2].starts_with(['=', '"']) && !cell.starts_with('='));
        for shown in [fields[2], &cell.replace("'=", "="), json[index]["name"].as_str().unwrap()] {
            assert_eq!(Name::unescape(shown.as_bytes()).0, name);
        }
    }
}

#[test]
fn a_torn_tail_warns_and_damage_fails_and_neither_costs_other_frames() {
    let desk = Desk::with("torn", &VERSION_1[..VERSION_1.len() - 7]);
    assert_eq!(desk.says("decodelog torn", 0, "torn: the log is cut short at offset"), ASCII);
    let mut damaged = VERSION_1.to_vec();
    damaged[50] ^= 1;
    desk.write("damaged", damaged);
    let rest = desk.says("decodelog damaged", 1, "damaged bytes at offset 12");
    assert_eq!(rest, "m,8,r,0,1,2,g,2,0,2\nt,2,1,125\n");
    assert_eq!(desk.says("cat torn torn | decodelog", 1, "damaged"), ASCII.repeat(2));
}

#[test]
fn what_is_not_a_log_is_called_so_and_the_other_files_are_still_read() {
    let desk = Desk::with("log_0", VERSION_1);
    desk.write("text", ASCII);
    assert_eq!(desk.says("decodelog --format csv < text", 1, "not a seeker log"), "");
    assert_eq!(desk.says("decodelog text log_0", 1, "text: this is not a seeker log"), ASCII);
    assert_eq!(desk.says("decodelog absent . log_0", 1, "cannot read absent"), ASCII);
    desk.says("decodelog /dev/zero", 1, "not a seeker log");
    desk.says("decodelog log_0 > /dev/full", 1, "cannot write the output");
}

#[test]
fn a_reader_that_leaves_ends_it_quietly() {
    let desk = Desk::with("log_0", encode((0..20_000).flat_map(|tid| task(tid, b"x"))));
    desk.write("short", encode(task(0, b"x")));
    for command in ["decodelog log_0 | head -1", "decodelog --follow short | head -1"] {
        let ran = desk.run(command);
        assert_eq!((ran.code, &*ran.out, &*ran.err), (Some(0), "p,0,x\n", ""), "{command}");
    }
}

#[test]
fn following_goes_through_half_frames_and_rotations() {
    let log = |tid| encode(task(tid, b"x"));
    let desk = Desk::with("log_8", log(1));
    let mut follower = desk.start("timeout 60 decodelog --follow --kind pid log_8");
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    let mut expect = |line| assert_eq!(lines.next().unwrap().unwrap(), line);
    expect("p,1,x");
    let mut file = File::options().append(true).open(desk.path("log_8")).unwrap();
    file.write_all(&[&log(2)[12..], &log(3)[12..30]].concat()).unwrap();
    expect("p,2,x");
    file.write_all(&log(3)[30..]).unwrap();
    desk.write("log_9", log(4));
    desk.write("log_11", log(5));
    ["p,3,x", "p,4,x", "p,5,x"].into_iter().for_each(expect);
}

#[test]
fn runs_are_numbered_in_the_order_of_writing_and_not_the_shells() {
    let desk = Desk::with("log_10", VERSION_1);
    desk.write("log_9", odd_log());
    let runs = objects(&desk.ok("decodelog log_* --format jsonl --kind mut"));
    assert_eq!((runs.len(), &runs[0]["run"]), (1, &json!(1)));
}
