//! The seeker command.
//!
//! Internal to seeker: this API may change in any release.

mod cap;
mod control;
mod doctor;
mod help;
mod manual;
mod node_meters;
#[cfg(feature = "kubernetes")]
mod pods;
#[cfg(feature = "prometheus")]
mod site;
mod slurm;
mod status;

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

const EXAMPLES: &str = "\
Examples:
  seeker doctor                      can this machine be governed?
  seeker status                      what is the daemon doing?
  sudo seeker trial --for 1h         what does seeker save on this machine?
  sudo seeker compare -- make -j8    what does seeker save on this command?
  seeker report log_0 -o run.html    draw a log
  seeker help budget                 one command's options and examples";

// A new command also needs its place in `help::GROUPS`.
/// Control seekerd, measure energy, and analyse logs.
#[derive(Debug, Parser)]
#[command(name = "seeker", version, after_help = EXAMPLES)]
pub enum Cli {
    Doctor(doctor::Doctor),
    #[command(flatten)]
    Control(control::Command),
    #[cfg(feature = "kubernetes")]
    Pods(pods::Pods),
    #[cfg(feature = "prometheus")]
    Site(site::Site),
    Slurm(slurm::Hook),
    #[command(flatten)]
    Manual(manual::Command),
    #[command(flatten)]
    Experiment(seeker_experiments::Command),
    #[command(flatten)]
    Meter(seeker_meters::Command),
    #[command(flatten)]
    View(seeker_views::Command),
    #[command(flatten)]
    Analysis(seeker_analysis::Command),
}

/// Warns of a budget that looks like a fraction, whichever command takes it.
fn check_budgets(given: &ArgMatches) {
    let Some((_, given)) = given.subcommand() else { return };
    let options = ["max_slowdown", "max_latency", "budget"].into_iter();
    let texts = options.filter_map(|id| given.try_get_raw(id).ok()?).flatten();
    for warning in texts.filter_map(|text| seeker_control::fraction_warning(text.to_str()?)) {
        seeker_toolkit::warn(format_args!("seeker: warning: {warning}"));
    }
}

pub fn main() -> ExitCode {
    let parsed = help::grouped(Cli::command()).try_get_matches().and_then(|given| {
        check_budgets(&given);
        Cli::from_arg_matches(&given)
    });
    let cli = parsed.unwrap_or_else(|usage| seeker_meters::exit_with_usage(usage));
    let result = match cli {
        Cli::Doctor(doctor) => doctor.run(),
        Cli::Control(command) => control::run(command),
        #[cfg(feature = "kubernetes")]
        Cli::Pods(pods) => pods.run(),
        #[cfg(feature = "prometheus")]
        Cli::Site(site) => site.run(),
        Cli::Slurm(hook) => hook.run(),
        Cli::Manual(command) => manual::run(command),
        Cli::Experiment(command) => seeker_experiments::run(command),
        Cli::Meter(command) => seeker_meters::run(command),
        Cli::View(command) => seeker_views::run(command),
        Cli::Analysis(command) => seeker_analysis::run(command),
    };
    seeker_toolkit::exit_code("seeker", result)
}
