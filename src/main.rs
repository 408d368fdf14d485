//! The `padplan` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(padplan::cli::run(std::env::args_os()))
}
