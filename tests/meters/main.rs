//! The meters, run as programs against the real kernel and against copied trees.

mod monitor;
mod node;
mod plog;
mod power;
mod ptop;

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use seeker_testkit::eventually;
use serde_json::Value;

fn seeker(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_seeker"));
    command.args(words.split_whitespace()).env("LC_ALL", "de_DE.UTF-8").env_remove("PLOGDIR");
    command
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

/// Standard output.
#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}: {}", text(stderr));
    text(stdout)
}

#[track_caller]
fn fails(command: &mut Command, code: i32, message: &str) {
    let output = command.output().unwrap();
    let stderr = text(output.stderr);
    assert!(stderr.contains(message), "{command:?} said {stderr:?}, not {message:?}");
    assert_eq!((output.status.code(), &*text(output.stdout)), (Some(code), ""), "{command:?}");
}

/// The whole lines of a file that may still be growing.
fn lines(path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap_or_default();
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(Into::into).collect()
}

fn json_rows(path: &Path) -> Vec<Value> {
    lines(path).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn sum<'a>(rows: impl IntoIterator<Item = &'a Value>, column: &str) -> f64 {
    rows.into_iter().filter_map(|row| row[column].as_f64()).sum()
}

/// A child that does not outlive its test.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(command.process_group(0).stdin(Stdio::piped()).spawn().unwrap())
    }

    /// Starts a meter, which opens its output once it has taken its first readings.
    fn recording(command: &mut Command, output: &Path) -> Self {
        let mut meter = Self::start(command.arg("--output").arg(output));
        eventually("the meter starts", || {
            assert_eq!(meter.0.try_wait().unwrap(), None);
            output.exists().then_some(())
        });
        meter
    }

    fn id(&self) -> u32 {
        self.0.id()
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    #[track_caller]
    fn stop(mut self) {
        self.signal(Signal::SIGTERM);
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A copied `/sys` and `/proc`, of a machine with four CPUs.
struct Tree(tempfile::TempDir);

impl Tree {
    fn new() -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        tree.busy(0);
        tree
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn seeker(&self, words: &str) -> Command {
        let mut command = seeker(words);
        command.current_dir(self.0.path()).arg("--sysroot").arg(self.0.path());
        command
    }

    /// Replaces a file in one step, as a reader may be running.
    fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path("draft"), contents).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    fn busy(&self, ticks: u64) {
        let cpus: String = (0..4).map(|cpu| format!("cpu{cpu} 0 0 0 0 0 0 0 0\n")).collect();
        self.put("proc/stat", format!("cpu  {ticks} 0 0 0 0 0 0 0\n{cpus}"));
    }

    fn zone(&self, id: &str, name: &str, microjoules: u64) {
        let zone = format!("sys/class/powercap/intel-rapl:{id}");
        self.put(&format!("{zone}/name"), name);
        self.put(&format!("{zone}/max_energy_range_uj"), "262143328850");
        self.put(&format!("{zone}/energy_uj"), microjoules.to_string());
    }

    /// A process of the user who runs the tests.
    fn process(&self, pid: u32, name: &[u8], born: u64, ticks: u64) {
        let counts = format!(") S 1 0 0 0 0 0 100 20 3 1 {ticks} 0 0 0 20 0 1 0 {born}");
        let (head, tail) = (format!("{pid} ("), counts + &" 0".repeat(20));
        self.put(&format!("proc/{pid}/stat"), [head.as_bytes(), name, tail.as_bytes()].concat());
        let uid = nix::unistd::geteuid();
        self.put(&format!("proc/{pid}/status"), format!("Uid:\t{uid}\t{uid}\t{uid}\t{uid}\n"));
        self.put(&format!("proc/{pid}/cgroup"), format!("0::/job{}\n", pid % 2));
        self.put(&format!("proc/{pid}/task/{pid}/stat"), "");
    }
}
