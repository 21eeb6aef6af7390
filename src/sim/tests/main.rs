//! The simulator, and the classic policies on it.

mod classic;
mod example_policy;
mod machine;
mod memory;
mod replay;
mod scenarios;
