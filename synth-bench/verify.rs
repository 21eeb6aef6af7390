//! `synth_bench verify`: sets each state, and measures what each clock then does.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use seeker_core::{Domain, DomainId, Khz, Knob, classic};
use seeker_linux::{Interrupts, Manual, Survey};
use seeker_toolkit::warn;

use crate::ceiling::Response;
use crate::report::{ClockReport, Measurement, Report};
use crate::speedometer::Speedometer;

/// Long enough for a governor under a ceiling to see the load and answer it.
const WARM_UP: Duration = Duration::from_millis(100);
const SPAN: Duration = Duration::from_millis(100);

pub fn run(states: usize) -> anyhow::Result<ExitCode> {
    // A signal must not end the program before the settings are back.
    let interrupts = Interrupts::catch()?;
    let mut out = std::io::stdout();
    let report = by(Knob::Userspace, |manual| measure(manual, states, &interrupts))?;
    write!(out, "{report}")?;
    report.verdict()?;

    let policies = Survey::read(Path::new("/")).policies;
    if policies.iter().any(|policy| policy.ignores(Knob::Ceiling)) {
        writeln!(out, "scaling_max_freq was not tried under this governor: see `seeker doctor`.")?;
        return Ok(ExitCode::SUCCESS);
    }
    let responses = by(Knob::Ceiling, |manual| time_ceilings(manual, &interrupts))?;
    responses.iter().try_for_each(|response| writeln!(out, "{response}"))?;
    responses.iter().try_for_each(Response::verdict)?;
    Ok(ExitCode::SUCCESS)
}

/// Sets speeds by `knob` during `work`, and then gives everything back.
fn by<T>(knob: Knob, work: impl FnOnce(&mut Manual) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let mut manual = Manual::open_by(knob, &seeker_control::runtime_dir(), "synth_bench verify")?;
    let outcome = work(&mut manual);
    let restored = manual.restore();
    restored.remarks().iter().for_each(|remark| warn(format_args!("synth_bench: {remark}")));
    ensure!(restored.failed.is_empty(), "not every setting could be restored");
    outcome
}

/// Checks that every clock follows its ceiling, and times one clock of each kind.
fn time_ceilings(manual: &mut Manual, interrupts: &Interrupts) -> anyhow::Result<Vec<Response>> {
    let report = measure(manual, 2, interrupts)?;
    let deaf = report.stuck();
    ensure!(
        deaf.is_empty(),
        "CPU {deaf} does not follow scaling_max_freq, which is all that --max-slowdown sets; \
         try the `performance` governor, or a newer kernel"
    );
    // The highest request wins on a shared clock, so no other may be above the one being timed.
    manual.set_all(|steps| steps[0])?;
    let (mut responses, mut kinds) = (Vec::new(), Vec::new());
    for (id, clock) in report.0.iter().enumerate().filter(|(_, clock)| clock.has_a_choice()) {
        let kind = manual.topology()[DomainId(id)].kind;
        if !kinds.contains(&kind) {
            kinds.push(kind);
            responses.push(Response::measure(manual, DomainId(id), clock)?);
            ensure!(interrupts.take().is_empty(), "interrupted");
        }
    }
    Ok(responses)
}

fn measure(manual: &mut Manual, states: usize, interrupts: &Interrupts) -> anyhow::Result<Report> {
    let topology = manual.topology().clone();
    let policy = classic::build(&classic::Settings { states, ..<_>::default() }, &topology)?;
    let ids = || (0..topology.domains().len()).map(DomainId);
    let clock = |domain: &Domain| ClockReport { cpus: domain.cpus.clone(), states: Vec::new() };
    let mut clocks: Vec<_> = topology.domains().iter().map(clock).collect();

    for state in 0..ids().map(|id| policy.frequencies(id).len()).min().unwrap_or(0) {
        let speeds: Vec<_> = ids().map(|id| (id, policy.frequencies(id)[state])).collect();
        manual.set(&speeds)?;
        std::thread::scope(|scope| {
            let topology = &topology;
            let start =
                |&(id, asked): &(DomainId, Khz)| scope.spawn(move || run_on(&topology[id], asked));
            let threads: Vec<_> = speeds.iter().map(start).collect();
            threads.into_iter().zip(&mut clocks).try_for_each(|(thread, clock)| {
                clock.states.push(thread.join().expect("measuring does not panic")?);
                anyhow::Ok(())
            })
        })?;
        ensure!(interrupts.take().is_empty(), "interrupted");
    }
    Ok(Report(clocks))
}

fn run_on(domain: &Domain, asked: Khz) -> anyhow::Result<Measurement> {
    let mut meter = Speedometer::on(&domain.cpus)?;
    meter.run(asked, WARM_UP)?;
    meter.run(asked, SPAN)
}
