//! `seeker plog serve`: keeps the logs that clients ask for.

use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use seeker_core::Tid;
use seeker_linux::procfs::Ticks;
use seeker_log::Name;

use super::{INTERVALS, Request, SOCKET, sample};
use crate::ipc::{self, Server};
use crate::procs::Procs;
use crate::ticker::{self, RunLength, Ticker};

const MOST_LOGS_PER_USER: usize = 256;
const LONGEST_COMMAND_LINE: usize = 64 << 10;
/// How often logs with a long interval are checked for their end.
const TIDY_PACE: Duration = Duration::from_secs(10);

struct Log {
    pid: Tid,
    born: Ticks,
    asker: u32,
    interval: Duration,
    due: Instant,
    path: PathBuf,
    file: File,
}

/// A process that has run a set-user-id program is no longer wholly its user's.
fn may_watch(procs: &Procs, uid: u32, pid: Tid) -> bool {
    uid == 0 || procs.users(pid) == [uid; 4]
}

impl Log {
    fn goes_on(&self, procs: &Procs) -> bool {
        procs.lives(self.pid, self.born)
            && may_watch(procs, self.asker, self.pid)
            && self.file.metadata().is_ok_and(|file| file.nlink() > 0)
    }

    /// Writes a line if one is due, and returns whether the log goes on.
    fn keep_up(&mut self, procs: &Procs) -> bool {
        let now = Instant::now();
        if now < self.due {
            return true;
        }
        let skipped = (now - self.due).div_duration_f64(self.interval) as u32;
        self.due += self.interval * (skipped + 1);
        // Checked after reading, so that the line cannot be that of a newer process with this id.
        let (line, goes_on) = (sample::take(procs, self.pid), self.goes_on(procs));
        if let Some(Err(error)) =
            line.filter(|_| goes_on).map(|l| self.file.write_all(l.as_bytes()))
        {
            note!("a line is missing from {}: {error}", self.path.display());
        }
        goes_on
    }
}

/// A process's name as part of a file's: no path, no hidden file and no option.
fn file_stem(name: &Name) -> String {
    let safe = |(place, c): (usize, char)| match c {
        '.' | '-' if place > 0 => c,
        _ if c.is_alphanumeric() || "+:@".contains(c) => c,
        _ => '_',
    };
    String::from_utf8_lossy(&name.0).chars().enumerate().map(safe).collect()
}

struct Logger {
    folder: PathBuf,
    procs: Procs,
    logs: Vec<Log>,
}

