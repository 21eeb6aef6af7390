//! The kernel's own accounts of each CPU's time, which the counters are checked against.

use std::time::Duration;

use seeker_core::CpuId;

use crate::procfs::Ticks;

/// Times since boot, from `/proc/stat`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// In tasks. Most kernels only sample this, at their timer tick.
    pub tasks: Duration,
    /// A tickless kernel measures this.
    pub idle: Duration,
    /// The part of `tasks` that was spent inside virtual machines.
    pub guests: Duration,
}

impl Account {
    /// Those of the online CPUs, in order.
    pub fn read_all() -> Vec<(CpuId, Self)> {
        let text = std::fs::read_to_string("/proc/stat").unwrap_or_default();
        text.lines().filter_map(Self::parse).collect()
    }

    fn parse(line: &str) -> Option<(CpuId, Self)> {
        let mut fields = line.strip_prefix("cpu")?.split(' ');
        let cpu = CpuId(fields.next()?.parse().ok()?);
        let mut ticks = [0; 10];
        for field in &mut ticks {
            *field = fields.next()?.parse().ok()?;
        }
        let [user, nice, system, idle, iowait, _irq, _softirq, _steal, guest, guest_nice] = ticks;
        let [tasks, idle, guests] = [user + nice + system, idle + iowait, guest + guest_nice]
            .map(|sum| Ticks(sum).duration());
        Some((cpu, Self { tasks, idle, guests }))
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            tasks: self.tasks.saturating_sub(earlier.tasks),
            idle: self.idle.saturating_sub(earlier.idle),
            guests: self.guests.saturating_sub(earlier.guests),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_line_of_one_cpu_is_an_account() {
        let [tasks, idle, guests] = [111, 1100, 3].map(|ticks| Ticks(ticks).duration());
        assert_eq!(
            Account::parse("cpu12 100 10 1 1000 100 7 7 7 2 1"),
            Some((CpuId(12), Account { tasks, idle, guests }))
        );
        for line in ["cpu  100 10 1 1000 100 7 7 7 2 1", "cpu1 100 10", "ctxt 5"] {
            assert_eq!(Account::parse(line), None, "{line}");
        }
    }
}
