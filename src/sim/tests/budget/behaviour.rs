//! What the policy saves, and what it leaves alone.

use seeker_core::{DomainId, Hint, Khz, Move, TaskId, Tasks, Watts};
use seeker_sim::{Governor, Phase, Quirks, Work};

use super::*;

const TOP: Khz = Khz(2_200_000);

fn cores(count: u32) -> Hardware {
    Hardware::uniform(count, 1, &MHZ)
}

fn memory() -> Job {
    Job::steady("mem", 1, Work::MEM)
}

/// A new process for each `length` of compute-bound work, `gap` apart.
fn stream(length: u64, gap: u64) -> Job {
    let phases = vec![Phase::Counted(Work::CPU, length as f64 * 1e6 / Work::CPU.nanos_at(TOP))];
    Job { passes: Some(1), respawn: Some(ms(gap)), jitter: 0.3, ..Job::new("short", phases) }
}

/// For how long the first task has been slowed by the `end`.
fn seconds_slowed(machine: &mut Simulator, engine: &mut Engine, end: u64) -> f64 {
    let task = &run_to(machine, engine, end).tasks[0];
    task.share_at(..TOP).unwrap() * task.run_seconds
}

#[test]
fn every_kind_of_work_spends_its_budget_and_no_more() {
    let kinds = [("cpu", Work::CPU), ("mem", Work::MEM), ("mix", Work::MIX), ("dep", Work::DEP)];
    for copies in [1, 2] {
        let jobs = kinds.map(|(name, work)| Job {
            cgroup: format!("/{name}"),
            ..Job::steady(name, copies, work)
        });
        let outcome = run(cores(4), jobs.into());
        for (name, _) in kinds {
            assert_within(
                name,
                outcome.named(name).slowdown,
                if copies == 1 { 0.025 } else { 0.0 },
                0.052,
            );
        }
    }
}

#[test]
fn memory_bound_work_is_slowed_alone_in_a_crowd_and_with_no_energy_counter() {
    for (case, copies, energy_counter) in
        [("alone", 1, true), ("crowded", 2, true), ("no counter", 1, false)]
    {
        let outcome =
            run(Hardware { energy_counter, ..cores(1) }, vec![Job { copies, ..memory() }]);
        assert_within(case, outcome.saving, 0.2, 0.5);
    }
}

#[test]
fn its_estimates_match_the_truth() {
    let jobs = vec![memory(), Job::steady("mix", 1, Work::MIX)];
    let (mut machine, mut engine) = rig(Hardware { noise: 0.01, ..cores(2) }, jobs, &settings(5.0));
    let outcome = run_to(&mut machine, &mut engine, 20);
    let snapshot = engine.snapshot(2);
    for (name, sensitivity) in [("mem", 0.075), ("mix", 0.5)] {
        let task = snapshot.tasks.iter().find(|task| task.name == name).unwrap();
        assert_within("sensitivity", task.sensitivity, sensitivity - 0.05, sensitivity + 0.05);
        let truth = outcome.named(name).slowdown.unwrap();
        assert_within("slowdown", task.slowdown, truth - 0.003, truth + 0.003);
    }
    let saved = (outcome.full_speed_joules - outcome.joules).0;
    assert_within("saved", snapshot.totals.estimated_saved_joules.map(|j| j.0 / saved), 0.9, 1.1);
}

#[test]
fn a_high_fixed_draw_keeps_compute_bound_work_at_the_top() {
    let jobs = || vec![Job::steady("cpu", 1, Work::CPU)];
    let seen = run(Hardware { fixed: Watts(100.0), ..cores(1) }, jobs());
    assert_within("seen by the counter", seen.slowdown, 0.0, 0.005);
    let (mut machine, mut engine) = rig(cores(1), jobs(), &settings(5.0));
    engine.set_platform(Platform::given(Watts(100.0)));
    assert_within("told", run_to(&mut machine, &mut engine, 20).slowdown, 0.0, 0.005);
}

