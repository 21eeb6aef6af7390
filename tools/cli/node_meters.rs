//! What `seeker doctor` says of the node's slow meters and its GPUs.

use std::fmt;
use std::path::Path;

use seeker_core::{Covers, Watts};
use seeker_linux::meters::node;
use seeker_log::Name;
use serde::Serialize;

/// Field names are public through `--json`.
#[derive(Debug, Serialize)]
pub struct NodeMeters {
    /// Those that the kernel offers, the best first.
    meters: Vec<Meter>,
    /// Why others of them cannot be used, or are in doubt.
    faults: Vec<String>,
    /// The sensors of AMD's and Intel's.
    gpus: Vec<String>,
    /// These two are for `seeker feed` to read.
    bmc: bool,
    nvidia_driver: bool,
}

#[derive(Debug, Serialize)]
struct Meter {
    name: &'static str,
    covers: Covers,
    watts: Watts,
}

impl NodeMeters {
    pub fn of(root: &Path) -> Self {
        let (mut meters, mut faults) = (Vec::new(), Vec::new());
        for meter in node::meters(root) {
            match meter.and_then(|mut it| Ok((it.read()?, it))) {
                Ok((watts, it)) => {
                    meters.push(Meter { name: it.name, covers: it.covers, watts });
                    faults.extend(it.doubt);
                }
                Err(error) => faults.push(error.to_string()),
            }
        }
        Self {
            meters,
            faults,
            gpus: node::gpus(root).into_iter().map(|(name, _)| name).collect(),
            bmc: node::has_bmc(root),
            nvidia_driver: node::has_nvidia_driver(root),
        }
    }

    pub fn has_any(&self) -> bool {
        self.bmc || !self.meters.is_empty()
    }
}

impl fmt::Display for NodeMeters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Meter { name, covers, watts } in &self.meters {
            writeln!(f, "Meter      {name}: {:.0} W now; it covers the {covers}", watts.0)?;
        }
        self.faults.iter().try_for_each(|why| writeln!(f, "Meter      {}", Name::from(&**why)))?;
        if self.bmc {
            writeln!(
                f,
                "Meter      a BMC, which covers the machine; `seeker feed` asks it with ipmitool"
            )?;
        } else if !self.meters.iter().any(|meter| meter.covers == Covers::Machine) {
            writeln!(
                f,
                "Meter      none covers the machine, so seeker assumes the rest; on a server run \
                 `modprobe -a acpi_power_meter ipmi_si ipmi_devintf`, or else set --platform-watts"
            )?;
        }
        if !self.gpus.is_empty() {
            writeln!(f, "GPUs       {} through hwmon, which seeker only reads", self.gpus.len())?;
        }
        if self.nvidia_driver {
            writeln!(f, "GPUs       NVIDIA's, which `seeker feed` only reads")?;
        }
        Ok(())
    }
}
