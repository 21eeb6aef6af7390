//! A trial's periods, and the table that keeps them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use humantime::format_rfc3339_millis;
use seeker_toolkit::Table;

use super::calendar::Calendar;

const NAME: &str = "periods.csv";
const HEADER: &str = "start,end,start_unix_ms,end_unix_ms,governed,joules,instructions,cpu_seconds,\
                      waiting_instructions";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Period {
    pub seconds: f64,
    /// With the rest of the machine's, if that is measured or was stated.
    pub joules: Option<f64>,
    /// These leave out the daemon's own.
    pub instructions: Option<f64>,
    pub cpu_seconds: f64,
    /// The part of the instructions that only waited for other threads, if samples can show that.
    pub waiting: Option<f64>,
}

/// By their numbers in the calendar. Each has its ungoverned period first, whichever came first in time.
pub type Pairs = BTreeMap<u64, [Period; 2]>;

impl Period {
    pub fn work(&self) -> Option<f64> {
        Some(self.instructions? - self.waiting.unwrap_or_default())
    }

    /// With that of another node, at the same time.
    pub fn beside(self, other: Self) -> Self {
        let sum = |a: Option<f64>, b: Option<f64>| Some(a? + b?);
        Self {
            seconds: self.seconds.max(other.seconds),
            joules: sum(self.joules, other.joules),
            instructions: sum(self.work(), other.work()),
            cpu_seconds: self.cpu_seconds + other.cpu_seconds,
            waiting: None,
        }
    }
}

/// Makes pairs of periods that come in order of time.
#[derive(Debug, Default)]
pub struct Pairing {
    pub pairs: Pairs,
    open: Option<(u64, bool, Period)>,
}

impl Pairing {
    pub fn add(&mut self, pair: u64, governed: bool, period: Period) {
        if let Some((its_pair, was_governed, first)) = self.open.replace((pair, governed, period))
            && (its_pair, was_governed) == (pair, !governed)
        {
            self.pairs.insert(pair, if governed { [first, period] } else { [period, first] });
        }
    }
}

pub struct Writer(File);

impl Writer {
    pub fn create(folder: &Path) -> Result<Self> {
        let mut file = File::create(folder.join(NAME)).context("cannot write periods.csv")?;
        writeln!(file, "{HEADER}").context("cannot write periods.csv")?;
        Ok(Self(file))
    }

    /// `start` is the time since the epoch.
    pub fn add(&mut self, start: Duration, governed: bool, period: Period) -> Result<()> {
        let times = [start, start + Duration::from_secs_f64(period.seconds)];
        let [start_ms, end_ms] = times.map(|time| time.as_millis());
        let [start, end] = times.map(|time| format_rfc3339_millis(SystemTime::UNIX_EPOCH + time));
        // These are not rounded, since `--merge` works its verdict out from them.
        let [joules, instructions, waiting] = [period.joules, period.instructions, period.waiting]
            .map(|value| value.map(|value| value.to_string()).unwrap_or_default());
        let (governed, cpu) = (u8::from(governed), period.cpu_seconds);
        writeln!(
            self.0,
            "{start},{end},{start_ms},{end_ms},{governed},{joules},{instructions},{cpu},{waiting}"
        )
        .context("cannot write periods.csv")
    }
}

/// The pairs in the table of a trial that kept to this `calendar`.
pub fn read(folder: &Path, calendar: Calendar) -> Result<Pairs> {
    let names = [
        "start_unix_ms",
        "end_unix_ms",
        "governed",
        "joules",
        "instructions",
        "cpu_seconds",
        "waiting_instructions",
    ];
    let (mut table, [start, end, governed, joules, instructions, cpu_seconds, waiting]) =
        Table::open(&folder.join(NAME), names)?;
    let mut pairing = Pairing::default();
    while let Some(row) = table.next_row()? {
        let time = |column| {
            let time = Duration::try_from_secs_f64(row.number(column)? / 1e3);
            time.map_err(|_| row.error(column, "this is no time"))
        };
        let (slot, seconds) =
            (calendar.at(time(start)?), time(end)?.saturating_sub(time(start)?).as_secs_f64());
        if slot.is_governed() != (row.number(governed)? == 1.0) || seconds == 0.0 {
            return Err(
                row.error(start, "no such period began then; merge the file as it was written")
            );
        }
        let period = Period {
            seconds,
            joules: row.optional_number(joules)?,
            instructions: row.optional_number(instructions)?,
            cpu_seconds: row.number(cpu_seconds)?,
            waiting: row.optional_number(waiting)?,
        };
        pairing.add(slot.pair(), slot.is_governed(), period);
    }
    Ok(pairing.pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_periods_figures_are_read_back_exactly() {
        let (folder, calendar) =
            (tempfile::tempdir().unwrap(), Calendar { period: Duration::from_secs(4) });
        let period = Period {
            seconds: 4.0,
            joules: Some(100.0 / 3.0),
            instructions: Some(1e9 / 7.0),
            cpu_seconds: 4.0 / 9.0,
            waiting: None,
        };
        let mut table = Writer::create(folder.path()).unwrap();
        for start in [1000, 1001].map(|number| calendar.period * number) {
            table.add(start, calendar.at(start).is_governed(), period).unwrap();
        }
        assert_eq!(read(folder.path(), calendar).unwrap(), Pairs::from([(500, [period; 2])]));
    }
}
