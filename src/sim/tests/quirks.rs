//! Each quirk against figures worked out by hand, and the truth against a run with no daemon.

use std::time::Duration;

use seeker_core::{CpuId, DomainId, Khz, Knob, Moment, PolicySettings, Reading, budget};
use seeker_engine::{Engine, Machine, NoLog};
use seeker_sim::{Job, Phase, Preset, Scenario, Simulator, Work};

const SLOW: Khz = Khz(1_000_000);
const TOP: Khz = Khz(2_000_000);
/// Half of its time at the top speed is a stall.
const HALF: Work = Work { cycles: 1.0, stall_ns: 0.5 };

fn us(count: u64) -> Duration {
    Duration::from_micros(count)
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[track_caller]
fn assert_near(got: f64, want: f64) {
    assert!((got - want).abs() <= 0.005 * want.abs() + 1e-6, "{got} is not {want}");
}

struct Rig {
    machine: Simulator,
    reading: Reading,
}

impl Rig {
    /// A clock for each CPU, which draws 2 W at the slow step and 8 W at the top.
    fn new(cpus: u32, keys: &str, jobs: Vec<Job>) -> Self {
        let text = format!(
            "[machine]\ngovernor = 'performance'\nfixed_watts = 0\n{keys}\n[[machine.cores]]\n\
             cpus = '0-{}'\nmhz = [1000, 2000]\nwatts = [2, 8]",
            cpus - 1
        );
        let scenario = Scenario { jobs, ..Scenario::parse("test", &text).unwrap() };
        let mut machine = Simulator::new(&scenario, Knob::Ceiling);
        let mut reading = Reading::default();
        machine.wait(Moment::default(), false).unwrap();
        machine.sample(&mut reading).unwrap();
        Self { machine, reading }
    }

    /// With a task of this work on each CPU.
    fn busy(cpus: u32, keys: &str, work: Work) -> Self {
        Self::new(cpus, keys, vec![Job::steady("task", cpus as usize, work)])
    }

    fn run(&mut self, span: Duration) -> &Reading {
        self.machine.wait(self.reading.now + span, false).unwrap();
        self.machine.sample(&mut self.reading).unwrap();
        &self.reading
    }

    fn set(&mut self, domain: usize, speed: Khz) {
        self.machine.set_speeds(&[(DomainId(domain), speed)]).unwrap();
    }

    /// The mean speed of the first CPU, in MHz, in the time to come.
    fn mhz(&mut self, span: Duration) -> f64 {
        self.run(span).cpus[0].total.speed().unwrap().hz() / 1e6
    }

    /// The first task's nanoseconds for an instruction, in the time to come.
    fn pace(&mut self, span: Duration) -> f64 {
        let total = self.run(span).samples[0].total;
        total.time.as_nanos() as f64 / total.instructions as f64
    }

    fn watts(&mut self, span: Duration) -> f64 {
        self.run(span).energy.unwrap().over(span).unwrap().0
    }

    fn slowdowns(&self) -> Vec<f64> {
        self.machine.outcome().tasks.iter().map(|task| task.slowdown.unwrap()).collect()
    }
}

#[test]
fn a_clock_lags_and_then_ramps_inside_windows_that_look_clean() {
    let mut rig = Rig::busy(1, "lag = '10ms'\nramp = '8ms'", Work::CPU);
    rig.set(0, SLOW);
    let lagging = rig.run(ms(10)).samples[0].clean;
    assert_eq!((lagging.time, lagging.speed()), (ms(9), Some(TOP)));
    assert_eq!([4, 4, 4].map(|span| rig.mhz(ms(span))), [1750.0, 1250.0, 1000.0]);
}

#[test]
fn a_lift_shorter_than_the_lag_arrives_after_it_has_ended() {
    let mut rig = Rig::busy(1, "lag = '30ms'", Work::CPU);
    rig.set(0, SLOW);
    rig.run(ms(100));
    rig.set(0, TOP);
    assert_eq!(rig.mhz(ms(5)), 1000.0);
    rig.set(0, SLOW);
    assert_eq!([25, 5, 5].map(|span| rig.mhz(ms(span))), [1000.0, 2000.0, 1000.0]);
}

#[test]
fn lags_spread_over_their_range() {
    let mut rig = Rig::busy(1, "lag = '2ms'\nlag_spread = '4ms'", Work::CPU);
    let lag_ms = |_| {
        rig.set(0, TOP);
        rig.run(ms(10));
        rig.set(0, SLOW);
        (rig.mhz(ms(10)) - 1000.0) / 100.0
    };
    let mut lags: Vec<_> = (0..200).map(lag_ms).collect();
    lags.sort_by(f64::total_cmp);
    assert!((2.0..2.2).contains(&lags[0]) && (5.8..6.0).contains(&lags[199]), "{lags:?}");
}

#[test]
fn some_lifts_fail_in_silence_and_no_lowering_does() {
    let mut rig = Rig::busy(1, "lift_failure = 0.25", Work::CPU);
    let fails = |_: &u32| {
        rig.set(0, SLOW);
        assert_eq!(rig.mhz(ms(1)), 1000.0);
        rig.set(0, TOP);
        rig.mhz(ms(1)) == 1000.0
    };
    let failures = (0..1000).filter(fails).count();
    assert!((200..300).contains(&failures), "{failures}");
}

#[test]
fn a_spent_mailbox_drops_writes_until_its_window_ends() {
    let mut rig = Rig::busy(1, "mailbox_writes = 3\nmailbox_window = '1s'", Work::CPU);
    let speeds = [SLOW, TOP, SLOW, TOP, SLOW, TOP].map(|speed| {
        rig.set(0, speed);
        rig.mhz(ms(200))
    });
    assert_eq!(speeds, [1000.0, 2000.0, 1000.0, 1000.0, 1000.0, 2000.0]);
}

#[test]
fn writes_land_one_after_another_and_hold_up_the_next_reading() {
    let mut rig = Rig::busy(512, "write_cost = '25us'", Work::CPU);
    assert_eq!(rig.reading.write_cost, None);
    (0..512).for_each(|domain| rig.set(domain, SLOW));
    let reading = rig.run(ms(5));
    assert_eq!((reading.span, reading.write_cost), (us(12_800), Some(us(25))));
    assert_eq!(reading.cpus.iter().map(|cpu| cpu.own).sum::<Duration>(), us(12_800));
    assert_eq!(
        [255, 511].map(|cpu| reading.cpus[cpu].total.speed()),
        [Some(Khz(1_500_000)), Some(TOP)]
    );
    assert_eq!(rig.machine.speed(DomainId(511)), SLOW);
}

#[test]
fn the_daemon_takes_an_idle_cpu_and_its_energy_counts() {
    let mut rig = Rig::new(2, "tick_cost = '1ms'", vec![Job::steady("task", 1, Work::CPU)]);
    assert_near(rig.watts(ms(10)), 8.8);
    let own: Vec<_> = rig.reading.cpus.iter().map(|cpu| (cpu.own, cpu.total.time)).collect();
    assert_eq!(own, [(ms(0), ms(10)), (ms(1), ms(1))]);
    assert_near(rig.slowdowns()[0], 0.0);
    assert_near(rig.machine.outcome().saving.unwrap(), -0.1);
}

#[test]
fn on_a_full_machine_the_daemon_mostly_displaces_the_same_task() {
    let mut rig = Rig::busy(4, "tick_cost = '600us'\nread_cost = '100us'", Work::CPU);
    rig.run(ms(10));
    let host = |_| {
        let reading = rig.run(ms(10));
        let cpu = reading.cpus.iter().position(|cpu| cpu.own == ms(1)).unwrap();
        assert_eq!(reading.samples[cpu].total.time, ms(9));
        cpu
    };
    let hosts: Vec<_> = (0..1000).map(host).collect();
    let moves = hosts.windows(2).filter(|pair| pair[0] != pair[1]).count();
    assert!((1..30).contains(&moves), "{moves}");
    assert_near(rig.machine.outcome().named("task").delay_seconds(), 1.0);
}

#[test]
fn a_barrier_passes_the_daemons_time_to_every_rank() {
    let step = Job::new("rank", vec![Phase::Counted(Work::CPU, 4e8)]);
    let job = Job { copies: 4, barrier: true, pinned: true, passes: Some(1), ..step };
    let mut rig = Rig::new(4, "tick_cost = '20ms'", vec![job]);
    rig.run(ms(1000));
    assert_near(rig.machine.outcome().seconds, 0.12);
    rig.slowdowns().into_iter().for_each(|slowdown| assert_near(slowdown, 0.2));
}

#[test]
fn sparser_sampling_costs_less_and_loses_longer_windows() {
    let mut rig = Rig::busy(1, "sample_cost = '20us'", Work::CPU);
    rig.run(ms(100));
    assert_eq!(rig.machine.daemon_time(), ms(2));
    rig.machine.limit_sampling(Some(ms(10)));
    rig.run(ms(101));
    assert_eq!(rig.machine.daemon_time(), us(2202));
    rig.set(0, SLOW);
    let sample = rig.run(ms(100)).samples[0];
    assert_eq!(sample.total.time - sample.clean.time, us(9000));
    // A span without a sample is still counted.
    rig.machine.limit_sampling(Some(ms(1000)));
    assert_eq!(rig.run(ms(100)).samples[0].clean.time, ms(100));
    rig.machine.limit_sampling(None);
    let before = rig.machine.daemon_time();
    rig.run(ms(100));
    assert_eq!(rig.machine.daemon_time() - before, ms(2));
}

#[test]
fn hidden_samples_pass_for_the_tasks_own_time() {
    let mut rig = Rig::busy(1, "sample_cost = '20us'", Work::CPU);
    let reading = rig.run(ms(100));
    assert_eq!((reading.cpus[0].own, reading.samples[0].total.time), (ms(0), ms(100)));
    assert_near(rig.slowdowns()[0], 2.0 / 98.0);
}

#[test]
fn boost_hides_behind_the_top_step_and_reference_cycles_have_their_own_rate() {
    let mut rig = Rig::busy(1, "boost = 1.5\nreference_rate = 0.75", Work::CPU);
    assert_eq!(rig.machine.topology().domains()[0].top(), TOP);
    assert_eq!(rig.mhz(ms(100)), 3000.0);
    assert_eq!(rig.reading.cpus[0].total.ref_cycles, 150_000_000);
    assert_near(rig.watts(ms(100)), 8.0 * 1.5_f64.powf(2.5));
    rig.set(0, SLOW);
    rig.run(ms(300));
    assert_near(rig.slowdowns()[0], 0.5 / 0.3 - 1.0);
}

#[test]
fn a_power_limit_lets_a_burst_through_and_then_holds_the_mean() {
    let mut rig = Rig::busy(1, "power_limit = 5", Work::CPU);
    assert_eq!(rig.mhz(ms(500)), 2000.0);
    rig.run(ms(3000));
    assert_near(rig.watts(ms(5000)), 5.0);
    assert_near(rig.mhz(ms(5000)), 1500.0);
    // That is the machine's own doing. Seeker's is only what it takes off the sustained speed.
    assert_near(rig.slowdowns()[0], 0.0);
    rig.set(0, SLOW);
    rig.run(ms(3000));
    assert_near(rig.machine.outcome().tasks[0].delay_seconds(), 1.0);
    rig.set(0, TOP);
    assert_eq!(rig.mhz(ms(5)), 2000.0);
}

#[test]
fn the_memory_path_follows_the_fastest_busy_clock_late() {
    let keys = "memory_share = 0.2\nmemory_lag = '15ms'\nmemory_cpus = 3";
    let mut rig = Rig::new(3, keys, vec![Job::steady("task", 2, HALF)]);
    rig.set(0, SLOW);
    assert_near(rig.pace(ms(100)), 1.5);
    rig.set(1, SLOW);
    assert_near(rig.pace(ms(15)), 1.5);
    assert_near(rig.pace(ms(100)), 1.6);
    rig.set(0, TOP);
    assert_near(rig.pace(ms(15)), 1.1);
    assert_near(rig.pace(ms(100)), 1.0);
}

#[test]
fn siblings_contend_for_their_core_while_they_do_not_stall() {
    let on = |cpus: &str, work| Job { cpus: cpus.parse().ok(), ..Job::steady("task", 1, work) };
    for (cpus, rival, pace, watts) in
        [("2", Work::CPU, 0.25, 16.0), ("1", Work::CPU, 0.4, 10.0), ("1", HALF, 0.325, 10.0)]
    {
        let mut rig =
            Rig::new(4, "smt_contention = 0.6", vec![on("0", Work::CPU), on(cpus, rival)]);
        assert_near(rig.pace(ms(100)), pace);
        assert_near(rig.watts(ms(100)), watts);
        assert_near(rig.slowdowns()[0], 0.0);
    }
}

#[test]
fn a_slow_clock_saves_less_on_a_voltage_that_a_fast_one_holds_up() {
    let mut rig = Rig::busy(2, "voltage_cpus = 2", Work::CPU);
    rig.set(0, SLOW);
    assert_near(rig.watts(ms(100)), 4.0 + 8.0);
    rig.set(1, SLOW);
    assert_near(rig.watts(ms(100)), 2.0 + 2.0);
}

#[test]
fn a_stall_draws_less() {
    let mut rig = Rig::busy(1, "stall_power = 0.5", HALF);
    assert_near(rig.watts(ms(100)), 6.0);
    assert_near(rig.machine.outcome().saving.unwrap(), 0.0);
}

#[test]
fn the_energy_counter_moves_in_steps_and_loses_nothing() {
    let mut rig = Rig::busy(1, "energy_step = '10ms'", Work::CPU);
    for joules in [0.0, 0.0, 0.08, 0.0, 0.08] {
        assert_near(rig.run(ms(4)).energy.unwrap().0, joules);
    }
}

#[test]
fn a_power_curve_has_a_floor_under_its_voltage() {
    let text = "[machine]\n\
        power_curve = { top_watts = 10, knee = 0.5, least_voltage = 0.6, leakage = 0.2 }\n\
        [[machine.cores]]\ncpus = '0'\nmhz = [1000, 2000, 3000, 4000]";
    let watts = &Scenario::parse("test", text).unwrap().hardware.clocks[0].watts;
    assert_eq!(watts.len(), 4);
    watts.iter().zip([1.92, 2.64, 5.44, 10.0]).for_each(|(got, want)| assert_near(got.0, want));
}

#[test]
fn short_processes_are_summed_by_cgroup_with_their_budget() {
    let job = |cgroup: &str, start, budget| Job {
        passes: Some(1),
        respawn: Some(ms(3)),
        start: ms(start),
        cgroup: cgroup.to_owned(),
        budget,
        ..Job::new("sh", vec![Phase::Timed(Work::CPU, ms(1))])
    };
    let strict = "0".parse().ok();
    let mut rig =
        Rig::new(1, "", vec![job("/a", 0, None), job("/b", 1, strict), job("/a", 2, None)]);
    let untracked = rig.run(ms(100)).untracked.iter();
    let got: Vec<_> = untracked.map(|work| (&*work.cgroup, work.total.time, work.budget)).collect();
    assert_eq!(got, [(&b"/a"[..], ms(50), None), (&b"/b"[..], ms(25), strict)]);
}

/// The outcome works its truth out as it goes, so check it by running the same work twice.
#[test]
fn the_truth_is_that_of_the_same_machine_with_no_daemon() {
    for preset in Preset::ALL {
        for (work, barrier) in [(Work::MEM, false), (Work::MIX, false), (Work::MEM, true)] {
            let instructions = 5e7 / work.nanos_at(Khz(3_000_000));
            let job = Job::new("task", vec![Phase::Counted(work, instructions)]);
            let job = Job { copies: 2, passes: Some(600), pinned: true, barrier, ..job };
            let hardware = preset.hardware(&(0..2).map(CpuId).collect());
            let scenario = Scenario::new(hardware, vec![job]);
            let end = Moment(Duration::from_secs(600));

            let mut machine = Simulator::new(&scenario, Knob::Ceiling);
            machine.wait(end, false).unwrap();
            let free = machine.outcome();
            assert_near(free.slowdown.unwrap(), 0.0);

            let mut machine = Simulator::new(&scenario, Knob::Ceiling);
            let policy = PolicySettings::Budget(budget::Settings::new("10".parse().unwrap()));
            let mut engine = Engine::new(&policy, machine.topology()).unwrap();
            engine.run(&mut machine, &mut NoLog, end).unwrap();
            let governed = machine.outcome();
            println!("{preset}\n{free}\n{governed}");
            assert!(machine.daemon_time() > ms(10));
            assert_near(governed.full_speed_joules.0, free.joules.0);
            for (governed, free) in governed.tasks.iter().zip(&free.tasks) {
                assert_near(governed.base_seconds, free.ended_seconds.unwrap());
                assert_near(governed.run_seconds, governed.ended_seconds.unwrap());
            }
        }
    }
}

#[test]
fn every_built_in_runs_on_every_preset_and_is_not_slowed_when_left_alone() {
    for (name, preset) in Scenario::built_in().flat_map(|name| Preset::ALL.map(|to| (name, to))) {
        let scenario = Scenario::load(name).unwrap().with_preset(preset);
        let mut machine = Simulator::new(&scenario, Knob::Ceiling);
        machine.wait(Moment(Duration::from_secs(6)), false).unwrap();
        let outcome = machine.outcome();
        assert!(outcome.slowdown.unwrap().abs() < 2e-3, "{outcome}");
        assert!(outcome.saving.unwrap().abs() < 2e-3, "{outcome}");
    }
}

#[test]
fn a_files_keys_override_its_preset() {
    let parse = |keys: &str, cores: &str| {
        let text = format!("[machine]\n{keys}\n[[machine.cores]]\ncpus = '0-7'\n{cores}");
        Scenario::parse("f", &text).map(|scenario| scenario.hardware).map_err(|why| why.to_string())
    };
    let mut want = Preset::EpycRome.hardware(&"0-7".parse().unwrap());
    want.quirks.lag = ms(30);
    assert_eq!(parse("preset = 'epyc-rome'\nlag = '30ms'", ""), Ok(want));
    let own = parse("preset = 'epyc-rome'", "mhz = [1000, 2000]").unwrap();
    assert_eq!((&own.clocks[7].steps[..], own.quirks.lag), (&[SLOW, TOP][..], us(400)));
    for (keys, want) in [
        ("preset = 'rome'", "line 2: a preset is one of skylake, "),
        ("preset = 'skylake'\nlag = '11s'", "line 3: lag must be from 0s to 10s"),
        ("preset = 'skylake'\nboost = 0.9", "line 3: boost must be from 1 to 4"),
        ("preset = 'skylake'\nmemory_cpus = 0", "line 3: memory_cpus must be from 1 to 8192"),
        ("", "line 3: missing field `mhz`"),
    ] {
        let error = parse(keys, "").unwrap_err();
        assert!(error.contains(want), "{error}");
    }
}
