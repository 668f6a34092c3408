mod analysis;
mod audit;
mod authoring;
mod completions;
mod consume;
mod monitor;
mod parking;
mod provision;

use crate::{
    exit::{Exit, Result},
    terminal::say,
};

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "one is made for each process")]
pub(crate) enum Command {
    /// Write a commented starter topology file
    #[command(after_help = authoring::init::EXAMPLES)]
    Init(authoring::init::Args),
    /// Print the JSON Schema of topology files, for editors
    #[command(after_help = "Example:\n  rehop schema > rehop.schema.json")]
    Schema,
    /// Publish standard input as a message, now or later
    #[command(after_help = authoring::publish::EXAMPLES)]
    Publish(Box<authoring::publish::Args>),
    /// Find a file's mistakes, and every way in which a message could be lost; needs no broker
    #[command(after_help = analysis::check::EXAMPLES)]
    Check(analysis::check::Args),
    /// Draw a topology, as Mermaid or DOT
    #[command(after_help = analysis::graph::EXAMPLES)]
    Graph(analysis::graph::Args),
    /// Say where one message would go, and where each failure would take it
    #[command(after_help = analysis::route::EXAMPLES)]
    Route(analysis::route::Args),
    /// Write a topology file from a definitions file, or the topology operator's manifests
    #[command(after_help = analysis::import::EXAMPLES)]
    Import(analysis::import::Args),
    /// Write a topology file from a live vhost, or a definitions file from either
    #[command(after_help = analysis::export::EXAMPLES)]
    Export(analysis::export::Args),
    /// Show how the broker differs from a topology, and what an apply would do; changes nothing
    #[command(after_help = provision::plan::EXAMPLES)]
    Plan(provision::plan::Args),
    /// Make the broker match a topology, or change nothing if there is a conflict
    #[command(after_help = provision::apply::EXAMPLES)]
    Apply(provision::apply::Args),
    /// Derive the least permissions of each user in `services`; print them, or set them
    #[command(after_help = provision::permissions::EXAMPLES)]
    Permissions(provision::permissions::Args),
    #[command(flatten)]
    Consume(consume::Command),
    /// List every parking lot and error queue; look at, archive and discard their messages
    #[command(after_help = parking::EXAMPLES)]
    Parked(parking::Parked),
    Replay(parking::replay::Replay),
    RetryNow(parking::retry_now::RetryNow),
    Triage(parking::triage::Triage),
    Audit(audit::Audit),
    /// Show the counts of work queues and error queues, and the alerts
    #[command(after_help = monitor::status::EXAMPLES)]
    Status(monitor::status::Args),
    /// Print the alerts as Prometheus rules
    #[command(after_help = monitor::ALERTS_EXAMPLES)]
    Alerts(monitor::Files),
    /// Serve Prometheus metrics, a JSON API and the web console
    #[command(after_help = monitor::serve::EXAMPLES)]
    Serve(monitor::serve::Args),
    /// Print the script that completes rehop's commands in a shell
    Completions(completions::Args),
}

impl Command {
    pub(crate) async fn run(self) -> Result {
        match self {
            Self::Init(args) => args.run(),
            Self::Schema => {
                say!("{}", rehop_topology::json_schema().trim_end())?;
                Ok(Exit::Done)
            }
            Self::Publish(args) => args.run().await,
            Self::Check(args) => analysis::check::run(args),
            Self::Graph(args) => analysis::graph::run(args),
            Self::Route(args) => analysis::route::run(args),
            Self::Import(args) => analysis::import::run(args),
            Self::Export(args) => analysis::export::run(args).await,
            Self::Plan(args) => provision::plan::run(args).await,
            Self::Apply(args) => provision::apply::run(args).await,
            Self::Permissions(args) => provision::permissions::run(args).await,
            Self::Consume(command) => command.run().await,
            Self::Parked(command) => command.run().await,
            Self::Replay(args) => args.run().await,
            Self::RetryNow(args) => args.run().await,
            Self::Audit(args) => args.run().await,
            Self::Triage(args) => args.run().await,
            Self::Status(args) => monitor::status::run(args).await,
            Self::Alerts(files) => monitor::print_alerts(&files),
            Self::Serve(args) => monitor::serve::run(args).await,
            Self::Completions(arguments) => arguments.run(),
        }
    }
}
