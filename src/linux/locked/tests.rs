use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Child, Command, Stdio};

use seeker_core::{CpuSet, DomainId, Khz, Knob, Moment, Tid};

use super::*;
use crate::affinity::{Masks, Placer};
use crate::cpufreq::fake::Fake;
use crate::cpufreq::{Clocks, Scope};
use crate::procfs::Stat;

fn acquire(fake: &Fake) -> LockedJournal {
    LockedJournal::acquire(&fake.root().join("run"), "a test").unwrap()
}

/// Takes every policy and slows it to 1100 MHz.
fn slow(fake: &Fake, knob: Knob) -> LockedJournal {
    let (mut locked, mut clocks) = (acquire(fake), Clocks::new());
    let scope = Scope { cpus: None, knob };
    let topology =
        clocks.arrange(&fake.survey(), &scope, &mut locked.journal, Moment::default()).unwrap();
    let speeds: Vec<_> =
        (0..topology.domains().len()).map(|id| (DomainId(id), Khz(1_100_000))).collect();
    clocks.set(&speeds, &mut locked.journal).unwrap();
    locked
}

fn kill(mut locked: LockedJournal) {
    locked.restore_on_drop(false);
}

#[test]
fn the_lock_ends_though_a_child_still_has_its_file() {
    let fake = Fake::new(1);
    let locked = acquire(&fake);
    let _inherited = locked.lock.try_clone().unwrap();
    drop(locked);
    assert!(LockedJournal::acquire(&fake.root().join("run"), "the next").is_ok());
}

#[test]
fn a_panic_gives_the_governor_back() {
    let fake = Fake::new(1);
    let panicked = std::panic::catch_unwind(|| {
        let _locked = slow(&fake, Knob::Userspace);
        assert_eq!(fake.get(0, "scaling_governor"), "userspace");
        std::panic::resume_unwind(Box::new(7));
    });
    assert!(panicked.unwrap_err().is::<i32>());
    assert_eq!(fake.get(0, "scaling_governor"), "ondemand");
}

#[test]
fn a_cap_left_by_a_killed_run_is_never_taken_for_the_original() {
    let fake = Fake::new(1);
    fake.set(0, "scaling_max_freq", 1_700_000);
    kill(slow(&fake, Knob::Ceiling));
    kill(slow(&fake, Knob::Ceiling));
    assert_eq!(fake.get(0, "scaling_max_freq"), "1100000");
    assert_eq!(acquire(&fake).restore().restored, 1);
    assert_eq!(fake.get(0, "scaling_max_freq"), "1700000");
    assert_eq!(acquire(&fake).restore().restored, 0);
}

#[test]
fn a_setting_changed_since_is_left_alone() {
    for (knob, file, theirs) in [
        (Knob::Userspace, "scaling_governor", "performance"),
        (Knob::Ceiling, "scaling_max_freq", "1700000"),
    ] {
        let fake = Fake::new(1);
        kill(slow(&fake, knob));
        fake.set(0, file, theirs);
        assert_eq!(acquire(&fake).restore().superseded.len(), 1, "{file}");
        assert_eq!(fake.get(0, file), theirs);
    }
}

#[test]
fn one_failure_stops_no_other_restore_and_is_tried_again() {
    let fake = Fake::new(4);
    kill(slow(&fake, Knob::Userspace));
    let file = fake.policy(1).join("scaling_governor");
    fs::remove_file(&file).and_then(|()| fs::create_dir(&file)).unwrap();
    let first = acquire(&fake).restore();
    assert_eq!((first.restored, first.failed.len()), (3, 1));
    assert!(first.failed[0].contains("policy1/scaling_governor"), "{first:?}");
    fs::remove_dir(&file).unwrap();
    fake.set(1, "scaling_governor", "userspace");
    assert_eq!(acquire(&fake).restore().restored, 1);
    assert_eq!(fake.get(1, "scaling_governor"), "ondemand");
}

