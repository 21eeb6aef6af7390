//! The lines of the lab's truth files, which `README.md` lists.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

/// The classes that a case starts on purpose. All else is `other`.
const WORKLOADS: [&str; 4] = ["cpu", "mem", "mix", "dep"];

#[derive(Debug)]
pub struct Truth(BTreeMap<String, f64>);

/// A pair of ceilings, in kHz. A machine need have no uncore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ceilings {
    pub core: u32,
    pub uncore: Option<u32>,
}

/// One CPU of a class, once the chip has settled under some ceilings.
#[derive(Clone, Copy, Debug)]
pub struct Steady {
    pub instructions_per_ms: f64,
    pub cpu_mw: f64,
    /// The idle package's, which all the CPUs share.
    pub static_mw: f64,
}

impl FromStr for Truth {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let pair = |line: &str| {
            let (key, value) = line.split_once(' ')?;
            Some((key.to_owned(), value.parse::<u64>().ok()? as f64))
        };
        let pair = |line| pair(line).with_context(|| format!("{line:?} is not KEY INTEGER"));
        text.lines().map(pair).collect::<Result<_>>().map(Self)
    }
}

impl Truth {
    pub fn get(&self, key: &str) -> Result<f64> {
        self.0.get(key).copied().with_context(|| format!("the truth has no {key}"))
    }

    pub fn of_class(&self, class: &str, key: &str) -> Result<f64> {
        self.get(&format!("class.{class}.{key}"))
    }

    pub fn sum(&self, classes: &[String], key: &str) -> Result<f64> {
        classes.iter().map(|class| self.of_class(class, key)).sum()
    }

    /// The workloads that ran.
    pub fn classes(&self) -> Result<Vec<String>> {
        let mut ran = Vec::new();
        for class in WORKLOADS {
            ran.extend((self.of_class(class, "run_ns")? > 0.0).then(|| class.to_owned()));
        }
        Ok(ran)
    }

    /// The CPUs that a class kept busy, as the steady states seat it.
    pub fn seats(&self, class: &str) -> Result<f64> {
        Ok((self.of_class(class, "run_ns")? / self.get("elapsed_ns")?).round())
    }

    /// Rising, so that the last has both ceilings lifted.
    pub fn steady(&self, class: &str) -> Result<BTreeMap<Ceilings, Steady>> {
        let prefix = format!("class.{class}.steady_per_ms.");
        let mut states = BTreeMap::new();
        for (key, &instructions_per_ms) in &self.0 {
            let Some(khz) = key.strip_prefix(&prefix) else { continue };
            let (core, uncore) = khz.split_once('.').map_or((khz, None), |(a, b)| (a, Some(b)));
            let static_mw = match uncore {
                Some(uncore) => self.get(&format!("static_mw.{uncore}"))?,
                None => self.get("static_mw")?,
            };
            let cpu_mw = self.of_class(class, &format!("steady_mw.{khz}"))?;
            states.insert(
                Ceilings { core: core.parse()?, uncore: uncore.map(str::parse).transpose()? },
                Steady { instructions_per_ms, cpu_mw, static_mw },
            );
        }
        Ok(states)
    }

    /// Leaves what has happened since an earlier copy. Speeds, powers and extremes are not sums.
    pub fn take_away(&mut self, earlier: &Self) {
        let is_sum = |key: &str| !["_mw", "steady", "khz"].iter().any(|part| key.contains(part));
        for (key, value) in self.0.iter_mut().filter(|(key, _)| is_sum(key)) {
            *value -= earlier.0.get(key).unwrap_or(&0.0);
        }
    }
}
