//! Which tasks get a file, and what it is called.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use seeker_log::Name;
use seeker_toolkit::Lines;

/// Leaves room for a number and `.sch` within the 255 bytes of a file name.
const MAX_STEM: usize = 200;

/// The most lines in a list of names, and the most bytes in each.
const MAX_LISTED: u64 = 100_000;
const MAX_LISTED_NAME: usize = 1024;

/// The names asked for, and whether each has matched. None at all means every task.
pub struct Wanted(BTreeMap<Name, bool>);

impl Wanted {
    pub fn new(names: &[OsString], list: Option<&Path>) -> Result<Self> {
        let mut names: Vec<_> = names.iter().map(|name| Name::unescape(name.as_bytes())).collect();
        if let Some(list) = list {
            let mut lines = Lines::open(list)?;
            while let Some(line) = lines.next_line()? {
                let line = line.trim_ascii();
                let unquoted = line.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
                let name = unquoted.unwrap_or(line);
                let length = name.len();
                names.extend((length > 0).then(|| Name::unescape(name)));
                ensure!(
                    length <= MAX_LISTED_NAME && lines.number() <= MAX_LISTED,
                    "{}: past the limit of {MAX_LISTED} lines of {MAX_LISTED_NAME} bytes; \
                     give one name on each line, or no list to keep every task",
                    lines.place()
                );
            }
            ensure!(!names.is_empty(), "{} has no names; give one on each line", lines.name());
        }
        Ok(Self(names.into_iter().map(|name| (name, false)).collect()))
    }

    /// The name that a task's file takes, if it gets one.
    pub fn choose(&mut self, task: Name) -> Option<Name> {
        if self.0.is_empty() {
            return Some(task);
        }
        let digits = task.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let short = task.0[digits..].strip_prefix(b".").filter(|_| digits > 0);
        let short = short.map(|short| Name(short.into()));
        let name = [task].into_iter().chain(short).find(|name| self.0.contains_key(name))?;
        self.0.insert(name.clone(), true);
        Some(name)
    }

    pub fn unmatched(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().filter(|(_, matched)| !**matched).map(|(name, _)| name)
    }
}

/// The stems in use, each with the last number that was put after it.
#[derive(Default)]
pub struct FileNames(HashMap<String, u32>);

impl FileNames {
    pub fn next(&mut self, name: &Name) -> String {
        let mut stem = name.to_string().replace('/', "_");
        // `*.sch` must not hand a program an option.
        if stem.is_empty() || stem.starts_with('-') {
            stem.insert(0, '_');
        }
        if stem.len() > MAX_STEM {
            let end = (0..=MAX_STEM).rfind(|&end| stem.is_char_boundary(end));
            stem.truncate(end.unwrap_or(0));
        }
        let mut free = stem.clone();
        while self.0.contains_key(&free) {
            let number = self.0.entry(stem.clone()).or_default();
            *number += 1;
            free = format!("{stem}_{number}");
        }
        let file = format!("{free}.sch");
        self.0.insert(free, 0);
        file
    }
}

#[test]
fn no_two_tasks_share_a_file() {
    let mut files = FileNames::default();
    let names = ["a", "a_1", "a", "a_2", "a/1", "", "-rf"].map(|name| files.next(&name.into()));
    assert_eq!(names.join(" "), "a.sch a_1.sch a_2.sch a_2_1.sch a_1_1.sch _.sch _-rf.sch");
    assert!(files.next(&Name(vec![0xff; 999])).len() < 255);
}
