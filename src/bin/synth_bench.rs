fn main() -> std::process::ExitCode {
    seeker_synth_bench::main()
}
