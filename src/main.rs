fn main() -> std::process::ExitCode {
    flowlock::cli::main()
}
