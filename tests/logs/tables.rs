//! interp, smooth, maxmin and csv2tsv.

use crate::support::Desk;

const SCH: &str = "0,0,0,10000000,20000000,0,1.0,0,4,4\n0,0,1,10000000,10000000,3,0.5,2,1,-1\n";

/// Without the zeros that end each number.
fn short(text: &str) -> String {
    let cell = |cell: &str| cell.parse().map_or(cell.to_owned(), |number: f64| number.to_string());
    let lines = text.lines().map(|line| line.split(',').map(cell).collect::<Vec<_>>().join(","));
    lines.collect::<Vec<_>>().join(" ")
}

#[test]
fn interp_resamples_either_form_of_input_as_its_options_say() {
    let desk = Desk::with("a.sch", SCH);
    desk.write("legacy.sch", SCH.replace(',', " "));
    let out = desk.ok("seeker interp a.sch - 5");
    assert_eq!(short(&out), "INSTR,RE_IPC,RF_IPC,STATE 5,0.5,0.25,0 10,1,0.5,0 15,0.75,0.75,1");
    assert_eq!(desk.ok("LC_ALL=de_DE.UTF-8 seeker interp legacy.sch - 5"), out);
    let options = "--along ref-cycles --unit 1000 --columns given,cpu --decimals 1";
    let out = desk.ok(&format!("seeker interp a.sch - 25000 {options}"));
    assert_eq!(out, "REF_CYCLES,GIVEN,CPU\n25000.0,1.5,1.5\n");
    desk.write("edge.sch", "0,0,0,8200000,1,0,1,0,0,0");
    assert_eq!(desk.ok("seeker interp edge.sch - 4.1").lines().count(), 2);
}

#[test]
fn smooth_takes_the_plain_mean_unless_asked_for_the_triangle() {
    let desk = Desk::with("a", "X\n4\n8\n3");
    assert_eq!(short(&desk.ok("seeker smooth a - 1")), "X 6 5 5.5");
    assert_eq!(short(&desk.ok("seeker smooth a - 1 --legacy")), "X 4 5.75 3.5");
    desk.ok("seeker smooth a a 9");
    assert_eq!(short(&desk.read("a")), "X 5 5 5");
}

#[test]
fn maxmin_covers_every_column_and_the_longest_input() {
    let desk = Desk::with("a", "X,Y\n1,5\n2,-7\n");
    desk.write("b", "Y;X\r\n2,5;3\r\n");
    desk.ok("seeker maxmin out a b");
    assert_eq!(short(&desk.read("out.max")), "X,Y 3,5 2,-7");
    assert_eq!(short(&desk.read("out.min")), "X,Y 1,2.5 2,-7");
}

#[test]
fn maxmin_pairs_columns_by_name_in_any_case_however_many_they_are() {
    let desk = Desk::with("a", "ipc,state\n0.5,4\n");
    desk.write("b", "State,IPC\n3,0.7\n");
    desk.write("bare", "0.6,1\n");
    desk.ok("seeker maxmin out bare a b");
    assert_eq!(short(&desk.read("out.max")), "ipc,state 0.7,4");

    let table = |columns: Vec<u32>| {
        let row = |start| Vec::from_iter(columns.iter().map(|n| format!("{start}{n}"))).join(",");
        format!("{}\n{}\n", row("c"), row(""))
    };
    desk.write("a", table((0..40_000).collect()));
    desk.write("b", table((0..40_000).rev().collect()));
    desk.ok("seeker maxmin out a b; cmp out.max out.min");
}

