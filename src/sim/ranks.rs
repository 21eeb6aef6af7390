//! How the copies of a job with a barrier work together.

use crate::Work;

/// `docs/simulator.md` describes each field under its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranks {
    /// Each copy's work as a share of what its phases say, in turn. Empty if all are alike.
    pub loads: Vec<f64>,
    /// The passes after which each copy takes the next one's load.
    pub shift_passes: Option<u64>,
    /// A copy waits only for the two beside it, in a ring.
    pub neighbours: bool,
    pub spin_ipc: f64,
    /// The cycles of real work that the runtime does in each pass, which samples take for waiting.
    pub runtime_cycles: f64,
    /// False for a program whose runtime seeker cannot recognise.
    pub known_runtime: bool,
}

impl Default for Ranks {
    fn default() -> Self {
        Self {
            loads: Vec::new(),
            shift_passes: None,
            neighbours: false,
            spin_ipc: 1.0,
            runtime_cycles: 0.0,
            known_runtime: true,
        }
    }
}

impl Ranks {
    /// The runtime's code, whether it polls or works.
    pub(crate) fn spin(&self) -> Work {
        Work { cycles: 1.0 / self.spin_ipc, stall_ns: 0.0 }
    }

    pub(crate) fn load(&self, rank: usize, pass: u64) -> f64 {
        let shifts = self.shift_passes.map_or(0, |passes| pass / passes);
        let at = (rank as u64 + shifts).checked_rem(self.loads.len() as u64);
        at.map_or(1.0, |at| self.loads[at as usize])
    }
}
