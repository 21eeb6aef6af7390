//! [`Uncores`] on trees of plain files.

use std::fs;

use tempfile::TempDir;

use super::*;
use crate::locked::LockedJournal;
use crate::sysfs::{self, CPU_DIR};

struct Rig {
    locked: LockedJournal,
    uncores: Uncores,
    now: Moment,
    root: TempDir,
}

impl Rig {
    /// Two packages of two CPUs. Each folder has its own files beside a range of 800 to 2400 MHz.
    fn new(folders: &[(&str, &[(&str, &str)])]) -> Self {
        let root = TempDir::new().unwrap();
        let locked = LockedJournal::acquire(&root.path().join("run"), "a test").unwrap();
        let rig = Self { locked, uncores: Uncores::default(), now: Moment::default(), root };
        rig.put("online", "0-3");
        for cpu in 0..4 {
            rig.put(&format!("cpu{cpu}/topology/physical_package_id"), &(cpu / 2).to_string());
        }
        for (folder, own) in folders {
            let range = [("min_freq_khz", "800000"), ("max_freq_khz", "2400000")];
            for (file, value) in range.iter().chain(*own) {
                rig.put(&format!("intel_uncore_frequency/{folder}/{file}"), value);
            }
        }
        rig
    }

    fn put(&self, file: &str, value: &str) {
        let path = self.root.path().join(CPU_DIR).join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{value}\n")).unwrap();
    }

    fn mhz(&self, folder: &str) -> u32 {
        let folder = self.root.path().join(CPU_DIR).join("intel_uncore_frequency").join(folder);
        sysfs::read::<u32>(folder.join("max_freq_khz")).unwrap() / 1000
    }

    fn arrange(&mut self, cpus: &str) -> Vec<u32> {
        let (cpus, journal) = (cpus.parse().unwrap(), &mut self.locked.journal);
        let taken = self.uncores.arrange(self.root.path(), &cpus, journal, self.now);
        taken.iter().map(|uncore| uncore.package).collect()
    }

    fn set(&mut self, mhz: u32) {
        self.uncores.set(0, Khz(mhz * 1000), &mut self.locked.journal, self.now);
    }

    fn problems(&self) -> String {
        self.uncores.problems().collect()
    }
}

const FIRST: &str = "package_00_die_00";

#[test]
fn only_the_dies_with_cores_are_slowed_and_all_are_restored() {
    let (first, io) = (("package_id", "0"), ("domain_id", "3"));
    let mut rig = Rig::new(&[
        (FIRST, &[]),
        ("uncore00", &[first, ("domain_id", "0")]),
        ("uncore01", &[first, ("domain_id", "1"), ("min_freq_khz", "1500000")]),
        ("uncore02", &[first, ("domain_id", "2"), ("agent_types", "io")]),
        ("uncore03", &[first, io]),
        ("uncore04", &[first, io, ("agent_types", "core cache memory")]),
    ]);
    assert_eq!(rig.arrange("0-3"), [0]);
    rig.set(1200);
    let folders = [FIRST, "uncore00", "uncore01", "uncore02", "uncore03", "uncore04"];
    assert_eq!(folders.map(|it| rig.mhz(it)), [2400, 1200, 1500, 2400, 2400, 1200]);
    assert_eq!(rig.locked.restore().restored, 3);
    assert_eq!(folders.map(|it| rig.mhz(it)), [2400; 6]);
}

#[test]
fn an_uncore_whose_ids_cannot_be_read_is_not_said_to_be_absent() {
    // Root can read any file, but no folder.
    let unreadable = ("uncore00", &[("domain_id/is a folder", "")][..]);
    assert_eq!(packages(Rig::new(&[(FIRST, &[]), unreadable]).root.path()).len(), 1);
    assert!(why_none(Rig::new(&[unreadable]).root.path()).contains("sudo"));
}

#[test]
fn an_uncore_that_cannot_be_governed_is_reported() {
    let mut absent = Rig::new(&[]);
    assert!(absent.arrange("0-3").is_empty() && absent.problems().contains("modprobe"));
    let mut rig = Rig::new(&[(FIRST, &[]), ("package_01_die_00", &[("min_freq_khz", "2400000")])]);
    assert!(
        rig.arrange("0-3") == [0] && rig.problems().contains("package 1 is pinned at 2400 MHz")
    );
    assert!(rig.arrange("1-3").is_empty() && rig.problems().contains("all of CPUs 0-1"));
}

#[test]
fn another_programs_ceiling_stands_and_a_value_that_it_saved_becomes_the_original() {
    let file = format!("intel_uncore_frequency/{FIRST}/max_freq_khz");
    for (theirs, writes_back) in [(2000, true), (2000, false), (1500, false)] {
        let mut rig = Rig::new(&[(FIRST, &[])]);
        rig.arrange("0-3");
        [1500, 1200].into_iter().for_each(|mhz| rig.set(mhz));
        rig.put(&file, &format!("{theirs}000"));
        rig.set(2400);
        rig.now = rig.now + BACK_OFF;
        assert!(rig.uncores.stale && rig.arrange("0-3").is_empty());
        assert!(rig.mhz(FIRST) == theirs && rig.problems().contains("another program wrote"));
        if writes_back {
            rig.put(&file, "1200000");
        }
        rig.uncores.check(&mut rig.locked.journal, rig.now);
        assert_eq!(
            (rig.uncores.stale, rig.arrange("0-3").len()),
            (writes_back, writes_back.into())
        );
        rig.locked.restore();
        assert_eq!(rig.mhz(FIRST), if writes_back { 2400 } else { theirs });
    }
}
