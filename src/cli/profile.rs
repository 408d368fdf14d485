//! The profile commands.

#[derive(clap::Subcommand, Debug)]
pub(super) enum ProfileCommand {}

impl ProfileCommand {
    pub(super) fn run(&self) -> anyhow::Result<()> {
        match *self {}
    }
}
