//! The CPUs that share a core with seeker's own running, and so are slowed by it.

use std::path::Path;

use foldhash::HashMap;
use seeker_core::{CpuId, CpuSet, Reading};

use crate::sysfs::{self, CPU_DIR};

/// Each CPU's siblings, read when seeker first runs there.
#[derive(Default)]
pub(super) struct Siblings(HashMap<CpuId, CpuSet>);

impl Siblings {
    pub fn add_contention(&mut self, reading: &mut Reading) {
        for load in reading.cpus.iter().filter(|load| !load.own.is_zero()) {
            let core = self.0.entry(load.cpu).or_insert_with(|| {
                let list = format!("cpu{}/topology/thread_siblings_list", load.cpu);
                sysfs::read(Path::new("/").join(CPU_DIR).join(list)).unwrap_or_default()
            });
            let others = core.iter().filter(|&cpu| cpu != load.cpu);
            reading.contended.extend(others.map(|cpu| (cpu, load.own)));
        }
    }
}
