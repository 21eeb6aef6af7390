//! seekerd and its commands, as far as they go without governing. The lab has the rest.

mod accounts;
mod bills;
mod budgets;
mod cap;
mod control;
mod doctor;
mod start;
#[allow(dead_code)]
#[path = "../logs/support.rs"]
mod support;
mod surface;
mod whole_machine;
