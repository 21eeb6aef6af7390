//! A sysfs tree of plain files, for tests.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use super::Survey;
use crate::sysfs::{self, CPU_DIR};

pub struct Fake(tempfile::TempDir);

impl Fake {
    /// A policy per CPU, under `ondemand`, from 1100 to 2200 MHz.
    pub fn new(cpus: u32) -> Self {
        let fake = Self(tempfile::tempdir().unwrap());
        for cpu in 0..cpus {
            fs::create_dir_all(fake.policy(cpu)).unwrap();
            fake.set(cpu, "affected_cpus", cpu);
            for (name, value) in [
                ("scaling_available_frequencies", "2200000 1700000 1100000"),
                ("scaling_governor", "ondemand"),
                ("scaling_setspeed", "<unsupported>"),
                ("cpuinfo_min_freq", "1100000"),
                ("cpuinfo_max_freq", "2200000"),
                ("scaling_min_freq", "1100000"),
                ("scaling_max_freq", "2200000"),
            ] {
                fake.set(cpu, name, value);
            }
        }
        fake.online(&format!("0-{}", cpus - 1));
        fake
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn online(&self, list: &str) {
        fs::write(self.root().join(CPU_DIR).join("online"), list).unwrap();
    }

    pub fn policy(&self, number: u32) -> PathBuf {
        self.root().join(CPU_DIR).join(format!("cpufreq/policy{number}"))
    }

    pub fn set(&self, policy: u32, name: &str, value: impl Display) {
        fs::write(self.policy(policy).join(name), format!("{value}\n")).unwrap();
    }

    pub fn get(&self, policy: u32, name: &str) -> String {
        sysfs::read(self.policy(policy).join(name)).unwrap()
    }

    pub fn survey(&self) -> Survey {
        Survey::read(self.root())
    }
}
