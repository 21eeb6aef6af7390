//! Intel's uncores, as `intel_uncore_frequency` shows them in either of its layouts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use seeker_core::{CpuSet, Khz, Uncore};

use crate::sysfs::{self, CPU_DIR};

pub(super) const MAX_FREQ: &str = "max_freq_khz";
const STEP: Khz = Khz(100_000);
/// No uncore comes near this; it bounds the steps made from a nonsensical file.
const FASTEST: Khz = Khz(20_000_000);
/// Where the kernel does not say what a die holds, those with cores are the ones numbered below
/// this: Granite Rapids has up to three, and numbers its I/O dies after them.
const FIRST_IO_DOMAIN: u32 = 3;

#[derive(Clone, Debug)]
pub(super) struct Die {
    pub dir: PathBuf,
    pub floor: Khz,
    pub ceiling: Khz,
}

/// One package's dies that have cores.
#[derive(Clone, Debug)]
pub struct Package {
    pub(super) dies: Vec<Die>,
    pub uncore: Uncore,
}

impl Package {
    /// Why it cannot be governed, with the cure.
    pub fn obstacle(&self) -> Option<String> {
        let Uncore { package, steps, .. } = &self.uncore;
        (steps.len() == 1).then(|| {
            format!(
                "the uncore of package {package} is pinned at {}; lower its min_freq_khz, or allow \
                 uncore scaling in the firmware",
                steps[0]
            )
        })
    }
}

/// The package of a folder named `package_NN_die_NN`.
fn named_package(dir: &Path) -> Option<u32> {
    dir.file_name()?.to_str()?.strip_prefix("package_")?.split_once("_die_")?.0.parse().ok()
}

/// The package of a folder named `uncoreNN`, if that is a die with cores.
fn compute_package(dir: &Path) -> Option<u32> {
    let has_cores = match &sysfs::words(dir.join("agent_types"))[..] {
        [] => sysfs::read(dir.join("domain_id")).is_ok_and(|id: u32| id < FIRST_IO_DOMAIN),
        agents => agents.iter().any(|agent| agent == "core"),
    };
    sysfs::read(dir.join("package_id")).ok().filter(|_| has_cores)
}

fn die(dir: PathBuf) -> Option<Die> {
    let read = |file| sysfs::read(dir.join(file)).ok().map(Khz);
    let (floor, ceiling) = (read("min_freq_khz")?, read(MAX_FREQ)?);
    (Khz(0) < ceiling && ceiling <= FASTEST).then_some(Die {
        floor: floor.min(ceiling),
        ceiling,
        dir,
    })
}

/// The cause and the cure, for a machine on which [`packages`] finds none.
pub fn why_none(root: &Path) -> &'static str {
    let dirs = sysfs::list(root.join(CPU_DIR).join("intel_uncore_frequency"));
    let ids = dirs.iter().map(|dir| dir.join("domain_id"));
    match ids.filter(|id| id.exists()).any(|id| sysfs::read::<u32>(id).is_err()) {
        true => "the kernel shows the uncore's layout only to root; use sudo",
        false => {
            "the kernel shows no uncore; on an Intel Xeon run `modprobe intel_uncore_frequency`, \
                  or from Granite Rapids on `modprobe intel_uncore_frequency_tpmi`"
        }
    }
}

pub fn packages(root: &Path) -> Vec<Package> {
    let cpus = root.join(CPU_DIR);
    let dirs = sysfs::list(cpus.join("intel_uncore_frequency"));
    // Beside `uncoreNN` there is a folder for the whole package, whose writes reach its I/O dies.
    // It stands in for them where the ids are unreadable, as they are to all who could not write.
    let has_domains = dirs.iter().any(|dir| sysfs::read::<u32>(dir.join("domain_id")).is_ok());
    let mut dies: BTreeMap<u32, Vec<Die>> = BTreeMap::new();
    for dir in dirs {
        let package = if has_domains { compute_package(&dir) } else { named_package(&dir) };
        if let Some((package, die)) = package.zip(die(dir)) {
            dies.entry(package).or_default().push(die);
        }
    }
    let mut members: BTreeMap<u32, CpuSet> = BTreeMap::new();
    let online: CpuSet = sysfs::read(cpus.join("online")).unwrap_or_default();
    for cpu in online.iter().filter(|_| !dies.is_empty()) {
        let package = sysfs::read(cpus.join(format!("cpu{cpu}/topology/physical_package_id")));
        members.entry(package.unwrap_or(0)).or_default().unite(&CpuSet::from_iter([cpu]));
    }
    let package = |(package, dies): (u32, Vec<Die>)| {
        let floor = dies.iter().map(|die| die.floor).min()?.max(STEP);
        let top = dies.iter().map(|die| die.ceiling).max()?;
        let below = (floor.0.next_multiple_of(STEP.0)..top.0).step_by(STEP.0 as usize).map(Khz);
        let steps = below.chain([top]).collect();
        Some(Package { dies, uncore: Uncore { package, cpus: members.remove(&package)?, steps } })
    };
    dies.into_iter().filter_map(package).collect()
}
