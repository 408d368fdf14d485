//! `padplan report`.

/// Write one offline page that compares plans with stock
#[derive(clap::Args, Debug)]
pub(super) struct ReportArgs {}

impl ReportArgs {
    pub(super) fn run(&self) -> anyhow::Result<()> {
        anyhow::bail!("the report is not built yet")
    }
}
