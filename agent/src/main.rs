fn main() -> std::process::ExitCode {
    foreshock::commands::main()
}
