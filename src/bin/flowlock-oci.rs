fn main() -> std::process::ExitCode {
    flowlock::oci::main()
}
