#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| seeker_linux::fuzz::journal(bytes));
