//! pull, csv2tsv, interp, smooth and maxmin, with `--legacy`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

#[derive(serde::Deserialize)]
struct Case {
    name: String,
    tool: String,
    args: Vec<String>,
    #[serde(default)]
    unchecked: BTreeSet<String>,
}

fn names(folder: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Whether the texts differ only in their numbers' values, and those by at most 1e-9.
fn agree(found: &str, wanted: &str) -> bool {
    const MARKS: [char; 3] = [',', ' ', '\n'];
    let decimals = |word: &str| word.split_once('.').map(|(_, decimals)| decimals.len());
    let close = |(a, b): (&str, &str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(x), Ok(y)) => (x - y).abs() <= 1e-9 && decimals(a) == decimals(b),
        _ => a == b,
    };
    found.matches(MARKS).eq(wanted.matches(MARKS))
        && found.split(MARKS).zip(wanted.split(MARKS)).all(close)
}

#[test]
fn every_tool_writes_what_the_original_wrote() {
    let Some(vectors) = seeker_testkit::data("vectors/tools") else { return };
    let cases = fs::read_to_string(vectors.join("cases.jsonl")).unwrap();
    assert_eq!(cases.lines().count(), names(&vectors.join("expected")).len());
    for case in cases.lines() {
        let Case { name, tool, args, unchecked } = serde_json::from_str(case).unwrap();
        let desk = tempfile::tempdir().unwrap();
        let (out, expected) = (desk.path().join("out"), vectors.join("expected").join(&name));
        std::os::unix::fs::symlink(vectors.join("input"), desk.path().join("input")).unwrap();
        fs::create_dir(&out).unwrap();

        let mut seeker = Command::new(env!("CARGO_BIN_EXE_seeker"));
        let ran = seeker.args([&tool, "--legacy"]).args(args).current_dir(&desk).output().unwrap();
        assert!(ran.status.success(), "{name}: {}", String::from_utf8_lossy(&ran.stderr));
        assert_eq!(names(&out), &names(&expected) | &unchecked, "{name}");
        for file in names(&expected) {
            let [found, wanted] =
                [&out, &expected].map(|folder| fs::read_to_string(folder.join(&file)).unwrap());
            match tool.as_str() {
                "pull" | "csv2tsv" => assert_eq!(found, wanted, "{name}: {file}"),
                _ => assert!(agree(&found, &wanted), "{name}: {file}:\n{found}\n{wanted}"),
            }
        }
    }
}
