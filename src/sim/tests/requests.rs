//! Services, against what queueing theory says of them.

use std::time::Duration;

use seeker_core::{Knob, Moment};
use seeker_engine::Machine;
use seeker_sim::{Scenario, ServiceOutcome, Simulator};

/// Two CPUs, on which a request takes 1 ms.
fn file(rest: &str) -> String {
    format!(
        "[machine]\ngovernor = 'performance'\n[[machine.cores]]\ncpus = '0-1'\nmhz = [1000, 2000]\n\
         [[task]]\nname = 'web'\nphases = [{{ work = 'cpu', instructions = 4e6 }}]\n{rest}"
    )
}

fn served(rest: &str, seconds: u64) -> ServiceOutcome {
    let mut machine = Simulator::new(&Scenario::parse("f", &file(rest)).unwrap(), Knob::Ceiling);
    machine.wait(Moment(Duration::from_secs(seconds)), false).unwrap();
    machine.outcome().services.remove(0)
}

#[test]
fn response_times_are_those_of_an_md1_queue() {
    // By Erlang's formula, at a load of 0.5 the wait is under 1.516 ms nine times in ten,
    // and under 3.336 ms 99 times in 100.
    for (rest, requests) in [
        ("requests = { per_second = 500 }", 100_000.0),
        ("copies = 2\nrequests = { per_second = 1000, shared_queue = false }", 200_000.0),
    ] {
        let service = served(rest, 200);
        let response = service.response.unwrap();
        assert!((service.answered as f64 / requests - 1.0).abs() < 0.01, "{service}");
        assert!((response.p90_seconds / 2.516e-3 - 1.0).abs() < 0.02, "{response:?}");
        assert!((response.p99_seconds / 4.336e-3 - 1.0).abs() < 0.04, "{response:?}");
        assert_eq!(service.added_latency(), Some([0.0, 0.0]));
    }
}

#[test]
fn a_shared_queue_shortens_the_tail_and_bursts_lengthen_it() {
    let p99 = |rest| served(rest, 20).response.unwrap().p99_seconds;
    let shared = p99("copies = 2\nrequests = { per_second = 1000 }");
    assert!(shared < 0.8 * 4.336e-3, "{shared}");
    let bursts = "copies = 2\nrequests.rates = \
                  [{ per_second = 0, time = '200ms' }, { per_second = 3000, time = '100ms' }]";
    // A burst leaves 50 ms of work undone.
    assert!((0.045..0.065).contains(&p99(bursts)), "{}", p99(bursts));
}

#[test]
fn sizes_are_log_normal() {
    // With so few requests none waits. The median is the mean over √2, and p90 is 2.906 times that.
    let response = served("copies = 2\nrequests = { per_second = 10, spread = 1 }", 3000).response;
    let response = response.unwrap();
    assert!((response.p50_seconds / 0.7071e-3 - 1.0).abs() < 0.02, "{response:?}");
    assert!((response.p90_seconds / 2.055e-3 - 1.0).abs() < 0.03, "{response:?}");
}

#[test]
fn a_faulty_service_is_refused_with_its_line() {
    for (rest, want) in [
        ("requests = {}", "line 9: requests needs either"),
        ("requests = { per_second = 0 }", "line 9: requests needs either"),
        ("requests = { per_second = 1e9 }", "line 9: per_second must be from"),
        ("requests.rates = [{ per_second = 1, time = '0s' }]", "line 9: a rate lasts"),
        ("requests = { per_second = 1, spread = -1 }", "line 9: spread must be"),
        ("passes = 3\nrequests = { per_second = 1 }", "line 10: a task that serves"),
        ("max_slowdown = '1%'\nmax_latency = '1%'", "line 10: give max_slowdown or"),
    ] {
        let error = Scenario::parse("f", &file(rest)).unwrap_err().to_string();
        assert!(error.contains(want), "{rest}: {error}");
    }
}