#[test]
fn what_could_be_read_in_two_ways_is_refused_with_its_line() {
    for (command, text, message) in [
        ("csv2tsv a -", "time ipc\n12:30:01 0,875\n", "line 2: a comma here could be"),
        ("csv2tsv a -", "12:30:01,5;0,875\n", "line 1: a comma here could be"),
        ("csv2tsv a -", "ipc\n0,875\n", "line 2: a comma here could be"),
        ("csv2tsv a -", "0,5\n1,5;2\n", "line 2: fields are separated by ';' here"),
        ("csv2tsv a -", "1;1.250\n2;980\n", "line 1: \"1.250\" is ambiguous"),
        ("maxmin out good a", "X,Z\n1,2\n", "the header of a lacks the column \"Y\""),
        ("pull -i a", "s,#REF!,1,0,5,1.0,0,0,0,5\nt,0,1,5\n", "line 1: expected"),
        ("pull -i a", "t,0,1,5\n#NAME?,0,1,5\n", "line 2: expected"),
        ("pull -i a", &format!("p,1,{}\n", "n".repeat(70_000)), "line 1: the name is longer"),
        ("pull -i a --benchlist <(yes)", "t,0,1,5\n", "line 100001: past the limit"),
    ] {
        let desk = Desk::with("a", text);
        desk.write("good", "X,Y\n1,2\n");
        desk.says(&format!("seeker {command}"), 1, message);
    }
    Desk::with("a", "1,2\nnan,3\n").says("seeker csv2tsv a -", 0, "line 2 holds numbers");
}

#[test]
fn csv2tsv_keeps_empty_fields_and_reads_decimal_commas() {
    for (text, want) in [
        ("t,w\n0,1.5\n\n1,,2\na1,b2", "# t,w\n0\t1.5\n\n1\t\t2\n# a1,b2\n"),
        ("\u{feff}t;w\r\n0;1,5\r\n2,25\r\n", "# t;w\n0\t1.5\n2.25\n"),
        ("\"0\",\"1.5\"\n1,a; b\n2 May 2026,5\n", "0\t1.5\n1\ta; b\n2 May 2026\t5\n"),
        ("1,125\t3\n0,5\t2\n", "1.125\t3\n0.5\t2\n"),
        ("time;ipc\n12:30:01;0,875\n", "# time;ipc\n12:30:01\t0.875\n"),
        ("2026-05-02 12:30\t0,875\n", "2026-05-02 12:30\t0.875\n"),
        ("0,5 2\n1 2\n", "0.5\t2\n1\t2\n"),
    ] {
        assert_eq!(Desk::with("a", text).ok("seeker csv2tsv a -"), want, "{text:?}");
    }
}

#[test]
fn bad_input_is_named_and_leaves_the_old_output() {
    let desk = Desk::with("a.sch", SCH);
    desk.write("good", "X,Y\n1,2\n");
    desk.write("bad", format!("X,Y\n{}3,2,5\n", "1,2\n".repeat(5000)));
    desk.write("grouped", "1\t2,500\n");
    desk.ok("mkdir out; echo old > out/r; echo old > out/r.max");
    let old = desk.files("out");
    for (command, code, message) in [
        ("smooth bad out/r 1", 1, "bad, line 5002: 3 fields"),
        ("maxmin out/r good bad", 1, "decimal mark"),
        ("maxmin out/r good a.sch", 1, "a.sch has 10 columns, but good has 2"),
        ("interp good out/r 1", 1, "good, line 2: 2 fields, but a .sch file has 10"),
        ("csv2tsv grouped out/r", 1, "line 1: \"2,500\" is ambiguous: it could be 2.500 or 2500"),
        ("smooth /dev/null out/r 1", 1, "is empty"),
        ("csv2tsv absent out/r", 1, "cannot read absent"),
        ("interp a.sch out/r 2,5", 2, "with a point for decimals"),
        ("interp a.sch out/r 0", 2, "above 0"),
        ("interp a.sch out/r 1e-9", 2, "at least 1"),
        ("smooth good out/r -1", 2, "0..=1000000"),
    ] {
        desk.says(&format!("seeker {command}"), code, message);
        assert_eq!(desk.files("out"), old, "{command}");
    }
}
