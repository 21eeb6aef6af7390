//! Network traffic by process, on a stock kernel.

use std::collections::HashMap;

use anyhow::{Context, Result};
use seeker_core::{CpuSet, Tid};

use crate::kernel::{EventSums, tcp_sockets};
use crate::procs::{Procs, Traffic};

/// Stands for traffic whose process is not known.
const NOBODY: Tid = Tid(0);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Method {
    /// Trace every call on an Internet socket: exact, for root on Linux 6.3 or later
    Calls,
    /// Poll the open TCP connections: cheaper, but blind to short ones and to UDP
    Tcp,
    /// Do not count
    Off,
}

pub struct Connection {
    total: Traffic,
    owner: Option<Tid>,
}

pub enum Network {
    Calls { received: EventSums, sent: EventSums },
    Tcp(HashMap<u64, Connection>),
}

impl Network {
    pub fn open(method: Method, cpus: &CpuSet) -> Result<Option<Self>> {
        Ok(match method {
            Method::Calls => {
                let (received, sent) =
                    (EventSums::bytes_received(cpus)?, EventSums::bytes_sent(cpus)?);
                Some(Self::Calls { received, sent })
            }
            Method::Tcp => {
                let mut connections = HashMap::new();
                poll(&mut connections, HashMap::new)?;
                Some(Self::Tcp(connections))
            }
            Method::Off => None,
        })
    }

    pub fn method(&self) -> Method {
        if let Self::Calls { .. } = self { Method::Calls } else { Method::Tcp }
    }

    /// The traffic since the last call. `active` are the processes that ran meanwhile.
    pub fn take(&mut self, procs: &Procs, active: &[Tid]) -> Result<HashMap<Tid, Traffic>> {
        let (received, sent) = match self {
            Self::Calls { received, sent } => (received.take(), sent.take()),
            Self::Tcp(connections) => {
                let held = |&pid| procs.sockets(pid).map(move |inode| (inode, pid));
                return poll(connections, || active.iter().flat_map(held).collect());
            }
        };
        if let lost @ 1.. = received.1 + sent.1 {
            note!("{lost} socket calls came too fast to count; `--network tcp` has no such limit");
        }
        let mut traffic = HashMap::<Tid, Traffic>::new();
        for (pid, bytes) in received.0 {
            traffic.entry(pid).or_default().inward = bytes;
        }
        for (pid, bytes) in sent.0 {
            traffic.entry(pid).or_default().outward = bytes;
        }
        Ok(traffic)
    }
}

/// `holders` finds the process behind each socket's inode. That is slow, so it is seldom called.
fn poll(
    connections: &mut HashMap<u64, Connection>,
    holders: impl FnOnce() -> HashMap<u32, Tid>,
) -> Result<HashMap<Tid, Traffic>> {
    let sockets = tcp_sockets().context("cannot list TCP sockets; run `modprobe tcp_diag`")?;
    let holders = std::cell::LazyCell::new(holders);
    let (known, mut traffic) = (std::mem::take(connections), HashMap::<Tid, Traffic>::new());
    for socket in sockets {
        let before = known.get(&socket.cookie);
        let total = Traffic { inward: socket.received, outward: socket.sent };
        let moved = total.since(before.map(|c| c.total).unwrap_or_default()).unwrap_or_default();
        let mut owner = before.and_then(|connection| connection.owner);
        if moved != Traffic::default() {
            owner = owner.or_else(|| holders.get(&socket.inode).copied());
            let sum = traffic.entry(owner.unwrap_or(NOBODY)).or_default();
            *sum = *sum + moved;
        }
        connections.insert(socket.cookie, Connection { total, owner });
    }
    Ok(traffic)
}
