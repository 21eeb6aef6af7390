mod full_disk;
mod reader;
mod samples;
mod writer;
