//! The workload commands.

#[derive(clap::Subcommand, Debug)]
pub(super) enum WorkloadCommand {}

impl WorkloadCommand {
    pub(super) fn run(&self) -> anyhow::Result<()> {
        match *self {}
    }
}
