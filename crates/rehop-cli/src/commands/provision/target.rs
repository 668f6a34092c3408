//! What `plan` and `apply` share: the files, the broker, and how a plan is printed.

use std::{collections::BTreeSet, io::Write, path::PathBuf};

use anstyle::{AnsiColor, Style};
use rehop_broker::{
    Broker,
    management::{Management, ManagementError},
};
use rehop_topology::{Plan, ProvisionError, Provisioner, Topology, objects::ObjectName};

use crate::{
    broker_args::BrokerArgs,
    exit::{Error, Result},
    topology_args,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Target {
    /// Topology files, or folders of them; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Also remove what has this file's `owner` and is no longer in it; never a queue in use
    #[arg(long)]
    prune: bool,

    /// Replace a queue that differs, and move its messages by way of a holding queue
    #[arg(long)]
    migrate: bool,

    /// List every part of a new ladder, which is otherwise one line
    #[arg(long)]
    full: bool,

    /// Migrate only this queue and its ladder, and leave the others for later; repeatable
    #[arg(
        long,
        value_name = "QUEUE",
        requires = "migrate",
        conflicts_with = "prune"
    )]
    only: Vec<String>,

    /// Make the file's objects that exist its `owner`'s, without changing them
    #[arg(long)]
    adopt: bool,

    /// Only this owner's part of the files
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,

    /// Print the result as JSON
    #[arg(long)]
    pub(super) json: bool,

    #[command(flatten)]
    broker: BrokerArgs,
}

impl Target {
    pub(super) fn broker(&self) -> Result<Broker> {
        self.broker.broker(None)
    }

    /// Keeps what `--owner` names, and sees that `--only` names queues of it.
    fn select(&self, mut topologies: Vec<Topology>) -> Result<Vec<Topology>> {
        if let Some(owner) = &self.owner {
            let own: Vec<_> = topologies
                .iter()
                .filter_map(|it| it.of_owner(owner))
                .collect();
            if own.is_empty() {
                let known = BTreeSet::from_iter(topologies.iter().flat_map(Topology::owners));
                let help = match Vec::from_iter(known).join(", ") {
                    known if known.is_empty() => "they name no owner".to_owned(),
                    known => format!("their owners are {known}"),
                };
                return Err(Error::usage(format!("the files have no owner {owner:?}")).help(help));
            }
            topologies = own;
        }
        for queue in &self.only {
            let object = ObjectName::Queue(queue.clone());
            let mut origins = topologies.iter().filter_map(|it| it.origin(&object));
            if !origins.any(|it| {
                it.parent
                    .as_ref()
                    .is_none_or(|parent| parent.name() == queue)
            }) {
                let help =
                    "name it as the file does; a work queue takes its rungs and its lot along";
                return Err(
                    Error::usage(format!("the files declare no queue {queue:?}")).help(help),
                );
            }
        }
        Ok(topologies)
    }

    /// The topologies in the order of their vhosts, which is the order in which they are locked.
    pub(super) fn load(&self) -> Result<(Provisioner, Vec<Topology>)> {
        let mut topologies = self.select(topology_args::load_all(&self.files)?)?;
        let broker = self.broker()?;
        let vhost = |topology: &Topology| topology.vhost().unwrap_or(broker.vhost()).to_owned();
        topologies.sort_by_key(vhost);
        if topologies
            .windows(2)
            .any(|pair| vhost(&pair[0]) == vhost(&pair[1]))
        {
            let message = format!(
                "some documents name vhost {:?}, and others get it from the URL",
                broker.vhost()
            );
            return Err(Error::new(message).help("name the vhost in all of them, or in none"));
        }

        let provisioner = Provisioner::new(broker.clone());
        let provisioner = match Management::new(&broker, self.broker.management_url()) {
            Ok(management) => provisioner.with_management(management),
            Err(ManagementError::NoAddress { .. }) => provisioner,
            Err(error @ ManagementError::InvalidAddress { .. }) => {
                return Err(Error::usage(error.to_string()));
            }
            Err(error) => return Err(error.into()),
        };
        Ok((
            provisioner
                .with_prune(self.prune)
                .with_migrate(self.migrate)
                .with_only(self.only.clone())
                .with_adopt(self.adopt),
            topologies,
        ))
    }

    /// The plans for people. They are in the order of the topologies that they were made from.
    pub(super) fn text(&self, plans: &[&Plan], topologies: &[Topology]) -> String {
        let each = plans
            .iter()
            .zip(topologies)
            .map(|(plan, topology)| match self.full {
                true => plan.to_string(),
                false => plan.folded(topology),
            });
        Vec::from_iter(each).join("\n\n")
    }
}

pub(super) fn print(text: &str) -> Result<()> {
    let mut out = anstream::stdout().lock();
    for line in text.lines() {
        let style = match line.strip_prefix("  ").unwrap_or(line).split(' ').next() {
            Some("+") => AnsiColor::Green.on_default(),
            Some("-") => AnsiColor::Red.on_default(),
            Some("!") => AnsiColor::Red.on_default().bold(),
            Some("~" | "warning:" | "extra:" | "permissions:") => AnsiColor::Yellow.on_default(),
            Some("=") => Style::new().dimmed(),
            _ => Style::new(),
        };
        writeln!(out, "{style}{line}{style:#}")?;
    }
    Ok(())
}

/// The error, with the flag that leads out of it.
pub(super) fn explain(error: ProvisionError) -> Error {
    let help = match &error {
        ProvisionError::NeedsManagement { .. } => {
            "pass --management-url http://HOST:15672, or set REHOP_MANAGEMENT_URL"
        }
        ProvisionError::DifferentBrokers { .. } => "check --url and --management-url",
        ProvisionError::Locked { .. } => "wait for it to end, or raise --lock-timeout",
        ProvisionError::PruneWithoutOwner => {
            "add `owner: NAME` to the file; what is created from then on is marked with it"
        }
        ProvisionError::AdoptWithoutOwner => "add `owner: NAME` to the file",
        ProvisionError::PruneEverything => "check the file's path and content",
        ProvisionError::Connect(rehop_broker::ConnectError::VhostRefused { .. }) => {
            "`apply` creates a missing vhost when it has the management API and an administrator"
        }
        ProvisionError::Disconnected { .. }
        | ProvisionError::TimedOut { .. }
        | ProvisionError::Stopped => "run it again: an apply goes on from whatever the broker has",
        _ => return error.into(),
    };
    Error::from(error).help(help)
}