#[test]
fn a_governors_tunables_come_back_with_it() {
    let fake = Fake::new(1);
    fs::create_dir(fake.policy(0).join("ondemand")).unwrap();
    fake.set(0, "ondemand/up_threshold", 60);
    let locked = slow(&fake, Knob::Userspace);
    fake.set(0, "ondemand/up_threshold", 95);
    drop(locked);
    assert_eq!(fake.get(0, "ondemand/up_threshold"), "60");
}

#[test]
fn a_second_holder_is_refused_and_told_of_the_first() {
    let fake = Fake::new(1);
    let _first = acquire(&fake);
    let refusal =
        LockedJournal::acquire(&fake.root().join("run"), "second").unwrap_err().to_string();
    assert!(refusal.contains(&format!("a test (process {})", std::process::id())), "{refusal}");
}

#[test]
fn a_runtime_folder_that_others_could_tamper_with_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name| dir.path().join(name);
    ["open", "planted"].into_iter().for_each(|name| drop(RuntimeDir::create(&path(name)).unwrap()));
    fs::set_permissions(path("open"), fs::Permissions::from_mode(0o777)).unwrap();
    symlink(path("planted"), path("link")).unwrap();
    fs::write(path("victim"), "precious").unwrap();
    symlink(path("victim"), path("planted/lock")).unwrap();
    for name in ["open", "link", "link/", "planted"] {
        assert!(LockedJournal::acquire(&path(name), "a test").is_err(), "{name}");
    }
    assert_eq!(fs::read_to_string(path("victim")).unwrap(), "precious");
}

/// A child that lives until it is waited for, narrowed to one of its CPUs.
fn narrowed_child(locked: &mut LockedJournal) -> Option<(Child, Tid, CpuSet)> {
    let all = Masks::get(Tid(0)).unwrap();
    if all.len() < 2 {
        seeker_testkit::skip("one CPU cannot be narrowed");
        return None;
    }
    let child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let (tid, one) = (Tid(child.id()), all.iter().take(1).collect());
    Placer::new()
        .narrow(tid, tid, Stat::of_thread(tid).unwrap().born, &one, &mut locked.journal)
        .unwrap();
    assert_eq!(Masks::get(tid).unwrap(), one);
    Some((child, tid, all))
}

#[test]
fn an_owner_may_choose_a_mask_that_seeker_gave_earlier() {
    let fake = Fake::new(1);
    let mut locked = acquire(&fake);
    let Some((mut child, tid, all)) = narrowed_child(&mut locked) else { return };
    let (earlier, born) = (Masks::get(tid).unwrap(), Stat::of_thread(tid).unwrap().born);
    Placer::new()
        .narrow(tid, tid, born, &all.iter().skip(1).collect(), &mut locked.journal)
        .unwrap();
    Masks::set(tid, &earlier).unwrap();
    drop(locked);
    assert_eq!(Masks::get(tid).unwrap(), earlier);
    child.wait().unwrap();
}

#[test]
fn a_mask_comes_back_unless_the_id_is_reused_or_the_owner_has_changed_it() {
    for case in ["untouched", "reused", "changed"] {
        let fake = Fake::new(1);
        let mut locked = acquire(&fake);
        let Some((mut child, tid, all)) = narrowed_child(&mut locked) else { return };
        if case == "reused" {
            let Some(Entry::Mask(mut earlier)) = locked.journal.entries().next().cloned() else {
                panic!("no entry")
            };
            // The id's first holder was narrowed and ended before this thread was born elsewhere.
            (earlier.born.0, earlier.pid, earlier.session) = (0, Tid(0), Tid(0));
            earlier.since.0 = u64::MAX;
            locked.journal.record(Entry::Mask(earlier));
        } else if case == "changed" {
            Masks::set(tid, &all.iter().skip(1).collect()).unwrap();
        }
        let want = if case == "untouched" { all } else { Masks::get(tid).unwrap() };
        drop(locked);
        assert_eq!(Masks::get(tid).unwrap(), want, "{case}");
        child.wait().unwrap();
    }
}
