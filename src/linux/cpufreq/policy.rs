//! One cpufreq policy, as its files describe it.

use std::path::{Path, PathBuf};

use seeker_core::{CoreKind, CpuId, CpuSet, Khz, Knob};

use super::{GOVERNOR, MAX_FREQ, MIN_FREQ, SETSPEED, USERSPACE, own};
use crate::sysfs;

/// The distance between steps where the driver has no table.
const STEP: Khz = Khz(100_000);
/// No processor comes near this; it bounds the steps made from a nonsensical file.
const FASTEST: Khz = Khz(20_000_000);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub dir: PathBuf,
    /// Its online CPUs.
    pub cpus: CpuSet,
    /// CPUs, of this policy or of others, that share its clock.
    pub sharers: CpuSet,
    pub kind: CoreKind,
    pub driver: Option<String>,
    pub governor: Option<String>,
    pub governors: Vec<String>,
    /// Under the `userspace` governor, the speed that is set.
    pub set_speed: Option<Khz>,
    pub hardware_min: Option<Khz>,
    pub hardware_max: Option<Khz>,
    /// The limits in force, whether an administrator or the kernel set them.
    pub floor: Option<Khz>,
    pub cap: Option<Khz>,
    /// Rising; empty if the driver has no table.
    pub table: Vec<Khz>,
}

pub(super) fn read_khz(path: PathBuf) -> Option<Khz> {
    own::read(path).ok().map(Khz)
}

impl Policy {
    /// The policy in `dir`, if it has an online CPU. `owner` is the CPU whose folder that is in.
    pub(super) fn read(dir: &Path, owner: Option<CpuId>, online: &CpuSet) -> Option<Self> {
        let list =
            |name| sysfs::read::<CpuSet>(dir.join(name)).ok().filter(|cpus| !cpus.is_empty());
        let text = |name| own::read::<String>(dir.join(name)).ok().filter(|text| !text.is_empty());
        let hardware_max = read_khz(dir.join("cpuinfo_max_freq"));
        let alone = || hardware_max.and(owner).map(|cpu| CpuSet::from_iter([cpu]));
        let cpus = list("affected_cpus")
            .or_else(|| list("related_cpus"))
            .or_else(alone)?
            .intersection(online);
        let mut sharers = cpus.clone();
        ["related_cpus", "freqdomain_cpus"]
            .into_iter()
            .filter_map(list)
            .for_each(|more| sharers.unite(&more));

        let speeds = |name| {
            sysfs::words(dir.join(name)).into_iter().filter_map(|word| word.parse().ok().map(Khz))
        };
        // With boost switched off, its entries lie above `cpuinfo_max_freq`.
        let boost = speeds("scaling_boost_frequencies").filter(|&khz| Some(khz) <= hardware_max);
        let mut table: Vec<Khz> =
            speeds("scaling_available_frequencies").filter(|khz| khz.0 > 0).collect();
        if !table.is_empty() {
            table.extend(boost);
        }
        table.sort();
        table.dedup();

        let governor = text(GOVERNOR);
        let set_speed = governor.as_ref().filter(|&name| name == USERSPACE);
        let set_speed = set_speed.and_then(|_| read_khz(dir.join(SETSPEED)));
        (!cpus.is_empty()).then(|| Self {
            dir: dir.to_owned(),
            cpus,
            sharers,
            kind: CoreKind::default(),
            driver: text("scaling_driver"),
            governor,
            set_speed,
            governors: sysfs::words(dir.join("scaling_available_governors")),
            hardware_min: read_khz(dir.join("cpuinfo_min_freq")),
            hardware_max,
            floor: read_khz(dir.join(MIN_FREQ)),
            cap: read_khz(dir.join(MAX_FREQ)),
            table,
        })
    }

    /// The speed that it has with no cap.
    pub fn fastest(&self) -> Option<Khz> {
        self.table.last().copied().or(self.hardware_max)
    }

    /// The same for the policy in `dir`, without boost.
    pub(super) fn fastest_in(dir: &Path) -> Option<Khz> {
        let table = sysfs::words(dir.join("scaling_available_frequencies"));
        let top = table.iter().filter_map(|word| word.parse().ok()).max().map(Khz);
        top.or_else(|| read_khz(dir.join("cpuinfo_max_freq")))
    }

