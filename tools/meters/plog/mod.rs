//! `seeker plog`: a client that asks a server to log a process.

mod sample;
mod server;

use std::io::{self, ErrorKind, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use nix::sys::socket::UnixAddr;
use seeker_control::socket::{self, Failure};
use seeker_core::{Tid, TimeRange};
use serde::{Deserialize, Serialize};

use crate::ipc::Answer;
use crate::ticker;

const SOCKET: &str = "plog.sock";
/// With the socket's name, this fits in a socket address.
const LONGEST_FOLDER: usize = 96;
const INTERVALS: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);
const TRIES: usize = 3;

const REFUSED: u8 = 1;
const USAGE: u8 = 11;
const PATH_TOO_LONG: u8 = 12;
const NO_SERVER: u8 = 13;
const STALE_SOCKET: u8 = 14;
const TIMED_OUT: u8 = 15;
const BAD_REPLY: u8 = 16;
const CANNOT_SEND: u8 = 17;
/// To which the error's number is added.
const CANNOT_RECEIVE: u8 = 100;

const EXAMPLES: &str = "\
Examples:
  seeker plog serve -d /tmp/plog &
  seeker plog -d /tmp/plog -p 4242 -i 10
  seeker plog -d /tmp/plog -l
  seeker plog -d /tmp/plog --stop 4242";

#[derive(Debug, clap::Args)]
#[command(
    subcommand_negates_reqs = true,
    before_help = concat!("seeker plog ", env!("CARGO_PKG_VERSION")),
    after_help = EXAMPLES,
    group = clap::ArgGroup::new("request").required(true),
)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    /// Log this process, and print the log's path
    #[arg(short, group = "request", requires = "interval")]
    pid: Option<u32>,
    /// Minutes between samples, or a time like 5s
    #[arg(short, value_name = "MINUTES", value_parser = minutes, requires = "pid")]
    #[arg(conflicts_with_all = ["list", "query", "stop"])]
    interval: Option<Duration>,
    /// List the processes being logged
    #[arg(short, group = "request")]
    list: bool,
    /// Ask for the server's process id or folder
    #[arg(short, value_name = "WHAT", group = "request")]
    query: Option<Query>,
    /// Stop logging this process
    #[arg(long, value_name = "PID", group = "request")]
    stop: Option<u32>,
    /// The server's folder [default: $PLOGDIR, else /var/local/plog]
    #[arg(short, global = true)]
    dir: Option<PathBuf>,
    /// How long to wait for the server, from 1 to 300
    #[arg(short, value_name = "SECONDS", default_value_t = 3)]
    #[arg(value_parser = value_parser!(u64).range(1..=300))]
    timeout: u64,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Query {
    Pid,
    Dir,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Run the server, in the foreground
    #[command(after_help = "Examples:\n  seeker plog serve -d /tmp/plog")]
    Serve {
        /// Stop after this long
        #[arg(long, value_name = "TIME", value_parser = ticker::seconds)]
        duration: Option<Duration>,
        /// Read /proc under this folder
        #[arg(long, value_name = "DIR", default_value = "/")]
        sysroot: PathBuf,
    },
}

#[derive(Debug, Serialize, Deserialize)]
enum Request {
    Start { pid: Tid, interval: Duration },
    Stop { pid: Tid },
    List,
    Pid,
    Dir,
}

fn minutes(text: &str) -> Result<Duration, &'static str> {
    let (shortest, longest) = INTERVALS.into_inner();
    TimeRange { shortest, longest, bare_unit: Some(Duration::from_secs(60)) }
        .parse(text)
        .map_err(|_| "write minutes, like 10, or a time from a second to a year, like 5s")
}

/// Prints the `seeker` command's usage or help, and exits: with plog's own status, for its client.
pub fn exit_with_usage(usage: clap::Error) -> ! {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    if words.first().is_none_or(|word| word != "plog") || words.contains(&"serve".into()) {
        usage.exit();
    }
    let _ = usage.print();
    std::process::exit(USAGE.into())
}

fn explain(failure: Failure, folder: &Path) -> (u8, String) {
    let place = folder.display();
    let cure = format!("start one with `seeker plog serve -d {place}`");
    let is = |error: &io::Error, kind| error.kind() == kind;
    match failure {
        Failure::Connect(error) if is(&error, ErrorKind::NotFound) => {
            (NO_SERVER, format!("no server runs in {place}; {cure}"))
        }
        Failure::Connect(error) if is(&error, ErrorKind::ConnectionRefused) => {
            (STALE_SOCKET, format!("the socket in {place} is stale, as its server died; {cure}"))
        }
        Failure::Connect(error) | Failure::Send(error) | Failure::Receive(error)
            if is(&error, ErrorKind::WouldBlock) =>
        {
            (TIMED_OUT, format!("the server in {place} timed out; allow it longer with -t"))
        }
        Failure::Connect(error) | Failure::Send(error) => {
            (CANNOT_SEND, format!("cannot reach the server in {place}: {error}"))
        }
        Failure::Receive(error) => {
            let number = error.raw_os_error().unwrap_or(0) as u8;
            (CANNOT_RECEIVE.saturating_add(number), format!("cannot receive the reply: {error}"))
        }
        Failure::NoReply | Failure::BadReply(_) => {
            (BAD_REPLY, format!("{TRIES} bad replies from {place}; restart the server there"))
        }
    }
}

fn ask(options: &Options, folder: &Path) -> Result<Vec<String>, (u8, String)> {
    let request = match (options.pid.zip(options.interval), options.stop, options.query) {
        (Some((pid, interval)), ..) => Request::Start { pid: Tid(pid), interval },
        (_, Some(pid), _) => Request::Stop { pid: Tid(pid) },
        (.., Some(Query::Pid)) => Request::Pid,
        (.., Some(Query::Dir)) => Request::Dir,
        _ => Request::List,
    };
    let address = UnixAddr::new(&folder.join(SOCKET));
    let address = address.map_err(|error| explain(Failure::Connect(error.into()), folder))?;
    let tries = (0..TRIES).map(|_| {
        socket::ask::<Answer<_>>(&address, &request, Duration::from_secs(options.timeout))
    });
    let outcome =
        { tries }.find(|outcome| !matches!(outcome, Err(Failure::NoReply | Failure::BadReply(_))));
    let answer = outcome.unwrap_or(Err(Failure::NoReply)).map_err(|f| explain(f, folder))?;
    answer.map_err(|refusal| (REFUSED, refusal))
}

pub fn run(options: Options) -> Result<ExitCode> {
    let from_environment = std::env::var_os("PLOGDIR").filter(|dir| !dir.is_empty());
    let folder = options.dir.clone().or(from_environment.map(PathBuf::from));
    let folder = std::path::absolute(folder.unwrap_or("/var/local/plog".into()))?;
    let folder: PathBuf = folder.components().collect();
    let outcome = match &options.action {
        _ if folder.as_os_str().len() > LONGEST_FOLDER => {
            let limit = format!("is too long; choose one of at most {LONGEST_FOLDER} bytes");
            Err((PATH_TOO_LONG, format!("the path {} {limit}", folder.display())))
        }
        Some(Action::Serve { duration, sysroot }) => {
            return server::run(&folder, sysroot, *duration).map(|()| ExitCode::SUCCESS);
        }
        None => ask(&options, &folder),
    };
    match outcome {
        Ok(lines) => {
            lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"))?;
            Ok(ExitCode::SUCCESS)
        }
        Err((status, message)) => {
            note!("{message}");
            Ok(status.into())
        }
    }
}
