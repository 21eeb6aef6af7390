//! What can be monitored, under PQoS's names.

use super::resctrl::Feature;
use crate::kernel::Counted;
use crate::output::Column;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Event {
    /// Bytes of last-level cache held now
    L3Occup,
    /// Bytes of local memory traffic in the interval
    LmemBw,
    /// Bytes of all memory traffic
    TmemBw,
    /// All traffic less the local
    RmemBw,
    /// Instructions per cycle
    PerfIpc,
    /// Last-level cache misses
    PerfLlcMiss,
    /// Last-level cache references
    PerfLlcRef,
}

impl Event {
    pub fn name(self) -> &'static str {
        match self {
            Self::L3Occup => "l3_occup",
            Self::LmemBw => "lmem_bw",
            Self::TmemBw => "tmem_bw",
            Self::RmemBw => "rmem_bw",
            Self::PerfIpc => "perf_ipc",
            Self::PerfLlcMiss => "perf_llc_miss",
            Self::PerfLlcRef => "perf_llc_ref",
        }
    }

    pub fn column(self) -> Column {
        match self.counted() {
            Some(_) => Column::number(self.name(), 0, 2),
            None => Column::bytes(self.name()),
        }
    }

    /// What it needs of perf.
    pub fn counted(self) -> Option<Counted> {
        match self {
            Self::PerfIpc => Some(Counted::InstructionsAndCycles),
            Self::PerfLlcMiss => Some(Counted::CacheMisses),
            Self::PerfLlcRef => Some(Counted::CacheReferences),
            _ => None,
        }
    }

    /// What it needs of resctrl.
    pub fn features(self) -> &'static [Feature] {
        match self {
            Self::L3Occup => &[Feature::Occupancy],
            Self::LmemBw => &[Feature::Local],
            Self::TmemBw => &[Feature::Total],
            Self::RmemBw => &[Feature::Local, Feature::Total],
            _ => &[],
        }
    }
}
