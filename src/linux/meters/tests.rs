use std::fs;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use proptest::prelude::*;

use super::rapl::Unwrapped;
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
            self.put(&format!("dev/cpu/{cpu}"), &[("msr", "")]);
        }
    }

    fn register(&self, cpu: u32, address: u64, value: u64) {
        let path = self.root().join(format!("dev/cpu/{cpu}/msr"));
        let file = fs::File::options().write(true).open(path).unwrap();
        file.write_all_at(&value.to_le_bytes(), address).unwrap();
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
    assert_eq!(meter.total().unwrap(), Joules(1.0));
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
    assert_eq!(meter.total().unwrap(), Joules(7.0));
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
    assert!(meter.total().unwrap_err().to_string().contains("intel-rapl:0/energy_uj"));
}

#[test]
fn registers_wrap_and_a_xeon_has_its_own_dram_unit() {
    let tree = Tree::new();
    tree.processor("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 85\nmodel name : Xeon");
    for cpu in [0, 2] {
        tree.register(cpu, 0x606, 0xa0e03);
        tree.register(cpu, 0x611, 0xffff_ffff);
    }
    tree.register(0, 0x619, 1);
    let mut meter = EnergyMeter::open_msr(tree.root()).unwrap();
    assert_eq!(names(&meter), ["package-0", "package-0/dram", "package-1"]);
    tree.register(2, 0x611, (1 << 14) - 1);
    tree.register(0, 0x619, 1 + (2 << 16));
    assert_eq!(meter.total().unwrap(), Joules(3.0));
    assert_eq!(meter.longest_wait(), Some(Duration::from_secs_f64(65536.0 / 2000.0)));
}

#[test]
fn hwmon_sensors_are_chosen_by_name() {
    let tree = Tree::new();
    let chip = [("name", "soc"), ("energy1_input", "10"), ("energy1_label", "socket")];
    tree.put("sys/class/hwmon/hwmon0", &chip);
    tree.put("sys/class/hwmon/hwmon0", &[("temp1_input", "4"), ("power1_cap", "4")]);
    tree.put("sys/class/hwmon/hwmon1/device", &[("name", "power_meter"), ("power1_average", "9")]);
    let all = EnergyMeter::open_hwmon(tree.root(), &[]).unwrap();
    assert_eq!(names(&all), ["power_meter/power1", "soc/socket"]);

    let mut one = EnergyMeter::open_hwmon(tree.root(), &["soc".into()]).unwrap();
    tree.put("sys/class/hwmon/hwmon0", &[("energy1_input", "2000010")]);
    assert_eq!(one.total().unwrap(), Joules(2.0));
    let error = EnergyMeter::open_hwmon(tree.root(), &["gpu".into()]).unwrap_err();
    assert!(error.to_string().contains("soc/socket"), "{error}");
}

#[test]
fn a_battery_is_read_only_while_it_discharges() {
    let tree = Tree::new();
    let folder = "sys/class/power_supply/BAT0";
    tree.put(folder, &[("type", "Battery"), ("status", "Discharging")]);
    tree.put(folder, &[("current_now", "-2000000"), ("voltage_now", "12000000")]);
    let before = Instant::now();
    let mut meter = EnergyMeter::open_battery(tree.root(), &[]).unwrap();
    let opened = Instant::now();
    std::thread::sleep(Duration::from_millis(20));
    let (least, total) = (opened.elapsed(), meter.total().unwrap());
    assert!(Watts(24.0) * least <= total && total <= Watts(24.0) * before.elapsed());

    tree.put(folder, &[("status", "Charging")]);
    assert!(meter.total().unwrap_err().to_string().contains("unplug"));
}

proptest! {
    #![proptest_config(seeker_testkit::seeded(256))]
    #[test]
    fn any_steps_shorter_than_the_range_add_up(
        first in 0..1000u64,
        steps in proptest::collection::vec(0..1000u64, 0..50),
    ) {
        let (mut counter, mut sum) = (Unwrapped::new(first, 1000), 0);
        for step in steps {
            sum += step;
            prop_assert_eq!(counter.advance((first + sum) % 1000), sum);
        }
    }
}
