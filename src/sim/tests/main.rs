//! The simulator, and the policies on it.

mod budget;
mod classic;
mod example_policy;
mod machine;
mod memory;
mod quirks;
mod real_machines;
mod replay;
mod requests;
mod scenarios;

/// The fenced blocks of one language in a page of the manual.
fn code_blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).collect()
}