#[test]
fn a_protected_or_hinted_task_gets_what_it_asked_for() {
    let nap = vec![Phase::Timed(Work::MEM, ms(3)), Phase::Sleep(ms(700))];
    let protected = Job { budget: Some(Slowdown::NONE), ..Job::new("asks", nap) };
    let hinted = |hint, work| Job { hint: Some(hint), ..Job::steady("asks", 1, work) };
    for (case, job, khz, least) in [
        ("0 %", protected, 2_200_000, 1.0),
        ("high", hinted(Hint::High, Work::MEM), 2_200_000, 1.0),
        ("mid", hinted(Hint::Mid, Work::CPU), 1_700_000, 0.9),
        ("low", hinted(Hint::Low, Work::CPU), 1_100_000, 0.9),
    ] {
        let neighbour = Job { hint: Some(Hint::Low), ..memory() };
        let hardware =
            Hardware { governor: Governor::Performance, ..Hardware::uniform(1, 2, &MHZ) };
        let outcome = run(hardware, vec![job, neighbour]);
        assert_within(
            case,
            outcome.named("asks").share_at(Khz(khz)..=Khz(khz)),
            least - 1e-9,
            1.0 + 1e-9,
        );
    }
}

#[test]
fn short_lived_processes_share_one_budget() {
    for (length, gap) in
        [(1, 0), (1, 10), (10, 0), (10, 90), (10, 400), (60, 0), (60, 300), (300, 0)]
    {
        for beside in [0, 1] {
            let hardware =
                Hardware { governor: Governor::Performance, ..Hardware::uniform(1, 2, &MHZ) };
            let short =
                run(hardware, vec![stream(length, gap), Job { copies: beside, ..memory() }])
                    .named("short");
            // Some are slowed before any is known of, and that is what the two quanta are for.
            let what = format!("{length} ms, {gap} ms apart, beside {beside}");
            assert_within(
                &what,
                short.slowdown,
                -1e-9,
                0.055_f64.max(0.05 + 0.025 / short.base_seconds),
            );
        }
    }
}

#[test]
fn short_lived_processes_pay_for_the_time_that_seeker_takes_from_them() {
    for (length, tick_us) in [(1, 500), (1, 2000), (10, 500), (10, 2000), (60, 2000)] {
        for beside in [0, 1] {
            let hardware = Hardware {
                governor: Governor::Performance,
                quirks: Quirks { tick_cost: Duration::from_micros(tick_us), ..Quirks::default() },
                ..Hardware::uniform(1, 1 + beside, &MHZ)
            };
            let jobs = vec![stream(length, 0), Job { copies: beside as usize, ..memory() }];
            let what = format!("{length} ms each, {tick_us} µs a tick, beside {beside}");
            assert_within(&what, run(hardware, jobs).named("short").slowdown, 0.0, 0.055);
        }
    }
}

#[test]
fn one_burst_of_short_work_does_not_end_the_saving() {
    let burst = Job { respawn: None, start: ms(12_000), ..stream(30, 0) };
    let (mut machine, mut engine) =
        rig(Hardware::uniform(1, 2, &MHZ), vec![memory(), burst], &settings(5.0));
    let [before, after] = [12, 17].map(|end| seconds_slowed(&mut machine, &mut engine, end));
    assert_within("seconds slowed in the next five", Some(after - before), 4.0, 5.0);
}

#[test]
fn a_long_quiet_past_buys_little_slowdown_later() {
    let idle = Work { cycles: 0.01, stall_ns: 1.0 };
    let phases = vec![Phase::Timed(idle, ms(100_000)), Phase::Timed(Work::CPU, ms(100_000))];
    let (mut machine, mut engine) = rig(cores(1), vec![Job::new("old", phases)], &settings(5.0));
    let [before, after] =
        [100, 105].map(|end| run_to(&mut machine, &mut engine, end).tasks[0].delay_seconds());
    assert_within("delay in 5 s", Some(after - before), 0.0, 0.5);
}

#[test]
fn insensitive_tasks_are_gathered_and_masks_are_given_back() {
    let jobs = |movable| {
        let kinds = [("mem", Work::MEM), ("cpu", Work::CPU)].into_iter().cycle().take(4);
        kinds.map(|(name, work)| Job { movable, ..Job::steady(name, 1, work) }).collect()
    };
    let apart = run(Hardware::uniform(2, 2, &MHZ), jobs(false));
    assert_within("immovable", apart.named("mem").share_at(..Khz(1_700_000)), 0.0, 0.1);
    let (mut machine, mut engine) = rig(Hardware::uniform(2, 2, &MHZ), jobs(true), &settings(5.0));
    let gathered = run_to(&mut machine, &mut engine, 20);
    assert_within("gathered", gathered.named("mem").share_at(..Khz(1_700_000)), 0.5, 1.0);
    assert!(machine.masks().all(|mask| mask.len() == 4));
    for task in &gathered.tasks {
        assert!(
            task.run_seconds > 19.99 && task.moves <= 2 && task.slowdown < Some(0.052),
            "{task:?}"
        );
    }
}

