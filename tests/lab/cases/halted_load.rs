//! `synth_bench load` for the lab, where only counted instructions get slower with the clock.
//!
//! The threads, phases, barrier and timing are the product's. The two loops are replaced by work of
//! the classes `cpu` and `mem`. The truth about the Nth governed run is kept as `/out/truth.N`.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;

use seeker_control::Client;
use seeker_synth_bench::load::{Kernels, serve, spin};

const ENDLESS: i64 = 1 << 62;

// As in `module/work.h`: the moment at which the work ends, and its instructions.
nix::ioctl_readwrite!(lab_work, b'L', 0, [i64; 2]);

struct Halted {
    work: File,
    class: File,
}

impl Halted {
    fn name(&self, class: &str) {
        (&self.class).write_all(class.as_bytes()).unwrap();
    }

    fn work(&self, class: &str, instructions: u64) {
        if instructions > 0 {
            self.name(class);
            // SAFETY: the module reads and writes just these two numbers.
            unsafe { lab_work(self.work.as_raw_fd(), &mut [ENDLESS, instructions as i64]) }
                .unwrap();
        }
    }
}

impl Kernels for Halted {
    fn compute(&self, pieces: u64) {
        self.work("cpu", pieces * 25_000_000);
    }

    fn load(&self, pieces: u64) {
        self.work("mem", pieces * 3_000_000);
    }

    fn wait(&self, arrivals: &AtomicU64, wanted: u64) {
        self.name("waiting");
        spin(arrivals, wanted);
    }
}

fn main() -> anyhow::Result<()> {
    let (work, class) = (File::open("/proc/lab_work")?, File::create("/proc/lab_class")?);
    let (mut orders, daemon) =
        (std::io::stdin().lines(), Client::new(&seeker_control::runtime_dir()));
    let (mut runs, mut is_governed) = (0, false);
    let next = || {
        if is_governed {
            runs += 1;
            fs::write(format!("/out/truth.{runs}"), fs::read("/proc/lab_truth").unwrap()).unwrap();
        }
        let order = orders.next();
        is_governed = daemon.status().is_ok_and(|status| !status.paused);
        fs::write("/proc/lab_truth", "0").unwrap();
        order
    };
    serve(&Halted { work, class }, std::iter::from_fn(next))
}
