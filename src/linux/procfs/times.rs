//! `/proc/stat`: the kernel's own accounts of each CPU's time.

use std::path::Path;
use std::time::Duration;

use seeker_core::{CpuId, MAX_CPUS};

use super::Ticks;

/// Times since boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTimes {
    /// In tasks. Most kernels only sample this and the next, at their timer tick.
    pub tasks: Duration,
    pub interrupts: Duration,
    /// A tickless kernel measures this.
    pub idle: Duration,
    /// The part of `tasks` that was spent inside virtual machines.
    pub guests: Duration,
}

impl CpuTimes {
    fn parse(fields: &str) -> Option<Self> {
        let mut fields = fields.split_whitespace().map_while(|field| field.parse::<u64>().ok());
        let mut ticks = [0; 7];
        for field in &mut ticks {
            *field = fields.next()?;
        }
        let [user, nice, system, idle, iowait, irq, softirq] = ticks;
        // Stolen time comes next, and then that of guests and of niced guests.
        let guests = fields.skip(1).take(2).sum();
        let [tasks, interrupts, idle, guests] =
            [user + nice + system, irq + softirq, idle + iowait, guests]
                .map(|sum| Ticks(sum).duration());
        Some(Self { tasks, interrupts, idle, guests })
    }

    /// Neither idle nor stolen.
    pub fn busy(self) -> Duration {
        self.tasks + self.interrupts
    }

    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            tasks: self.tasks.saturating_sub(earlier.tasks),
            interrupts: self.interrupts.saturating_sub(earlier.interrupts),
            idle: self.idle.saturating_sub(earlier.idle),
            guests: self.guests.saturating_sub(earlier.guests),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct MachineTimes {
    /// Summed over the CPUs, the offline ones included.
    pub total: CpuTimes,
    /// The online CPUs, in order.
    pub cpus: Vec<(CpuId, CpuTimes)>,
}

impl MachineTimes {
    pub fn read() -> Option<Self> {
        Self::read_in(Path::new("/proc"))
    }

    /// `proc` may be a copy.
    pub fn read_in(proc: &Path) -> Option<Self> {
        Self::parse(&std::fs::read_to_string(proc.join("stat")).ok()?)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines().filter_map(|line| line.strip_prefix("cpu")?.split_once(' '));
        let total = CpuTimes::parse(lines.next().filter(|(number, _)| number.is_empty())?.1)?;
        let cpu = |(number, fields): (&str, &str)| {
            Some((CpuId(number.parse().ok().filter(|&n| n < MAX_CPUS)?), CpuTimes::parse(fields)?))
        };
        Some(Self { total, cpus: lines.filter_map(cpu).collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_lines_count() {
        let [tasks, interrupts, idle, guests] = [111, 14, 1100, 3].map(|it| Ticks(it).duration());
        let (wanted, fields) =
            (CpuTimes { tasks, interrupts, idle, guests }, "100 10 1 1000 100 7 7 7 2 1");
        let text = format!("cpu  {fields}\ncpu1 100 10\ncpu12 {fields}\nctxt 5\n");
        let times = MachineTimes::parse(&text).unwrap();
        assert_eq!((times.total, times.cpus), (wanted, vec![(CpuId(12), wanted)]));
        assert!(MachineTimes::parse(&format!("cpu0 {fields}\n")).is_none());
    }
}
