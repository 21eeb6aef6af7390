//! `seeker feed`: reads the meters that the root daemon must not, and tells it what they say.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use seeker_control::{Client, Request};
use seeker_core::Watts;
use seeker_linux::meters::MeterError;
use seeker_linux::meters::gauge::{self, Gauge};
use seeker_linux::meters::node;

use crate::power::{ipmi, nvidia};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  sudo seeker feed")]
pub struct Options {
    /// The daemon's runtime folder [default: $SEEKER_RUNTIME_DIR, else /run/seeker]
    #[arg(long, value_name = "DIR")]
    runtime_dir: Option<PathBuf>,
    /// Look for the kernel's meters and the BMC under this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    sysroot: PathBuf,
}

/// Tells of a fault when it begins, and not at every reading.
#[derive(Default)]
struct Complaint {
    is_told: bool,
}

impl Complaint {
    fn about<T>(&mut self, outcome: Result<T, impl std::fmt::Display>) -> Option<T> {
        let was_told = std::mem::replace(&mut self.is_told, outcome.is_err());
        outcome.inspect_err(|error| _ = (!was_told).then(|| note!("{error}"))).ok()
    }
}

/// A meter that could be opened.
struct Fed(Option<Gauge>, Complaint);

impl Fed {
    fn new(gauge: Result<Gauge, MeterError>) -> Self {
        Self(Complaint::default().about(gauge), Complaint::default())
    }

    fn read(&mut self) -> Option<Watts> {
        self.1.about(self.0.as_mut()?())
    }
}

fn needs_bmc(sysroot: &Path) -> bool {
    let mut meters = node::meters(sysroot).into_iter().flatten();
    node::has_bmc(sysroot) && !meters.any(|mut meter| meter.outranks_bmc() && meter.read().is_ok())
}

pub fn run(options: Options) -> Result<ExitCode> {
    let mut bmc = needs_bmc(&options.sysroot).then(|| Fed::new(ipmi::gauge(node::BMC_PACE)));
    let gpus = match nvidia::gpus() {
        Err(_) if !node::has_nvidia_driver(&options.sysroot) => Vec::new(),
        gpus => Complaint::default().about(gpus).unwrap_or_default(),
    };
    let mut gpus: Vec<_> =
        gpus.into_iter().map(|gpu| Fed::new(gpu.map(gauge::of_channel))).collect();
    if bmc.iter().chain(&gpus).all(|fed| fed.0.is_none()) {
        note!("there is no NVIDIA GPU to read, and no BMC that seekerd needs, so nothing is fed");
        return Ok(ExitCode::SUCCESS);
    }
    let with_bmc = if bmc.iter().any(|fed| fed.0.is_some()) { " and the BMC" } else { "" };
    note!("feeding seekerd the power of {} NVIDIA GPUs{with_bmc}", gpus.len());
    let client = Client::new(&options.runtime_dir.unwrap_or_else(seeker_control::runtime_dir));
    let mut complaint = Complaint::default();
    loop {
        let bmc_watts = bmc.as_mut().and_then(Fed::read);
        let gpu_watts = gpus.iter_mut().map(Fed::read).collect();
        complaint.about(client.order(&Request::Power { bmc_watts, gpu_watts }));
        std::thread::sleep(node::PACE);
    }
}
