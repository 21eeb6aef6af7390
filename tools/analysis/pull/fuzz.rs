//! What must hold for any text that is given as a log.

use clap::Parser;

use super::split::Split;
use super::{Options, text};
use crate::fuzz::lines;

#[derive(Parser)]
struct Pull {
    #[command(flatten)]
    options: Options,
}

/// It is split or refused, and every file lands in the output folder with even rows of numbers.
pub fn ascii_log(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let mut options = Pull::parse_from(["pull", "--input", "-", "--cpus", "0"]).options;
    options.output = folder.path().join("out");
    let mut split = Split::new(&options).unwrap();
    if let Err(error) = text::read(lines(bytes), &mut split) {
        return assert!(!error.to_string().contains(char::is_control), "{error:?}");
    }
    split.finish(super::Wanted::new(&[], None).unwrap()).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    for file in options.output.read_dir().unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        for line in std::fs::read_to_string(file.path()).unwrap().lines() {
            assert!(line.split(',').all(|field| field.parse::<f64>().is_ok()), "{line}");
            let fields = line.split(',').count();
            let is_mutation = ["MUT_REQ", "MUT_GIV"].contains(&&*name);
            assert!(is_mutation || fields == if name.ends_with(".sch") { 10 } else { 2 }, "{line}");
        }
    }
}
