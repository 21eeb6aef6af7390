fn main() -> std::process::ExitCode {
    seeker_daemon::main()
}