#[test]
fn a_light_load_costs_no_more_energy_and_few_ticks() {
    for (work, busy, idle) in
        [(Work::CPU, 2, 40), (Work::MEM, 30, 300), (Work::MIX, 5, 10), (Work::CPU, 300, 2000)]
    {
        let phases = vec![
            Phase::Counted(work, busy as f64 * 1e6 / work.nanos_at(TOP)),
            Phase::Sleep(ms(idle)),
        ];
        let job = Job { passes: Some(20_000 / (busy + idle)), ..Job::new("light", phases) };
        let (mut machine, mut engine) = rig(cores(2), vec![job], &settings(5.0));
        let (governed, ticks) = (run_to(&mut machine, &mut engine, 60), engine.ticks().0);
        assert_within("saving", governed.saving, -0.01, 0.5);
        assert_within(
            "ticks a second",
            Some(ticks as f64 / governed.seconds),
            0.0,
            if idle > 9 * busy { 4.0 } else { 65.0 },
        );
    }
}

#[test]
fn an_idle_machine_is_lifted_and_left_to_sleep() {
    let phases = vec![Phase::Timed(Work::MEM, ms(4900)), Phase::Sleep(ms(3_600_000))];
    let (mut machine, mut engine) = rig(
        Hardware { governor: Governor::Performance, ..cores(1) },
        vec![Job::new("nap", phases)],
        &settings(5.0),
    );
    run_to(&mut machine, &mut engine, 6);
    assert_eq!(machine.speed(DomainId(0)), TOP);
    let before = engine.ticks().0;
    run_to(&mut machine, &mut engine, 25);
    assert!(engine.ticks().0 - before < 20);
}

#[test]
fn a_task_best_left_at_the_top_is_slowed_once_it_changes() {
    let phases = vec![Phase::Timed(Work::CPU, ms(30_000)), Phase::Timed(Work::MEM, ms(30_000))];
    let hardware = Hardware { fixed: Watts(25.0), ..cores(1) };
    let (mut machine, mut engine) = rig(hardware, vec![Job::new("turns", phases)], &settings(5.0));
    let [early, late] = [30, 60].map(|end| seconds_slowed(&mut machine, &mut engine, end));
    assert_within("seconds slowed while bound by the clock", Some(early), 0.0, 2.0);
    assert_within("seconds slowed in the next thirty", Some(late - early), 15.0, 30.0);
}

/// A kernel that sheds would push a task back there, and leave that one's clock empty in turn.
/// One probe may still lift it, since a clock's needs stand until the next choice.
#[test]
fn a_clock_that_its_task_has_left_is_held_from_the_next_choice_on() {
    for left_ms in (10_000..11_000).step_by(17) {
        // Under this governor an idle clock runs at its ceiling.
        let hardware = Hardware { governor: Governor::Performance, ..cores(4) };
        let (mut machine, mut engine) = rig(hardware, vec![memory()], &settings(5.0));
        engine.run(&mut machine, &mut NoLog, Moment(ms(left_ms))).unwrap();
        let there_and_free = [Some(0), None].map(|to| Move { task: TaskId(0), to });
        machine.place(&there_and_free, &["3".parse().unwrap()], &Tasks::default()).unwrap();
        let mut is_slow = Vec::new();
        while engine.now() < Moment(ms(left_ms + 2000)) {
            machine.wait(engine.deadline(), false).unwrap();
            engine.tick(&mut machine, &mut NoLog).unwrap();
            is_slow.push(machine.speed(DomainId(0)) < TOP);
        }
        let lifts = is_slow.windows(2).filter(|pair| pair == &[true, false]).count();
        assert!(lifts <= 1 && is_slow.last() == Some(&true), "left at {left_ms} ms: {is_slow:?}");
    }
}