    /// Every speed of the hardware's, rising.
    pub(super) fn all_steps(&self) -> Vec<Khz> {
        match (self.hardware_min, self.hardware_max) {
            (Some(min), Some(max))
                if self.table.is_empty() && min.0 > 0 && min <= max && max <= FASTEST =>
            {
                let round = (min.0 / STEP.0 + 1..max.0.div_ceil(STEP.0)).map(|n| Khz(n * STEP.0));
                let mut steps: Vec<Khz> = [min].into_iter().chain(round).chain([max]).collect();
                steps.dedup();
                steps
            }
            _ => self.table.clone(),
        }
    }

    /// The speeds within its limits, rising. As in the kernel, a cap beats a floor.
    pub fn steps(&self) -> Vec<Khz> {
        let mut steps = self.all_steps();
        if let Some((cap, &slowest)) = self.cap.zip(steps.first()) {
            let exact = self.table.is_empty() && !steps.contains(&cap) && Some(&cap) < steps.last();
            steps.retain(|&step| step <= cap.max(slowest));
            steps.extend((exact && cap > slowest).then_some(cap));
        }
        let floor = self.floor.min(steps.last().copied());
        steps.retain(|&step| Some(step) >= floor);
        steps
    }

    pub fn lists_userspace(&self) -> bool {
        self.governors.iter().any(|name| name == USERSPACE)
    }

    /// A driver that picks speeds by itself offers exactly these two governors, and its
    /// `powersave` follows the load.
    fn is_autonomous(&self) -> bool {
        self.table.is_empty() && self.governors == ["performance", "powersave"]
    }

    /// The knob that it will have if `wanted` is asked for. `userspace` need not be listed, since
    /// it may be a module that the kernel loads on demand.
    pub fn knob(&self, wanted: Knob) -> Knob {
        if self.is_autonomous() { Knob::Ceiling } else { wanted }
    }

    /// Whether its governor keeps it at one speed below the top, which lifting a ceiling leaves.
    pub fn ignores(&self, knob: Knob) -> bool {
        let steps = self.steps();
        let speed = match self.governor.as_deref() {
            Some("powersave") if !self.is_autonomous() => steps.first().copied(),
            _ => self.set_speed,
        };
        self.knob(knob) == Knob::Ceiling && speed.is_some_and(|speed| Some(&speed) < steps.last())
    }
}

/// The cause and the cure, for policies that [ignore](Policy::ignores) a ceiling.
pub fn fixed_speeds<'a>(
    policies: impl IntoIterator<Item = &'a Policy>,
) -> Option<(String, String)> {
    let mut policies = policies.into_iter().peekable();
    let governor = if policies.peek()?.set_speed.is_some() { USERSPACE } else { "powersave" };
    let cpus: CpuSet = policies.flat_map(|policy| policy.cpus.iter()).collect();
    let cause = format!(
        "the {governor} governor keeps CPU {cpus} at one low speed, so a budget leaves it alone \
         and saves nothing there"
    );
    let cure = format!(
        "choose a governor that follows the load: `sudo cpupower -c {cpus} frequency-set -g schedutil`"
    );
    Some((cause, cure))
}

#[cfg(test)]
mod tests {
    use super::super::fake::Fake;

    #[test]
    fn steps_stay_within_the_limits_in_force() {
        let table = "2201000 2200000 1700000 1100000 ";
        for (case, table, floor, cap, want) in [
            ("a turbo entry is kept", table, 1100, 2201, vec![1100, 1700, 2200, 2201]),
            ("a cap rounds down", table, 1100, 2000, vec![1100, 1700]),
            ("a floor rounds up", table, 1200, 2200, vec![1700, 2200]),
            ("a cap beats a floor", table, 2200, 1700, vec![1700]),
            ("no table", "", 1100, 1450, vec![1100, 1200, 1300, 1400, 1450]),
            ("a cap below the slowest", "", 1100, 300, vec![1100]),
        ] {
            let fake = Fake::new(1);
            fake.set(0, "scaling_available_frequencies", table);
            fake.set(0, "scaling_min_freq", floor * 1000);
            fake.set(0, "scaling_max_freq", cap * 1000);
            let steps = fake.survey().policies[0].steps();
            assert_eq!(steps.iter().map(|khz| khz.0 / 1000).collect::<Vec<_>>(), want, "{case}");
        }
    }
}
