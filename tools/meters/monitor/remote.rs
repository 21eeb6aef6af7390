//! Changing the groups of a monitor that is running. Its socket is abstract, so it leaves no file.

use std::collections::BTreeSet;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::socket::UnixAddr;
use seeker_core::Tid;
use seeker_log::Name;
use serde::{Deserialize, Serialize};

use super::group::Group;
use crate::ipc::{self, Server};
use crate::procs::Procs;

const SOCKET: &str = "seeker-monitor-";
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Add { pid: Tid, group: Option<usize> },
    Remove { pid: Tid },
}

pub fn listen() -> Result<Server> {
    let address = SocketAddr::from_abstract_name(format!("{SOCKET}{}", std::process::id()))?;
    let listener = UnixListener::bind_addr(&address).context("cannot open the monitor's socket")?;
    Ok(ipc::listen(listener)?)
}

pub fn obey(groups: &mut [Group], procs: &Procs, request: Request) -> Result<()> {
    let (Request::Add { pid, .. } | Request::Remove { pid }) = request;
    match (request, groups.iter().position(|group| group.holds(pid))) {
        (Request::Remove { .. }, Some(number)) => groups[number].remove(procs, pid),
        (Request::Remove { .. }, None) => bail!("process {pid} is in no group"),
        (Request::Add { .. }, Some(number)) => bail!("process {pid} is in group {number} already"),
        (Request::Add { group, .. }, None) => {
            let open: Vec<_> = (0..groups.len()).filter(|&n| !groups[n].is_of_cores()).collect();
            ensure!(!open.is_empty(), "that monitor watches only cores; start one with --pids");
            let chosen = group.or((open.len() == 1).then(|| open[0])).filter(|n| open.contains(n));
            let number = chosen.with_context(|| format!("choose among {open:?} with --group"))?;
            groups[number].add(procs, pid)
        }
    }
}

fn only_monitor() -> Result<u32> {
    let sockets = std::fs::read("/proc/net/unix").context("cannot list sockets; use --monitor")?;
    let pid = |line: &str| line.rsplit_once(" @")?.1.strip_prefix(SOCKET)?.parse().ok();
    let running: BTreeSet<u32> =
        String::from_utf8_lossy(&sockets).lines().filter_map(pid).collect();
    ensure!(running.len() < 2, "several monitors run; choose among {running:?} with --monitor");
    running.first().copied().context("no monitor runs; start one with `seeker monitor --pids PID`")
}

pub fn send(monitor: Option<u32>, requests: impl Iterator<Item = Request>) -> Result<()> {
    let monitor = monitor.map_or_else(only_monitor, Ok)?;
    let address = UnixAddr::new_abstract(format!("{SOCKET}{monitor}").as_bytes())?;
    for request in requests {
        let Ok(answer) =
            seeker_control::socket::ask::<ipc::Answer<()>>(&address, &request, TIMEOUT)
        else {
            bail!("no monitor answers as process {monitor}");
        };
        answer.map_err(|refusal| anyhow!("{}", Name(refusal.into())))?;
    }
    Ok(())
}
