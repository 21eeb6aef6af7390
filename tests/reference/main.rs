//! Seeker against the outputs of the original programs, in `$SEEKER_TEST_DATA/vectors`.

mod algorithms;
mod tools;
