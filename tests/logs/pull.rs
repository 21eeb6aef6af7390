//! `seeker pull`.

use seeker_log::encode;

use crate::support::*;

const TEXT: &str = "\
s,7,4321,2,10000450,0.8750,3,2,2,14790000
p,4321,429.mcf
m,8,r,0,1,0,1,2,g,1,1,0,1,1
t,2,3,125
s,8,4321,1,50,12.1250,3,-1,0,10
p,5,my job,2
";

#[test]
fn each_record_goes_to_its_file() {
    let desk = Desk::with("log", TEXT);
    assert_eq!(desk.ok("seeker pull --input log --output a/b --cpus 1"), "Logs are in a/b\n");
    let quanta = "10000450,14790000,7,10000450,14790000,2,0.8750,2,3,2\n\
                  10000500,14790010,8,50,10,1,12.1250,0,3,-1\n";
    let want = [
        ("429.mcf.sch", quanta),
        ("CPUST_0", ""),
        ("CPUST_2", "3,125\n"),
        ("MUT_GIV", "8,1,1,0,1,1\n"),
        ("MUT_REQ", "8,0,1,0,1,2\n"),
        ("my job,2.sch", ""),
    ];
    assert_eq!(desk.files("a/b"), want.map(|(name, text)| (name.into(), text.into())).into());
}

#[test]
fn a_log_that_went_through_a_spreadsheet_gives_the_same_files() {
    let desk = Desk::with("log", TEXT);
    desk.ok("seeker pull -i log -o clean");
    let with = |mark: &str| TEXT.replace(',', mark).replace("0.8", "0,8").replace("12.", "12,");
    let padded = TEXT.replace("my job,2", "\"my job,2\"").replace('\n', ",,,,,,,\n");
    for text in [
        format!("\u{feff}{}", TEXT.replace('\n', "\r\n\r\n")),
        format!("My run\nkind,interval\n{}", TEXT.trim_end()),
        with(";").replace("job;", "job,"),
        with("\t").replace("job\t", "job,"),
        padded,
        TEXT.replace('\n', " \n"),
        TEXT.replace('\n', ",\n"),
    ] {
        desk.write("log", &text);
        desk.ok("rm -rf out; seeker pull -i log -o out");
        assert_eq!(desk.files("out"), desk.files("clean"), "{text:?}");
    }
}

#[test]
fn binary_and_text_give_the_same_files_and_only_inside_the_folder() {
    let desk = Desk::with("log_0", [VERSION_1, &odd_log()].concat());
    desk.ok("mkdir -p a/b/binary; echo mine > victim; ln -s ../../../victim a/b/binary/MUT_REQ");
    for _ in 0..2 {
        desk.ok(
            "seeker pull -i log_0 -o a/b/binary; decodelog log_0 | seeker pull -i - -o a/b/text",
        );
    }
    let files = desk.files("a/b/binary");
    assert_eq!(files, desk.files("a/b/text"));
    assert_eq!(files.len(), ODD_NAMES.len() + 2 + 6);
    assert_eq!(files[".._.._up.sch"], "3,5,0,3,5,0,0.0000,0,0,-1\n");
    assert!(!files.keys().any(|name| name.contains(char::is_control)));
    let outside = desk.ok("find . -type f ! -path './a/b/binary/*' ! -path './a/b/text/*' | sort");
    assert_eq!((&*outside, &*desk.read("victim")), ("./log_0\n./victim\n", "mine\n"));
}

#[test]
fn tasks_are_numbered_by_first_name_and_called_by_their_last() {
    let desk =
        Desk::with("log", "p,9,sh\np,3,1.cc\np,9,cc\np,4,x.cc\nt,0,0,1\ns,0,9,0,1,1.0,0,0,0,1\n");
    desk.says("seeker pull -i log -o out -w sch -b cc -b ld", 0, "no task is called ld");
    let want = [("cc.sch", "1,1,0,1,1,0,1.0,0,0,0\n"), ("cc_1.sch", "")];
    assert_eq!(desk.files("out"), want.map(|(name, text)| (name.into(), text.into())).into());
}

#[test]
fn a_failure_names_its_cause_and_replaces_nothing() {
    let desk = Desk::with("log", TEXT);
    desk.ok("seeker pull -i log -o out");
    let good = desk.files("out");
    for (text, message) in [
        ("t,2,3,1\ns,7,1,2,10,0,8750,3,2,2,14\n", "bad, line 2: expected s,interval"),
        ("t,2,3,1\nt,2,3,2,5\n", "bad, line 2: expected t,cpu"),
        ("t,2,3,1\nhello\n", "bad, line 2"),
        ("", "bad is empty"),
        ("just some words\n", "not a seeker log"),
        (&"7".repeat(2 << 20), "longer than the limit"),
    ] {
        desk.write("bad", text);
        desk.says("seeker pull -i bad -o out", 1, message);
        assert_eq!(desk.files("out"), good);
    }
    desk.says("seeker pull -i absent -o out", 1, "cannot read absent");
    desk.says("seeker pull -i log --what some", 2, "sch, mut, st, all");
}

#[test]
fn more_tasks_than_open_files_and_more_lines_than_a_buffer_keep_their_order() {
    let rounds =
        (0..8000).flat_map(|round| task(1, b"long").into_iter().chain(task(2 + round % 300, b"x")));
    let desk = Desk::with("log_0", encode(rounds));
    desk.ok("ulimit -n 16; seeker pull -i log_0 -o out -w sch");
    let files = desk.files("out");
    assert_eq!((files.len(), files["x_299.sch"].lines().count()), (301, 26));
    let totals = files["long.sch"].lines().map(|line| line.split(',').next().unwrap().parse());
    assert!(totals.eq((1..=8000_u32).map(Ok)));
}
