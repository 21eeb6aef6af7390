//! Writes manual pages and shell completions, from the programs' own options, under a `share` folder.
//!
//! Internal to seeker: only `packaging/build` runs it.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::{Generator, Shell};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

const SHELLS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Zsh, "zsh/site-functions"),
    (Shell::Fish, "fish/vendor_completions.d"),
];

fn create(folder: &Path, name: &str) -> Result<File> {
    let file = fs::create_dir_all(folder).and_then(|()| File::create(folder.join(name)));
    file.with_context(|| format!("cannot write {name} in {}", folder.display()))
}

/// A page for `command`, and one for each command below it.
fn write_pages(command: &Command, family: &[&str], folder: &Path) -> Result<()> {
    // The generator would run the examples' lines together, under the heading "Extra".
    let bare = command.clone().before_help(None::<&str>).after_help(None::<&str>);
    let page = Man::new(bare).manual("Seeker Manual");
    let page = page.source(concat!("seeker ", env!("CARGO_PKG_VERSION")));
    let mut file = create(folder, &page.get_filename())?;
    page.render(&mut file)?;

    let mut rest = Roff::new();
    if let Some(examples) = command.get_after_help().map(ToString::to_string) {
        rest.control("SH", ["EXAMPLES"]).control("nf", []);
        for line in examples.lines().filter(|&line| line != "Examples:") {
            rest.text([roman(line.strip_prefix("  ").unwrap_or(line))]);
        }
        rest.control("fi", []);
    }
    rest.control("SH", ["SEE ALSO"]);
    for &program in family {
        rest.text([bold(program), roman("(1),")]);
    }
    rest.text([roman("and the manual in /usr/share/doc/seeker")]).to_writer(&mut file)?;

    let mut below = command.get_subcommands().filter(|command| !command.is_hide_set());
    below.try_for_each(|command| write_pages(command, family, folder))
}

fn write_all(share: &Path) -> Result<()> {
    let programs = [
        seeker_daemon::Options::command(),
        seeker_cli::Cli::command(),
        seeker_logdecode::Options::command(),
        seeker_synth_bench::Options::command(),
    ];
    let family = programs.each_ref().map(Command::get_name);
    for (program, name) in programs.iter().zip(family) {
        let mut program = program.clone().disable_help_subcommand(true).bin_name(name);
        program.build();
        write_pages(&program, &family, &share.join("man/man1"))?;
        for (shell, folder) in SHELLS {
            let file = if shell == Shell::Bash { name.into() } else { shell.file_name(name) };
            shell.try_generate(&program, &mut create(&share.join(folder), &file)?)?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    write_all(std::env::args_os().nth(1).context("usage: seeker-manuals SHARE_DIR")?.as_ref())
}

#[test]
fn nested_commands_have_pages_and_complete_in_bash() {
    let share = tempfile::tempdir().unwrap();
    write_all(share.path()).unwrap();
    for program in ["seekerd", "seeker", "decodelog", "synth_bench"] {
        assert!(share.path().join(format!("man/man1/{program}.1")).exists(), "{program}");
    }
    let page = fs::read_to_string(share.path().join("man/man1/seeker-power-bench.1")).unwrap();
    assert!(page.contains(".SH EXAMPLES\n.nf\nseeker power bench\n"), "{page}");

    let script = ". ./seeker; COMP_WORDS=(seeker ptop --db-b) COMP_CWORD=2
                  _seeker seeker --db-b ptop; echo $COMPREPLY";
    let mut bash = std::process::Command::new("bash");
    bash.args(["-c", script]).current_dir(share.path().join(SHELLS[0].1));
    assert_eq!(bash.output().unwrap().stdout, b"--db-buffer\n");
}
