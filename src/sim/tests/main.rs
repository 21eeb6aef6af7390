//! The simulator, and the classic policies on it.

mod machine;
mod scenarios;
