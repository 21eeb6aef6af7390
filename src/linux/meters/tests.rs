use std::fs;

use proptest::prelude::*;

use super::rapl::Wrapping;
use super::*;

struct Tree(tempfile::TempDir);

impl Tree {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    fn put(&self, folder: &str, files: &[(&str, &str)]) {
        let folder = self.root().join(folder);
        fs::create_dir_all(&folder).unwrap();
        for (name, text) in files {
            fs::write(folder.join(name), format!("{text}\n")).unwrap();
        }
    }

    fn zone(&self, id: &str, name: &str, uj: u64) {
        let range = ("max_energy_range_uj", "262143328850");
        let files = [("name", name), ("energy_uj", &uj.to_string()), range];
        self.put(&format!("sys/class/powercap/{id}"), &files);
    }

    /// Two CPUs in each of two packages.
    fn processor(&self, cpuinfo: &str) {
        self.put("proc", &[("cpuinfo", cpuinfo)]);
        self.put("sys/devices/system/cpu", &[("online", "0-3")]);
        for (cpu, package) in ["0", "0", "1", "1"].into_iter().enumerate() {
            let folder = format!("sys/devices/system/cpu/cpu{cpu}/topology");
            self.put(&folder, &[("physical_package_id", package)]);
        }
    }
}

fn names(meter: &EnergyMeter) -> Vec<&str> {
    meter.channels().iter().map(|channel| channel.name.as_str()).collect()
}

#[test]
fn a_wrap_counts_as_the_energy_used() {
    let tree = Tree::new();
    tree.zone("intel-rapl:0", "package-0", 262_143_000_000);
    let mut meter = EnergyMeter::open(tree.root()).unwrap();
    tree.zone("intel-rapl:0", "package-0", 671_150);
    assert_eq!(meter.take().total().unwrap(), Joules(1.0));
}

#[test]
fn the_total_is_packages_and_dram_whatever_their_order() {
    let tree = Tree::new();
    let zones = [
        ("intel-rapl:0", "psys", 64),
        ("intel-rapl:1", "package-1", 1),
        ("intel-rapl:1:0", "dram", 2),
        ("intel-rapl:2", "package-0", 4),
        ("intel-rapl:2:0", "core", 16),
        ("intel-rapl-mmio:0", "package-0", 32),
    ];
    zones.iter().for_each(|&(id, name, _)| tree.zone(id, name, 0));
    let mut meter = EnergyMeter::open(tree.root()).unwrap();
    zones.iter().for_each(|&(id, name, joules)| tree.zone(id, name, joules * 1_000_000));
    let wanted = ["package-0", "package-0/core", "package-1", "package-1/dram", "psys"];
    assert_eq!(names(&meter), wanted);
    assert_eq!(meter.take().total().unwrap(), Joules(7.0));
}

#[test]
fn the_one_core_that_amd_reports_is_not_shown_as_all() {
    let tree = Tree::new();
    tree.processor("vendor_id\t: AuthenticAMD");
    tree.zone("intel-rapl:0", "package-0", 0);
    tree.zone("intel-rapl:0:0", "core", 0);
    assert_eq!(names(&EnergyMeter::open(tree.root()).unwrap()), ["package-0"]);
}

#[test]
fn a_missing_or_garbled_counter_is_an_error() {
    let tree = Tree::new();
    assert!(EnergyMeter::open(tree.root()).unwrap_err().to_string().contains("modprobe"));
    tree.zone("intel-rapl:0", "package-0", 5);
    let mut meter = EnergyMeter::open(tree.root()).unwrap();
    tree.put("sys/class/powercap/intel-rapl:0", &[("energy_uj", "")]);
    assert_eq!(meter.take().total(), None);
    assert!(meter.take_notes()[0].contains("intel-rapl:0/energy_uj"));
}

#[test]
fn a_jump_or_a_step_back_is_unknown_and_the_next_span_is_right() {
    for joules in [101_000, 990] {
        let tree = Tree::new();
        tree.zone("intel-rapl:0", "package-0", 1_000_000_000);
        let mut meter = EnergyMeter::open(tree.root()).unwrap();
        tree.zone("intel-rapl:0", "package-0", joules * 1_000_000);
        assert_eq!(meter.take().total(), None);
        tree.zone("intel-rapl:0", "package-0", (joules + 3) * 1_000_000);
        assert_eq!(meter.take().total(), Some(Joules(3.0)));
    }
}

#[test]
fn a_part_that_is_unreadable_or_idle_leaves_the_rest_standing() {
    let tree = Tree::new();
    let ids = ["intel-rapl:0", "intel-rapl:0:0", "intel-rapl:0:1", "intel-rapl:1"];
    for (id, name) in ids.into_iter().zip(["package-0", "core", "dram", "package-1"]) {
        tree.zone(id, name, 0);
    }
    fs::remove_file(tree.root().join("sys/class/powercap/intel-rapl:0:0/energy_uj")).unwrap();
    let mut meter = EnergyMeter::open(tree.root()).unwrap();
    assert!(meter.take_notes()[0].contains("intel-rapl:0:0/energy_uj"));
    tree.zone(ids[0], "package-0", 2_000_000);
    tree.put("sys/class/powercap/intel-rapl:0:1", &[("energy_uj", "")]);
    let used = meter.take();
    assert_eq!((used.total(), used.parts), (Some(Joules(2.0)), 1));
    assert!(meter.take_notes()[0].contains("package-0/dram"));
}

#[test]
fn only_intel_has_a_counter_for_each_die() {
    for (vendor, counters) in [("AuthenticAMD", 2), ("HygonGenuine", 2), ("GenuineIntel", 4)] {
        let tree = Tree::new();
        tree.processor(&format!("vendor_id : {vendor}"));
        let set = |uj| {
            for cpu in 0..4 {
                let (package, die) = (cpu / 2, cpu % 2);
                let topology = format!("sys/devices/system/cpu/cpu{cpu}/topology");
                tree.put(&topology, &[("die_id", &die.to_string())]);
                tree.zone(
                    &format!("intel-rapl:{cpu}"),
                    &format!("package-{package}-die-{die}"),
                    uj,
                );
            }
        };
        set(0);
        let mut meter = EnergyMeter::open(tree.root()).unwrap();
        set(1_000_000);
        assert_eq!(meter.take().total(), Some(Joules(counters as f64)), "{vendor}");
        // The perf and MSR back ends open one counter for each of these.
        let packages = rapl::packages(tree.root(), &"0-3".parse().unwrap()).unwrap();
        assert_eq!(Vec::from_iter(packages.iter().map(|(name, _)| name)), names(&meter));
    }
}

proptest! {
    #![proptest_config(seeker_testkit::seeded(256))]
    #[test]
    fn any_steps_shorter_than_the_range_add_up(
        first in 0..1000u64,
        steps in proptest::collection::vec(0..1000u64, 0..50),
    ) {
        let (mut counter, mut sum) = (Wrapping { range: Some(1000), last: first }, 0);
        for step in steps {
            sum += step;
            prop_assert_eq!(counter.step((first + sum) % 1000), Some(step));
        }
    }
}
