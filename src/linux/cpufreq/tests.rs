//! Other programs beside [`Clocks`], on a tree of plain files.

use seeker_core::{CpuId, DomainId, Khz, Knob, Moment, Topology};

use super::fake::Fake;
use super::watch::SETTLE;
use super::{Clocks, GOVERNOR, MAX_FREQ, MIN_FREQ, SETSPEED, Scope};
use crate::locked::LockedJournal;

const NO_LIMIT: &str = "2147483647";

struct Rig {
    locked: LockedJournal,
    clocks: Clocks,
    scope: Scope,
    now: Moment,
    fake: Fake,
}

impl Rig {
    /// Two policies, both slowed to 1100 MHz.
    fn new(knob: Knob) -> Self {
        let fake = Fake::new(2);
        let locked = LockedJournal::acquire(&fake.root().join("run"), "a test").unwrap();
        let scope = Scope { cpus: None, knob };
        let mut rig = Self { locked, clocks: Clocks::new(), scope, now: Moment::default(), fake };
        rig.slow_all();
        rig
    }

    fn arrange(&mut self) -> Topology {
        let journal = &mut self.locked.journal;
        let survey = self.clocks.survey(self.fake.root(), journal, self.now);
        self.clocks.arrange(&survey, &self.scope, journal, self.now).unwrap()
    }

    fn slow_all(&mut self) {
        let domains = self.arrange().domains().len();
        let speeds: Vec<_> = (0..domains).map(|id| (DomainId(id), Khz(1_100_000))).collect();
        self.clocks.set(&speeds, &mut self.locked.journal).unwrap();
    }

    /// Another program writes to policy 0, and seeker judges that.
    fn write(&mut self, writes: &[(&str, &str)]) {
        writes.iter().for_each(|(file, value)| self.fake.set(0, file, value));
        self.clocks.listen(&mut self.locked.journal, self.now);
        while self.clocks.longest_wait().is_some() {
            std::thread::sleep(SETTLE / 4);
            self.clocks.listen(&mut self.locked.journal, self.now);
        }
    }

    fn take_back(&mut self) {
        self.now = self.now + std::time::Duration::from_secs(400);
        self.clocks.check(&mut self.locked.journal, self.now);
        self.slow_all();
    }

    fn stop(&mut self) {
        self.clocks.let_go(&mut self.locked.journal, self.now);
        self.locked.restore();
    }

    fn settings(&self) -> [String; 2] {
        [GOVERNOR, MAX_FREQ].map(|file| self.fake.get(0, file))
    }
}

#[test]
fn a_value_of_seekers_that_is_saved_and_written_back_becomes_the_original() {
    for (knob, cap) in [(Knob::Ceiling, NO_LIMIT), (Knob::Userspace, "2200000")] {
        for case in ["at once", "soon", "after it is taken back", "after seeker has stopped"] {
            let mut rig = Rig::new(knob);
            let [governor, limit] = rig.settings();
            let theirs = [(GOVERNOR, "performance"), (MAX_FREQ, "1700000")];
            let saved = [(MAX_FREQ, limit.as_str()), (GOVERNOR, governor.as_str())];
            match case {
                "at once" => rig.write(&[theirs, saved].concat()),
                "after seeker has stopped" => {
                    rig.write(&theirs);
                    rig.stop();
                    assert_eq!(rig.settings(), ["performance", "1700000"]);
                    saved.iter().for_each(|(file, value)| rig.fake.set(0, file, value));
                }
                _ => {
                    rig.write(&theirs);
                    if case != "soon" {
                        rig.take_back();
                    }
                    rig.write(&saved);
                }
            }
            rig.stop();
            assert_eq!(rig.settings(), ["ondemand", cap], "{knob}, {case}");
            assert_eq!(rig.locked.journal.entries().count(), 0, "{knob}, {case}");
        }
    }
}

