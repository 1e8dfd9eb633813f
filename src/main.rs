//! The `vfsbox` command.

fn main() -> std::process::ExitCode {
    vfsbox::cli::main()
}
