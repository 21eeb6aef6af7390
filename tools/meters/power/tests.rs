use std::fs;
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;
use std::time::{Duration, Instant};

use seeker_core::{Joules, Watts};
use seeker_linux::meters::EnergyMeter;

use super::{msr, sensors};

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
fn registers_wrap_and_a_xeon_has_its_own_dram_unit() {
    let tree = Tree::new();
    tree.processor("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 85\nmodel name : Xeon");
    for cpu in [0, 2] {
        tree.register(cpu, 0x606, 0xa0e03);
        tree.register(cpu, 0x611, 0xffff_ffff);
    }
    tree.register(0, 0x619, 1);
    let mut meter = msr::open(tree.root()).unwrap();
    assert_eq!(names(&meter), ["package-0", "package-0/dram", "package-1"]);
    tree.register(2, 0x611, (1 << 14) - 1);
    tree.register(0, 0x619, 1 + (2 << 16));
    assert_eq!(meter.take().total().unwrap(), Joules(3.0));
    assert_eq!(meter.longest_wait(), Some(Duration::from_secs(5)));
}

#[test]
fn hwmon_sensors_are_chosen_by_name() {
    let tree = Tree::new();
    let chip = [("name", "soc"), ("energy1_input", "10"), ("energy1_label", "socket")];
    tree.put("sys/class/hwmon/hwmon0", &chip);
    tree.put("sys/class/hwmon/hwmon0", &[("temp1_input", "4"), ("power1_cap", "4")]);
    tree.put("sys/class/hwmon/hwmon1/device", &[("name", "power_meter"), ("power1_average", "9")]);
    let all = sensors::hwmon(tree.root(), &[]).unwrap();
    assert_eq!(names(&all), ["power_meter/power1", "soc/socket"]);

    let mut one = sensors::hwmon(tree.root(), &["soc".into()]).unwrap();
    tree.put("sys/class/hwmon/hwmon0", &[("energy1_input", "2000010")]);
    assert_eq!(one.take().total().unwrap(), Joules(2.0));
    let error = sensors::hwmon(tree.root(), &["gpu".into()]).unwrap_err();
    assert!(error.to_string().contains("soc/socket"), "{error}");
}

#[test]
fn a_battery_is_read_only_while_it_discharges() {
    let tree = Tree::new();
    let folder = "sys/class/power_supply/BAT0";
    tree.put(folder, &[("type", "Battery"), ("status", "Discharging")]);
    tree.put(folder, &[("current_now", "-2000000"), ("voltage_now", "12000000")]);
    let before = Instant::now();
    let mut meter = sensors::batteries(tree.root(), &[]).unwrap();
    let opened = Instant::now();
    std::thread::sleep(Duration::from_millis(20));
    let (least, total) = (opened.elapsed(), meter.take().total().unwrap());
    assert!(Watts(24.0) * least <= total && total <= Watts(24.0) * before.elapsed());

    tree.put(folder, &[("status", "Charging")]);
    assert!(meter.take().total().is_none());
    assert!(meter.take_notes()[0].contains("unplug"));
}

#[test]
fn a_package_without_its_device_leaves_the_other() {
    let tree = Tree::new();
    tree.processor("vendor_id : GenuineIntel");
    tree.register(0, 0x611, 1);
    tree.register(0, 0x64d, 0);
    fs::remove_file(tree.root().join("dev/cpu/2/msr")).unwrap();
    let mut meter = msr::open(tree.root()).unwrap();
    assert_eq!(names(&meter), ["package-0"]);
    assert!(meter.take_notes()[0].contains("dev/cpu/2/msr"));
}

#[test]
fn the_power_that_acpi_calls_unknown_is_no_reading() {
    let tree = Tree::new();
    let set = |chip: &str, microwatts| {
        let files = [("name", chip), ("power1_average", microwatts)];
        tree.put(&format!("sys/class/hwmon/hwmon-{chip}"), &files);
    };
    set("a", "4294967295000");
    let error = sensors::hwmon(tree.root(), &[]).unwrap_err();
    assert!(error.to_string().contains("4294967 W"), "{error}");

    set("b", "200000000");
    let mut meter = sensors::hwmon(tree.root(), &[]).unwrap();
    assert_eq!((names(&meter).len(), meter.take().total().is_some()), (1, true));
    let mut known_after = |microwatts| {
        set("b", microwatts);
        meter.take().total().is_some()
    };
    let known = ["4294967295000", "200000000", "200000000"].map(&mut known_after);
    assert_eq!(known, [false, false, true]);
}

#[test]
fn a_sensor_that_is_shown_twice_is_counted_once() {
    let tree = Tree::new();
    let folder = "sys/class/hwmon/hwmon0";
    let set = |microjoules| {
        tree.put(folder, &[("energy1_input", microjoules), ("energy2_input", microjoules)]);
    };
    tree.put(folder, &[("name", "soc"), ("power1_input", "900000000")]);
    tree.put(folder, &[("energy2_label", "Ecore000")]);
    set("1000000");
    symlink("hwmon0", tree.root().join("sys/class/hwmon/hwmon1")).unwrap();
    let mut meter = sensors::hwmon(tree.root(), &["soc".into(), "soc".into()]).unwrap();
    set("3000000");
    assert_eq!(meter.take().total(), Some(Joules(2.0)));
    // hwmon states no range, so a fall is no wrap.
    set("2900000");
    assert_eq!(meter.take().total(), None);
}