#[test]
fn a_cap_stands_even_at_seekers_own_value() {
    for (case, read_first, caps) in [
        ("once", true, &["1100000"][..]),
        ("kept up", true, &["1100000", "1100000"]),
        ("after another, with nothing saved", false, &["1700000", "1100000"]),
    ] {
        let mut rig = Rig::new(Knob::Ceiling);
        if read_first {
            rig.settings();
        }
        caps.iter().for_each(|cap| rig.write(&[(MAX_FREQ, cap)]));
        assert_eq!(rig.arrange().cpus().to_string(), "1", "{case}");
        rig.stop();
        assert_eq!(rig.fake.get(0, MAX_FREQ), "1100000", "{case}");
        assert_eq!(rig.fake.get(1, MAX_FREQ), NO_LIMIT, "{case}");
    }
}

#[test]
fn a_refused_write_does_not_pass_for_a_value_written_back() {
    for is_judged in [true, false] {
        let mut rig = Rig::new(Knob::Ceiling);
        let ([_, ours], dir) = (rig.settings(), rig.fake.policy(0));
        rig.write(&[(GOVERNOR, "performance"), (MAX_FREQ, &ours)]);
        // The policy is offline, so the job's write changes only the file's time.
        rig.fake.set(0, MAX_FREQ, &ours);
        assert!(rig.clocks.watch.is_disturbed(&dir));
        if is_judged {
            rig.clocks.watch.bursts.get_mut(&dir).unwrap().doubtful = Some(true);
            rig.write(&[]);
        } else {
            super::saved::excuse_refused_writes(&dir, &mut rig.locked.journal);
        }
        rig.locked.restore();
        assert_eq!(rig.fake.get(0, MAX_FREQ), ours, "{is_judged}");
    }
}

#[test]
fn a_write_that_is_not_yet_judged_is_not_overwritten() {
    let mut rig = Rig::new(Knob::Ceiling);
    rig.fake.set(0, MAX_FREQ, 1_700_000);
    let speeds = [0, 1].map(|id| (DomainId(id), Khz(2_200_000)));
    rig.clocks.set(&speeds, &mut rig.locked.journal).unwrap();
    assert_eq!([0, 1].map(|policy| rig.fake.get(policy, MAX_FREQ)), ["1700000", NO_LIMIT]);
}

#[test]
fn a_write_that_changes_nothing_leaves_the_domains_and_the_speed() {
    let mut rig = Rig::new(Knob::Ceiling);
    rig.write(&[(MIN_FREQ, "1100000"), (GOVERNOR, "ondemand")]);
    assert!(!rig.clocks.is_stale());
    assert_eq!(rig.fake.get(0, MAX_FREQ), "1100000");
}

#[test]
fn the_steps_follow_the_floor_both_ways() {
    for knob in [Knob::Ceiling, Knob::Userspace] {
        let mut rig = Rig::new(knob);
        for (floor, steps) in [("2200000", 1), ("1700000", 2)] {
            rig.write(&[(MIN_FREQ, floor)]);
            assert!(rig.clocks.is_stale(), "{knob}, {floor}");
            assert_eq!(rig.arrange().domains()[0].steps.len(), steps, "{knob}, {floor}");
        }
    }
}

#[test]
fn a_speed_that_a_job_sets_stands_until_the_job_puts_the_governor_back() {
    let mut rig = Rig::new(Knob::Userspace);
    rig.settings();
    rig.write(&[(SETSPEED, "1700000")]);
    assert_eq!([GOVERNOR, SETSPEED].map(|file| rig.fake.get(0, file)), ["userspace", "1700000"]);
    rig.write(&[(GOVERNOR, "userspace"), (SETSPEED, "1100000"), (GOVERNOR, "userspace")]);
    assert_eq!(rig.fake.get(0, GOVERNOR), "ondemand");
}

#[test]
fn a_clock_that_its_governor_keeps_slow_is_governed_only_once_that_changes() {
    let mut rig = Rig::new(Knob::Ceiling);
    rig.write(&[(GOVERNOR, "powersave")]);
    rig.take_back();
    assert_eq!(rig.arrange().cpus().to_string(), "1");
    assert!(
        rig.clocks.problems().any(|problem| problem.contains("powersave governor keeps CPU 0"))
    );
    rig.write(&[(GOVERNOR, "schedutil")]);
    assert!(rig.clocks.is_stale());
    assert_eq!(rig.arrange().cpus().to_string(), "0-1");
}