impl Logger {
    fn create(&self, stem: &str) -> Result<(PathBuf, File)> {
        let later = (2..).map(|number| format!("{stem}.{number}"));
        for path in [stem.to_owned()].into_iter().chain(later).map(|name| self.folder.join(name)) {
            match File::options().append(true).create_new(true).mode(0o600).open(&path) {
                Ok(file) => return Ok((path, file)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => bail!("cannot create {}: {error}", path.display()),
            }
        }
        unreachable!("the numbers do not end")
    }

    fn start(&mut self, asker: u32, pid: Tid, interval: Duration) -> Result<PathBuf> {
        ensure!(INTERVALS.contains(&interval), "an interval is from a second to a year");
        let stat = self.procs.living(pid).with_context(|| format!("there is no process {pid}"))?;
        let mut command = self.procs.file(pid, "cmdline").unwrap_or_default();
        let allowed = may_watch(&self.procs, asker, pid) && self.procs.lives(pid, stat.born);
        ensure!(allowed, "process {pid} is not yours; you can log only your own");
        let count = self.logs.iter().filter(|log| log.asker == asker).count();
        ensure!(
            count < MOST_LOGS_PER_USER,
            "you have {count} logs, the limit; end one with --stop"
        );

        let name = Name(stat.name);
        command.truncate(LONGEST_COMMAND_LINE);
        command.iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = b' ');
        let command = match command.trim_ascii_end() {
            [] => format!("[{name}]"),
            words => Name(words.to_vec()).to_string(),
        };
        let (path, mut file) = self.create(&format!("{}.{pid}", file_stem(&name)))?;
        let given = match nix::unistd::geteuid().is_root() {
            true => std::os::unix::fs::fchown(&file, Some(asker), None),
            false => Ok(()),
        };
        given
            .and_then(|()| file.write_all(format!("{command}\n{}", sample::header()).as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        let (born, due) = (stat.born, Instant::now());
        let mut log = Log { pid, born, asker, interval, due, path: path.clone(), file };
        log.keep_up(&self.procs);
        self.logs.push(log);
        Ok(path)
    }

    fn tidy(&mut self) {
        self.logs.retain(|log| log.goes_on(&self.procs));
    }

    /// The lines for the client to print.
    fn answer(&mut self, asker: u32, request: Request) -> Result<Vec<String>> {
        self.tidy();
        let theirs = |log: &Log| log.asker == asker || ipc::is_privileged(asker);
        Ok(match request {
            Request::Pid => vec![std::process::id().to_string()],
            Request::Dir => vec![self.folder.display().to_string()],
            Request::Start { pid, interval } => {
                vec![self.start(asker, pid, interval)?.display().to_string()]
            }
            Request::List => {
                let describe = |log: &Log| {
                    let interval = humantime::format_duration(log.interval).to_string();
                    format!("{} {} {}", log.pid, interval.replace(' ', ""), log.path.display())
                };
                self.logs.iter().filter(|log| theirs(log)).map(describe).collect()
            }
            Request::Stop { pid } => {
                let stopped = self.logs.extract_if(.., |log| log.pid == pid && theirs(log)).count();
                ensure!(stopped > 0, "you have no log of process {pid}; -l lists them");
                Vec::new()
            }
        })
    }

    fn serve(&mut self, mut server: Server, span: RunLength) -> Result<()> {
        let mut clock = Ticker::start(TIDY_PACE, span)?;
        loop {
            let next = self.logs.iter().map(|log| log.due).min();
            let patience = next.map(|due| due.saturating_duration_since(Instant::now()));
            match clock.wait(patience, &[server.as_fd()])? {
                Some(tick) if tick.last => return Ok(()),
                Some(_) => self.tidy(),
                None => {}
            }
            ipc::serve(&mut server, |asker, request| self.answer(asker, request));
            self.logs.retain_mut(|log| log.keep_up(&self.procs));
        }
    }
}

fn listen(socket: &Path) -> Result<Server> {
    match UnixStream::connect(socket) {
        Ok(_) => bail!("a server runs there already; `seeker plog -q pid` tells which"),
        Err(_) if socket.symlink_metadata().is_ok_and(|old| old.file_type().is_socket()) => {
            fs::remove_file(socket)?;
        }
        Err(_) => {}
    }
    let listener = UnixListener::bind(socket)?;
    // Anyone may ask; the kernel tells the server who did.
    fs::set_permissions(socket, Permissions::from_mode(0o666))?;
    Ok(ipc::listen(listener)?)
}

pub fn run(folder: &Path, sysroot: &Path, duration: Option<Duration>) -> Result<()> {
    ticker::hold_signals()?;
    crate::allow_many_descriptors()?;
    let socket = folder.join(SOCKET);
    let made = fs::DirBuilder::new().recursive(true).mode(0o755).create(folder);
    let server = made.map_err(Into::into).and_then(|()| listen(&socket)).with_context(|| {
        format!("cannot serve in {} (-d chooses another folder)", folder.display())
    })?;
    note!("serving in {}", folder.display());
    let mut logger = Logger { folder: folder.into(), procs: Procs::new(sysroot), logs: Vec::new() };
    let served = logger.serve(server, RunLength { duration, count: None });
    let _ = fs::remove_file(&socket);
    served
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_steer_where_its_log_goes() {
        for (name, stem) in [
            (&b"python3.11"[..], "python3.11"),
            (b"kworker/0:1-mm", "kworker_0:1-mm"),
            (b"../../etc/x", "_._.._etc_x"),
            (b"-rf $(a)\n\xff", "_rf___a___"),
        ] {
            assert_eq!(file_stem(&Name(name.into())), stem);
        }
    }
}
