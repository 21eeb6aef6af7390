//! Telling the kinds of core apart.

use std::path::{Path, PathBuf};

use seeker_core::{CoreKind, CpuSet};

use super::Policy;
use crate::sysfs::{self, CPU_DIR};

/// Cores of one design differ by a few per cent (Intel's favoured cores, binned Arm cores).
const SAME_DESIGN: f64 = 1.15;

/// The PMUs that cover only some kinds of core, with their CPUs.
pub(super) fn core_pmus(root: &Path) -> Vec<(PathBuf, CpuSet)> {
    let devices =
        ["sys/bus/event_source/devices", "sys/devices"].map(|dir| sysfs::list(root.join(dir)));
    let with_cpus = |dir: PathBuf| {
        Some((sysfs::read(dir.join("cpus")).ok()?, dir)).map(|(cpus, dir)| (dir, cpus))
    };
    devices.into_iter().flatten().filter_map(with_cpus).collect()
}

/// No one source is right everywhere, so two cores are of a kind only if all sources agree.
pub(super) fn assign(root: &Path, policies: &mut [Policy]) {
    let pmus = core_pmus(root);
    let cpu_file = |policy: &Policy, name: &str| {
        let cpu = policy.cpus.first()?;
        sysfs::read::<String>(root.join(CPU_DIR).join(format!("cpu{cpu}/{name}"))).ok()
    };
    let capacities =
        bands(policies.iter().map(|policy| cpu_file(policy, "cpu_capacity")?.parse().ok()));
    let speeds = bands(policies.iter().map(|policy| Some(policy.hardware_max?.0)));
    let mut seen = Vec::new();
    for (index, policy) in policies.iter_mut().enumerate() {
        let pmu = pmus.iter().position(|(_, cpus)| cpus.intersects(&policy.cpus));
        let design = (
            pmu,
            cpu_file(policy, "regs/identification/midr_el1"),
            capacities[index],
            speeds[index],
        );
        let kind = seen.iter().position(|other| *other == design).unwrap_or_else(|| {
            seen.push(design);
            seen.len() - 1
        });
        policy.kind = CoreKind(u8::try_from(kind).unwrap_or(u8::MAX));
    }
}

/// For each value, the least of those near enough to count as the same.
fn bands(values: impl Iterator<Item = Option<u32>>) -> Vec<Option<u32>> {
    let values: Vec<_> = values.collect();
    let mut starts: Vec<u32> = values.iter().flatten().copied().collect();
    starts.sort_unstable();
    starts.dedup_by(|value, start| f64::from(*value) <= f64::from(*start) * SAME_DESIGN);
    let band = |value: u32| starts.iter().copied().rfind(|&start| start <= value);
    values.into_iter().map(|value| value.and_then(band)).collect()
}
