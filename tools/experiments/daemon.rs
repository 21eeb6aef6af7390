//! A `seekerd` that lasts for one run of the command.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use seeker_control::{Client, Mode};

use crate::guardian::Guardian;

/// Dropping it stops the daemon, which gives the machine back.
pub struct Daemon {
    child: Child,
    guardian: Option<Guardian>,
    /// All that it writes to standard error.
    messages: Option<JoinHandle<Vec<String>>>,
}

/// The one installed with this program, or else the one on the path.
pub fn program(name: &str) -> PathBuf {
    let beside = std::env::current_exe().map(|own| own.with_file_name(name));
    beside.ok().filter(|path| path.exists()).unwrap_or_else(|| name.into())
}

impl Daemon {
    /// Returns once it governs.
    pub fn start(options: &[OsString]) -> Result<Self> {
        Self::launch(Command::new(program("seekerd")).arg("--no-log"), options)
    }

    /// One that keeps a log, and that Ctrl-C does not reach, so that its starter can finish with it.
    pub fn start_apart(log: &Path, options: &[OsString]) -> Result<Self> {
        Self::launch(
            Command::new(program("seekerd")).arg("--log").arg(log).process_group(0),
            options,
        )
    }

    fn launch(command: &mut Command, options: &[OsString]) -> Result<Self> {
        command.args(options).stdin(Stdio::null()).stdout(Stdio::null());
        let mut child = command.stderr(Stdio::piped()).spawn().context("cannot start seekerd")?;
        let stderr = BufReader::new(child.stderr.take().context("seekerd has no pipe")?);
        let messages = thread::spawn(|| stderr.lines().map_while(Result::ok).collect());
        let mut daemon = Self { child, guardian: None, messages: Some(messages) };
        daemon.guardian = Some(Guardian::new(["kill", &daemon.child.id().to_string()])?);

        let client = Client::new(&seeker_control::runtime_dir());
        while daemon.child.try_wait()?.is_none() {
            match client.status() {
                Ok(status) if status.pid.0 == daemon.child.id() => {
                    ensure!(status.mode == Mode::Governing, "seekerd is only {}", status.mode);
                    return Ok(daemon);
                }
                _ => thread::sleep(std::time::Duration::from_millis(20)),
            }
        }
        bail!("seekerd did not start:\n{}", daemon.last_words())
    }

    /// Fails unless it has governed until now, and then gives everything back.
    pub fn stop(mut self) -> Result<()> {
        let lasted = self.child.try_wait()?.is_none();
        self.end();
        ensure!(lasted, "seekerd ended before the command did:\n{}", self.last_words());
        ensure!(self.child.wait()?.success(), "seekerd failed:\n{}", self.last_words());
        Ok(())
    }

    fn end(&mut self) {
        // A child that has not been waited for keeps its id, so the signal cannot go astray.
        if let Ok(None) = self.child.try_wait() {
            _ = kill(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGTERM);
            _ = self.child.wait();
        }
    }

    fn last_words(&mut self) -> String {
        self.messages.take().and_then(|reader| reader.join().ok()).unwrap_or_default().join("\n")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.end();
    }
}
