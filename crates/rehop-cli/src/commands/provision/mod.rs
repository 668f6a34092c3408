//! `plan` and `apply`.

mod apply;
mod plan;
mod progress;
mod record;
mod target;

use crate::exit::Result;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Show how the broker differs from a topology, and what an apply would do; changes nothing
    #[command(after_help = plan::EXAMPLES)]
    Plan(plan::Args),
    /// Make the broker match a topology, or change nothing if there is a conflict
    #[command(after_help = apply::EXAMPLES)]
    Apply(apply::Args),
}

impl Command {
    pub(crate) async fn run(self) -> Result {
        match self {
            Self::Plan(args) => plan::run(args).await,
            Self::Apply(args) => apply::run(args).await,
        }
    }
}
