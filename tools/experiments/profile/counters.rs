//! The instructions and cycles of this thread and of all that it starts.

use perf_event::events::Hardware;
use perf_event::{Builder, Counter, ReadFormat};

pub struct Counters([Option<Counter>; 2]);

impl Counters {
    pub fn start() -> Self {
        Self([Hardware::INSTRUCTIONS, Hardware::CPU_CYCLES].map(|event| {
            let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
            Builder::new(event)
                .include_kernel()
                .inherit(true)
                .enabled(true)
                .read_format(times)
                .build()
                .ok()
        }))
    }

    /// A count is unknown if it missed some of the run, as it does on a second kind of core.
    pub fn finish(self) -> [Option<u64>; 2] {
        self.0.map(|counter| {
            let data = counter?.read_full().ok()?;
            (data.time_running()? >= data.time_enabled()?.mul_f64(0.99)).then(|| data.count())
        })
    }
}
