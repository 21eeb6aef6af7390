fn main() -> std::process::ExitCode {
    seeker_logdecode::main()
}
