//! Budgets that must apply however brief the work is, and whatever else happens to the machine.

use seeker_core::{CpuSet, DomainId, Khz, Move, Reading, Tasks, Topology};
use seeker_engine::{MachineError, Sampled};
use seeker_sim::{Governor, Phase, Work};

use super::*;

/// Two CPUs on one clock with a wide range, of which a memory-bound job keeps one busy.
fn beside_a_batch_job(job: Job, seconds: u64) -> Outcome {
    let mhz: Vec<_> = (2..=10).map(|step| step * 400).collect();
    let hardware = Hardware { governor: Governor::Performance, ..Hardware::uniform(1, 2, &mhz) };
    let jobs = vec![Job::steady("batch", 1, Work::MEM), job];
    let (mut machine, mut engine) = rig(hardware, jobs, &settings(10.0));
    run_to(&mut machine, &mut engine, seconds)
}

#[test]
fn brief_work_at_no_budget_is_not_slowed_however_rare() {
    for (instructions, gap) in [(8e6, 2), (3e6, 200), (3e6, 20_000)] {
        let job = Job {
            budget: Some(Slowdown::NONE),
            passes: Some(1),
            respawn: Some(ms(gap)),
            ..Job::new("cgi", vec![Phase::Counted(Work::CPU, instructions)])
        };
        let slowdown = beside_a_batch_job(job, 90).named("cgi").slowdown;
        assert_within(&format!("{gap} ms apart"), slowdown, -1e-9, 1e-9);
    }
}

#[test]
fn a_periodic_job_keeps_its_stricter_budget() {
    let phases = vec![Phase::Counted(Work::CPU, 2.4e9), Phase::Sleep(ms(2500))];
    let job = Job { budget: Some(percent(1.0)), ..Job::new("job", phases) };
    assert_within("slowdown", beside_a_batch_job(job, 600).named("job").slowdown, 0.0, 0.0105);
}

/// A machine that loses its next reading, or says that it has changed, when told to.
struct Troubled {
    machine: Simulator,
    blind: bool,
    changed: bool,
}

impl Machine for Troubled {
    fn topology(&self) -> &Topology {
        self.machine.topology()
    }

    fn sample(&mut self, reading: &mut Reading) -> Result<Sampled, MachineError> {
        let sampled = self.machine.sample(reading)?;
        if std::mem::take(&mut self.blind) {
            reading.samples.clear();
            reading
                .cpus
                .iter_mut()
                .for_each(|load| (load.total, load.blind) = (<_>::default(), true));
        }
        if !std::mem::take(&mut self.changed) {
            return Ok(sampled);
        }
        reading.samples.clear();
        reading.cpus.clear();
        self.machine.set_speeds(&[(DomainId(0), Khz(MHZ[4] * 1000))])?;
        Ok(Sampled::Changed)
    }

    fn set_speeds(&mut self, speeds: &[(DomainId, Khz)]) -> Result<(), MachineError> {
        self.machine.set_speeds(speeds)
    }

    fn place(
        &mut self,
        moves: &[Move],
        groups: &[CpuSet],
        tasks: &Tasks,
    ) -> Result<(), MachineError> {
        self.machine.place(moves, groups, tasks)
    }

    fn wait(&mut self, deadline: Moment, resting: bool) -> Result<bool, MachineError> {
        self.machine.wait(deadline, resting)
    }
}

#[test]
fn a_stall_is_charged_in_full_and_its_debt_outlasts_a_change_of_the_machine() {
    let phases = vec![Phase::Timed(Work::MEM, ms(5500)), Phase::Timed(Work::CPU, ms(600_000))];
    let hardware = Hardware { governor: Governor::Performance, ..Hardware::uniform(1, 1, &MHZ) };
    let (machine, mut engine) = rig(hardware, vec![Job::new("turns", phases)], &settings(5.0));
    let mut troubled = Troubled { machine, blind: false, changed: false };
    let at = |seconds| Moment(Duration::from_secs(seconds));
    engine.run(&mut troubled, &mut NoLog, at(5)).unwrap();
    assert!(troubled.machine.speed(DomainId(0)) < Khz(1_700_000));

    troubled.wait(at(12), false).unwrap();
    troubled.blind = true;
    engine.run(&mut troubled, &mut NoLog, at(13)).unwrap();
    let truth = troubled.machine.outcome().named("turns");
    let charged = engine.snapshot(1).tasks[0].slowdown;
    assert_within("charged", charged, truth.slowdown.unwrap(), 1.2 * truth.slowdown.unwrap());
    assert!(engine.problems().any(|problem| problem.contains("did not run for 7.0 s")));

    troubled.changed = true;
    engine.run(&mut troubled, &mut NoLog, at(40)).unwrap();
    let later = troubled.machine.outcome().named("turns").delay_seconds();
    assert_within("delay while in debt", Some(later - truth.delay_seconds()), -1e-9, 1e-9);
}
