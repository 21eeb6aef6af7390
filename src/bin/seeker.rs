fn main() -> std::process::ExitCode {
    seeker_cli::main()
}
