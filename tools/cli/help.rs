//! `seeker --help`, which lists the commands by purpose.

use std::fmt::Write;

use clap::Command;

/// Each heading, and the commands under it. Add a new command to the group that it serves.
const GROUPS: [(&str, &[&str]); 8] = [
    ("Try it on this machine", &["doctor", "trial", "compare"]),
    ("See what it does", &["status", "top", "report", "jobs"]),
    ("Steer the daemon", &["budget", "cap", "pause", "resume", "rotate", "stop", "restore"]),
    ("Run it across a cluster", &["slurm", "pods", "site", "feed"]),
    ("Measure, with or without the daemon", &["power", "ptop", "monitor", "plog"]),
    ("Experiment and simulate", &["profile", "evaluate", "sweep", "model", "launch"]),
    ("Choose speeds by hand", &["hint", "speed", "pattern"]),
    ("Work on logs and tables", &["export", "pull", "interp", "smooth", "maxmin", "csv2tsv"]),
];

/// Gives `seeker` its grouped list: clap has headings for options, but only one for commands.
pub fn grouped(seeker: Command) -> Command {
    let (heading, literal) = (seeker.get_styles().get_header(), seeker.get_styles().get_literal());
    let width = seeker.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);
    let mut page = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        let _ = writeln!(page, "\n{heading}{title}:{heading:#}");
        // A feature that is switched off takes its command away.
        for command in names.iter().filter_map(|name| seeker.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
            let _ = writeln!(page, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    let _ = write!(page, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    seeker.help_template(page)
}

#[test]
fn the_help_lists_each_command_once() {
    use clap::CommandFactory;

    let help = grouped(crate::Cli::command()).render_help().to_string();
    for command in crate::Cli::command().get_subcommands().filter(|command| !command.is_hide_set())
    {
        let name = command.get_name();
        let rows = help.matches(&format!("\n  {name} ")).count();
        assert_eq!(rows, 1, "put `{name}` in one of the GROUPS in tools/cli/help.rs");
    }
}
