//! Services under a latency budget.

use std::time::Duration;

use fastrand::Rng;
use seeker_core::{Knob, Moment};
use seeker_engine::Machine;
use seeker_sim::{Hardware, Job, Phase, Rate, Requests, Scenario, Simulator, Work};

use super::machines::{self, cpus, top};
use super::tasks::{counted, work};
use super::{between, pick, spread};
use crate::Case;
use crate::case::percent;
use crate::judge::RESPONSES;

const WORKERS: u32 = 4;

/// The instructions that the slowest worker does in a second, with all of them busy.
fn pace(hardware: &Hardware, work: Work) -> f64 {
    const SECONDS: u64 = 10;
    let job = Job { cpus: Some(cpus(0..WORKERS)), ..Job::steady("", WORKERS as usize, work) };
    let mut machine = Simulator::new(&Scenario::new(hardware.clone(), vec![job]), Knob::Ceiling);
    machine.wait(Moment(Duration::from_secs(SECONDS)), false).expect("a simulation cannot fail");
    let done = machine.outcome().tasks.into_iter().map(|task| task.instructions);
    done.fold(f64::MAX, f64::min) / SECONDS as f64
}

pub fn service(rng: &mut Rng) -> Case {
    let hardware = machines::usual(rng);
    let top = top(&hardware);
    let (work, size) = (work(rng, top), spread(rng, 0.0005..0.01));
    let load = between(rng, 0.1..0.8);
    let rate = |load: f64, seconds: f64| Rate {
        per_second: load * f64::from(WORKERS) / size,
        time: Duration::from_secs_f64(seconds),
    };
    let rates = match rng.u8(..4) {
        0 => vec![rate(load / 2.0, between(rng, 1.0..5.0)), rate(0.9, between(rng, 0.1..0.5))],
        _ => vec![rate(load, 3600.0)],
    };
    let seconds = (RESPONSES / rates[0].per_second).clamp(40.0, 600.0);
    let requests =
        Requests { rates, spread: pick(rng, &[0.0, 0.7, 1.0]), shared_queue: rng.bool() };
    let on =
        |name: &str, job| Job { cpus: Some(cpus(0..WORKERS)), cgroup: format!("/{name}"), ..job };
    let phases = vec![Phase::Counted(work, size * pace(&hardware, work))];
    let main =
        Job { copies: WORKERS as usize, requests: Some(requests), ..Job::new("main", phases) };
    let mut jobs = vec![on("main", main)];
    let is_accompanied = rng.u8(..5) == 0;
    if is_accompanied {
        let rare = Job::new("rare", vec![counted(Work::CPU, 0.001, top)]);
        jobs.push(on("rare", Job { requests: Some(Requests::steady(10.0)), ..rare }));
    }
    let case = Case::new(Scenario::new(hardware, jobs));
    case.lasting(seconds as u64).with_budget(percent(5.0).with_latency(true))
}
