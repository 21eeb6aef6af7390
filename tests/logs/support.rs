//! A folder to run the programs in, and logs to give them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use seeker_log::{Entry, Name, Pid, Record, Sch};

pub const VERSION_1: &[u8] = include_bytes!("../../src/log/tests/version-1.log");

pub const ODD_NAMES: [&[u8]; 12] = [
    b"a,b;c",
    b"two\nlines\r",
    b"../../up",
    b"/tmp/root",
    b"..",
    b"\x1b[2J\x1b]0;x\x07",
    b"\xff\xfe\\x41",
    b" a) R (b ",
    b"\"quoted\"",
    b"=cmd()",
    b"'); DROP--",
    b"</script><b id=x>",
];

pub fn at(ms: u64, record: Record) -> Entry {
    Entry { at: Duration::from_millis(ms), record }
}

/// A task's name and one quantum of it.
pub fn task(tid: u32, name: &[u8]) -> [Entry; 2] {
    let (instructions, run_time) = (tid.into(), Duration::from_millis(25));
    let quantum = Sch { tid, instructions, cycles: 9, ref_cycles: 5, run_time, ..Sch::default() };
    [at(0, Record::Pid(Pid { tid, name: Name(name.into()) })), at(25, Record::Sch(quantum))]
}

pub fn odd_log() -> Vec<u8> {
    let description = seeker_log::Reader::new(VERSION_1).next().unwrap().unwrap();
    let tasks = ODD_NAMES.iter().zip(1..).flat_map(|(name, tid)| task(tid, name));
    seeker_log::encode([description].into_iter().chain(tasks))
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// A child that does not outlive a failed test.
pub struct Started(pub Child);

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let desk = Self::new();
        desk.write(name, contents);
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The contents of each file in a folder that holds nothing else.
    pub fn files(&self, folder: &str) -> BTreeMap<String, String> {
        let names = fs::read_dir(self.path(folder)).unwrap();
        let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.map(|name| (name.clone(), self.read(&format!("{folder}/{name}")))).collect()
    }

    fn shell(&self, script: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_seeker")).parent().unwrap().display();
        let mut shell = Command::new("bash");
        shell.args(["-e", "-o", "pipefail", "-c", script]).current_dir(self.0.path());
        shell.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
        shell.env("SEEKER_RUNTIME_DIR", self.path("run")).stdin(Stdio::null());
        shell
    }

    pub fn run(&self, script: &str) -> Ran {
        let output = self.shell(script).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    pub fn start(&self, command: &str) -> Started {
        Started(self.shell(&format!("exec {command}")).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.code, Some(0), "{script}: {}", ran.err);
        ran.out
    }

    #[track_caller]
    pub fn says(&self, script: &str, code: i32, message: &str) -> String {
        let ran = self.run(script);
        assert!(ran.code == Some(code) && ran.err.contains(message), "{script}: {ran:?}");
        ran.out
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    seeker_testkit::eventually(what, || done().then_some(()));
}
