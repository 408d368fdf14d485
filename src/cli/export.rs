//! `padplan export`.

use std::path::{self, PathBuf};

use anyhow::{Result, bail};
use clap::Args;

use super::files;
use super::output::{OutputArgs, note};
use super::plan::load;
use crate::Runner;
use crate::plan::DEFAULT_RUNNER_PATH;

/// Print what to give the runner so that it builds exactly the plan
#[derive(Args, Debug)]
#[command(
    after_help = "For Gaudi, -o names the bucket file and the shell lines still go to standard output.

Example:
  padplan export plan.yaml -o buckets.txt --runner-path /etc/vllm/buckets.txt"
)]
pub(super) struct ExportArgs {
    /// The plan file
    plan: PathBuf,
    /// Gaudi: the name of the bucket file where the runner runs [default: the full name of -o]
    #[arg(long, value_name = "PATH")]
    runner_path: Option<String>,
    /// TPU: the server's own --additional-config, to merge into [default: the one in the plan]
    #[arg(long, value_name = "JSON")]
    additional_config: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
}

impl ExportArgs {
    pub(super) fn run(&self) -> Result<()> {
        let mut plan = load(&self.plan)?;
        if let Some(config) = &self.additional_config {
            let mut settings = plan.settings().clone();
            settings.set("additional_config", config, "--additional-config")?;
            plan = plan.with_settings(&settings)?;
        }
        let bucket_file = self.output.output.as_deref().filter(|_| plan.runner() == Runner::Gaudi);
        let local_path =
            bucket_file.map(path::absolute).transpose()?.map(|path| path.display().to_string());
        let export = plan.export(
            self.runner_path.as_deref().or(local_path.as_deref()).unwrap_or(DEFAULT_RUNNER_PATH),
        )?;
        if !export.covered {
            note("This plan is not covered; `padplan check` shows its gaps.");
        }
        let shell = export.to_shell()?;
        if plan.runner() != Runner::Gaudi {
            return self.output.emit(&export, |out| out.write_all(shell.as_bytes()));
        }
        match (bucket_file, &export.file) {
            (Some(path), Some(text)) => {
                files::write(Some(path), |out| Ok(out.write_all(text.as_bytes())?))?
            }
            (Some(_), None) => {
                bail!("{}; `padplan plan` on the file drops those buckets", export.notes.join("; "))
            }
            (None, Some(_)) => {
                note("The runner also needs the bucket file: write it with -o FILE.")
            }
            (None, None) => {}
        }
        if bucket_file == Some("-".as_ref()) {
            return Ok(());
        }
        OutputArgs { output: None, format: self.output.format }
            .emit(&export, |out| out.write_all(shell.as_bytes()))
    }
}
