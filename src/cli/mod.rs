//! The `padplan` command: arguments, paths and tables.

mod check;
mod export;
pub(crate) mod files;
mod fit;
mod ladder;
mod lookup;
mod output;
mod plan;
pub(crate) mod profile;
mod progress;
mod report;
mod score;
mod settings;
pub(crate) mod sources;
pub(crate) mod workload;

use std::ffi::OsString;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

const SUCCESS: u8 = 0;
const FAULT_FOUND: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Plans, proves and fits the padded shapes (buckets) that LLM runners compile before they serve.
#[derive(Parser, Debug)]
#[command(name = "padplan", bin_name = "padplan", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand, Debug)]
#[allow(clippy::large_enum_variant, reason = "built once")]
enum Command {
    /// Print a ladder of sizes by one of the runners' rules
    #[command(
        subcommand,
        after_help = "Example:\n  padplan ladder linear --min 1 --step 32 --max 100"
    )]
    Ladder(ladder::LadderCommand),
    Plan(plan::PlanArgs),
    Lookup(lookup::LookupArgs),
    Warmup(lookup::WarmupArgs),
    Check(check::CheckArgs),
    Export(export::ExportArgs),
    Fit(fit::FitArgs),
    Score(score::ScoreArgs),
    Curve(score::CurveArgs),
    Report(report::ReportArgs),
    #[command(flatten)]
    Workload(workload::WorkloadCommand),
    /// Read and prepare profiles
    #[command(subcommand)]
    Profile(profile::ProfileCommand),
    /// Print shell completions
    #[command(after_help = "Example:\n  padplan completions bash")]
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

/// Runs the command with `args`, the program's name first, and returns its exit status.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let parsed =
        take_negative_numbers(Cli::command()).try_get_matches_from(settings::join_values(args));
    let cli = match parsed.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { BAD_INPUT } else { SUCCESS };
        }
    };
    match dispatch(cli.command) {
        Ok(status) => status,
        Err(error) if files::is_closed_pipe(&error) => SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            BAD_INPUT
        }
    }
}

fn dispatch(command: Command) -> Result<u8> {
    match command {
        Command::Ladder(command) => command.run()?,
        Command::Plan(command) => command.run()?,
        Command::Lookup(command) => command.run()?,
        Command::Warmup(command) => command.run()?,
        Command::Check(command) => return Ok(if command.run()? { SUCCESS } else { FAULT_FOUND }),
        Command::Export(command) => command.run()?,
        Command::Fit(command) => command.run()?,
        Command::Score(command) => command.run()?,
        Command::Curve(command) => command.run()?,
        Command::Report(command) => command.run()?,
        Command::Workload(command) => command.run()?,
        Command::Profile(command) => command.run()?,
        Command::Completions { shell } => {
            // The generator panics if a write fails, so it gets a buffer.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "padplan", &mut script);
            files::write(None, |out| Ok(out.write_all(&script)?))?;
        }
    }
    Ok(SUCCESS)
}

/// Lets `--gap -8` be refused as a bad value of `--gap`, not as an unknown flag.
fn take_negative_numbers(command: clap::Command) -> clap::Command {
    command
        .mut_args(|arg| {
            let takes_values = arg.get_action().takes_values();
            arg.allow_negative_numbers(takes_values)
        })
        .mut_subcommands(take_negative_numbers)
}
