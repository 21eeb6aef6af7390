//! The simulator, and the classic policies on it.

mod classic;
mod machine;
mod scenarios;
