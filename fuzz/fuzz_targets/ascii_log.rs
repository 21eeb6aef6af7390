#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| seeker_analysis::fuzz::ascii_log(bytes));
