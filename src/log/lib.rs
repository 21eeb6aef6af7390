//! Reads seeker's logs. `docs/log-format.md` describes the bytes.
//!
//! ```no_run
//! use seeker_log::{Reader, Record};
//!
//! for entry in Reader::new(std::fs::File::open("log_0")?) {
//!     match entry {
//!         Ok(entry) => {
//!             if let Record::Sch(quantum) = entry.record {
//!                 println!("{:?}: {} instructions", entry.at, quantum.instructions);
//!             }
//!         }
//!         // Reading carries on after damage, and ends after any other error.
//!         Err(error) => eprintln!("log_0: {error}"),
//!     }
//! }
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Items hidden from these pages are internal to seeker and may change in any release.

#![forbid(unsafe_code)]

mod codec;
mod frame;
mod name;
mod payload;
mod quantum;
mod read;
mod record;
mod varint;
mod write;

pub use name::Name;
pub use read::{ReadError, Reader};
pub use record::*;
#[doc(hidden)]
pub use {
    frame::MAGIC,
    payload::encode,
    write::{Limits, LogError, Writer, WriterOptions, WriterStatus},
};
