//! decodelog and the tools that read logs and tables, as their users run them.

mod decode;
mod jobs;
mod launch;
mod pull;
mod runs;
mod support;
mod tables;
mod views;
