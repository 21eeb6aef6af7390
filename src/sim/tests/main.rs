//! The simulator, and the policies on it.

mod budget;
mod classic;
mod example_policy;
mod machine;
mod memory;
mod replay;
mod scenarios;
