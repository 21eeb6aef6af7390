//! How a program ends.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

/// Whether `error` only says that whoever read our output has left, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// Prints a line on standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

/// Reports a failure under the program's name, and ends quietly on a closed pipe.
pub fn exit_code(program: &str, result: anyhow::Result<ExitCode>) -> ExitCode {
    match result {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            warn(format_args!("{program}: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