#[test]
fn a_cap_written_while_a_policy_is_being_taken_stands() {
    let mut rig = Rig::new(Knob::Ceiling);
    rig.stop();
    let survey = rig.clocks.survey(rig.fake.root(), &mut rig.locked.journal, rig.now);
    rig.fake.set(0, MAX_FREQ, 1_100_000);
    rig.clocks.arrange(&survey, &rig.scope, &mut rig.locked.journal, rig.now).unwrap();
    rig.write(&[]);
    assert!(rig.clocks.is_stale());
    rig.stop();
    assert_eq!(rig.fake.get(0, MAX_FREQ), "1100000");
}

#[test]
fn a_choice_made_while_the_policies_are_being_given_back_stands() {
    for (knob, file, theirs) in
        [(Knob::Ceiling, MAX_FREQ, "1100000"), (Knob::Userspace, GOVERNOR, "userspace")]
    {
        let mut rig = Rig::new(knob);
        let entries: Vec<_> = rig.locked.journal.entries().cloned().collect();
        // It chooses seeker's own value for policy 1 as seeker comes to policy 0.
        let outcomes = super::restore::restore_unless(&entries, &mut |dir| {
            if dir == rig.fake.policy(0) {
                rig.fake.set(1, file, theirs);
            }
            rig.clocks.watch.is_disturbed(dir)
        });
        let restored = rig.locked.journal.conclude(outcomes);
        assert_eq!((restored.restored, restored.failed.len()), (1, 1), "{knob}");
        assert_eq!(rig.fake.get(1, file), theirs, "{knob}");
    }
}

#[test]
fn a_value_that_was_read_just_before_a_reload_is_known_when_it_comes_back() {
    for (knob, file, theirs) in [
        (Knob::Userspace, GOVERNOR, (SETSPEED, "1700000")),
        (Knob::Userspace, GOVERNOR, (GOVERNOR, "performance")),
        (Knob::Ceiling, MAX_FREQ, (MAX_FREQ, "1700000")),
    ] {
        let mut rig = Rig::new(knob);
        let saved = rig.fake.get(0, file);
        rig.stop();
        let original = rig.fake.get(0, file);
        rig.scope.knob = Knob::Ceiling;
        rig.arrange();
        rig.write(&[theirs]);
        rig.write(&[(file, &saved)]);
        rig.stop();
        assert_eq!(rig.fake.get(0, file), original, "{theirs:?}");
    }
}

#[test]
fn seekers_own_reads_and_writes_are_not_heard() {
    let mut rig = Rig::new(Knob::Userspace);
    rig.stop();
    rig.slow_all();
    rig.arrange();
    assert!(!rig.clocks.watch.is_disturbed(&rig.clocks.held[0].policy.dir));
    rig.clocks.hear_reads();
    assert_eq!(rig.clocks.held[0].read_by_others(), []);
}

#[test]
fn a_parked_cpu_keeps_its_ceiling_until_it_follows_its_clock_again() {
    let mut rig = Rig::new(Knob::Ceiling);
    (0..2).for_each(|cpu| rig.fake.set(cpu, "freqdomain_cpus", "0 1"));
    rig.stop();
    rig.slow_all();
    for (parked, khz, want) in [
        (&[(CpuId(0), Khz(1_100_000))][..], 2_200_000, ["1100000", NO_LIMIT]),
        (&[(CpuId(1), Khz(1_100_000))], 1_700_000, ["1700000", "1100000"]),
        (&[], 1_700_000, ["1700000", "1700000"]),
    ] {
        let changes = rig.clocks.park(parked);
        rig.clocks.write(&changes, &mut rig.locked.journal).unwrap();
        rig.clocks.set(&[(DomainId(0), Khz(khz))], &mut rig.locked.journal).unwrap();
        assert_eq!([0, 1].map(|cpu| rig.fake.get(cpu, MAX_FREQ)), want);
    }
}
