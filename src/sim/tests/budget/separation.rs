//! Batch work beside a service, on a machine with a clock to spare.

use seeker_sim::{Governor, Requests, Work};

use super::*;

/// Two clocks of two CPUs. Both tasks start on the first.
fn beside(budget: Slowdown, batch_cpus: &str, service_cpus: &str) -> (Outcome, Simulator) {
    let hardware = Hardware { governor: Governor::Performance, ..Hardware::uniform(2, 2, &MHZ) };
    let batch = Job { cpus: batch_cpus.parse().ok(), ..Job::steady("batch", 1, Work::MEM) };
    let service = Job {
        cpus: service_cpus.parse().ok(),
        budget: Some(budget),
        cgroup: "/service".into(),
        requests: Some(Requests::steady(5.0)),
        ..Job::new("service", vec![seeker_sim::Phase::Counted(Work::CPU, 3e6)])
    };
    let (mut machine, mut engine) = rig(hardware, vec![batch, service], &settings(5.0));
    (run_to(&mut machine, &mut engine, 60), machine)
}

#[test]
fn whichever_may_move_does_and_then_has_its_own_mask_again() {
    for budget in [percent(0.0), percent(1.0).with_latency(true)] {
        for (batch, service, slowed) in
            [("0-3", "1", 0.7..=1.0), ("0", "0-3", 0.7..=1.0), ("0", "1", 0.0..=0.01)]
        {
            let (what, (low, high)) =
                (format!("{budget}, on {batch} and {service}"), slowed.into_inner());
            let (outcome, machine) = beside(budget, batch, service);
            assert_within(&what, outcome.named("batch").share_at(..Khz(2_200_000)), low, high);
            assert_within(&what, outcome.named("service").slowdown, 0.0, budget.fraction() + 0.005);
            let masks: Vec<_> = machine.masks().map(CpuSet::to_string).collect();
            assert_eq!(masks, [batch, service], "{what}");
        }
    }
}
