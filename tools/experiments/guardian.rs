//! Tidies up after this program if it is killed outright, when no destructor runs.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// Nothing is ever written to its pipe, which the kernel closes when this program ends.
const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM; read -r line; "$@""#;

/// A shell that runs a command once this program has gone, unless it is dropped first.
pub struct Guardian(Child);

impl Guardian {
    pub fn new(command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "sh"]).args(command).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().map(Self).context("cannot start /bin/sh")
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn the_command_runs_only_if_the_pipe_closes_first() {
    let folder = tempfile::tempdir().unwrap();
    let [dropped, orphaned] = ["a b", "$c"].map(|name| folder.path().join(name));
    let touch = |file: &std::path::Path| Guardian::new([OsStr::new("touch"), file.as_ref()]);
    drop(touch(&dropped).unwrap());
    // Waiting closes the pipe.
    touch(&orphaned).unwrap().0.wait().unwrap();
    assert_eq!((dropped.exists(), orphaned.exists()), (false, true));
}
