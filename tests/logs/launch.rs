//! `seeker launch`.

use nix::sched::sched_getaffinity;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Desk, wait_until};

/// A CPU that this test may use, and its mask.
fn cpu() -> (usize, u128) {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let cpu = (0..128).rfind(|&cpu| allowed.is_set(cpu).unwrap()).unwrap();
    (cpu, 1 << cpu)
}

#[test]
fn jobs_run_together_on_their_cpus_and_are_timed() {
    let (desk, (cpu, mask)) = (Desk::new(), cpu());
    let writer = format!("core {mask} grep -i Cpus_allowed_list /proc/self/status '> pipe'");
    let out =
        desk.ok(&format!("mkfifo pipe; seeker launch core {mask} 'cat pipe > seen' {writer}"));
    assert_eq!(desk.read("seen"), format!("Cpus_allowed_list:\t{cpu}\n"));
    let mut lines: Vec<_> = out.lines().map(|line| line.split_once(' ').unwrap()).collect();
    lines.sort_unstable();
    assert_eq!([lines[0].0, lines[1].0], ["\"cat\"", "\"grep\""]);
    assert!(lines.iter().all(|(_, time)| time.split_once('.').unwrap().1.len() == 6), "{out}");
}

#[test]
fn only_a_job_that_it_did_not_kill_can_fail_it() {
    let (desk, (_, mask)) = (Desk::new(), cpu());
    // The output is complete only when the whole group of the slow job has gone.
    let out =
        desk.ok(&format!("seeker launch -k core {mask} 'sleep 600; :' core {mask} sleep 0.1"));
    assert_eq!(out.lines().count(), 1);
    desk.says(&format!("seeker launch core {mask} exit 3 core {mask} true"), 1, "exit status: 3");
    desk.says(&format!("seeker launch core {mask} touch ran core 0 true"), 2, "above 0");
    desk.says("seeker launch sleep 1", 2, "core MASK");
    assert!(!desk.path("ran").exists());
}

#[test]
fn a_signal_reaches_the_jobs() {
    let desk = Desk::new();
    let job = "'trap \"touch told; exit\" TERM; touch ready; while :; do sleep 0.1; done'";
    let mut launch = desk.start(&format!("seeker launch core {} {job}", cpu().1));
    wait_until("the job runs", || desk.path("ready").exists());
    kill(Pid::from_raw(launch.0.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert_eq!(launch.0.wait().unwrap().code(), Some(1));
    assert!(desk.path("told").exists());
}
