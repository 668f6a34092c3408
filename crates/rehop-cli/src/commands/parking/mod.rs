//! The parking lot: `rehop parked`, `rehop replay` and `rehop triage`.

mod archive;
mod args;
mod edits;
mod look;
mod print;
mod progress;
pub(super) mod replay;
pub(super) mod retry_now;
pub(super) mod triage;
mod without_queue;

use rehop_broker::RefusalKind;
use rehop_parking::{ArchiveFault, Error as LotError, ParkingLot, Preview};
use tokio_util::sync::CancellationToken;

pub(super) use self::args::{LogArgs, moment};
use self::without_queue::OneOrAll;
use super::monitor::error_queues;
use crate::{
    exit::{Error, Exit, Result},
    terminal,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  rehop parked
  rehop parked groups orders
  rehop parked groups --from orders_error

With no command, it lists the lots and error queues of every vhost, and reads no message.";

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Parked {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    all: error_queues::Args,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Groups(OneOrAll<look::Groups>),
    List(OneOrAll<look::List>),
    Show(look::Show),
    Export(archive::Export),
    Import(archive::Import),
    Discard(archive::Discard),
}

impl Parked {
    pub(super) async fn run(self) -> Result {
        match self.command {
            Some(command) => command.run().await,
            None => self.all.run().await,
        }
    }
}

impl Command {
    async fn run(self) -> Result {
        match self {
            Self::Groups(OneOrAll::All(all)) | Self::List(OneOrAll::All(all)) => all.run().await,
            Self::Groups(OneOrAll::One(command)) => command.run().await,
            Self::List(OneOrAll::One(command)) => command.run().await,
            Self::Show(command) => command.run().await,
            Self::Export(command) => command.run().await,
            Self::Import(command) => command.run().await,
            Self::Discard(command) => command.run().await,
        }
    }
}

/// The first signal stops a command before its next step. It lets a scan finish, since one that is
/// killed can rotate the queue.
struct Interrupt(CancellationToken);

impl Interrupt {
    fn listen() -> Result<Self> {
        terminal::stop_on_signal().map(Self)
    }

    /// Listens, and has the signal stop all work on this lot.
    fn guard(lot: ParkingLot) -> Result<(ParkingLot, Self)> {
        let interrupt = Self::listen()?;
        Ok((lot.stop_on(interrupt.0.clone()), interrupt))
    }

    /// A signal that came too late to stop the work still keeps a script from going on.
    fn exit(&self) -> Exit {
        Exit::failed_if(self.0.is_cancelled())
    }

    fn check(&self) -> Result<()> {
        match self.0.is_cancelled() {
            true => Err(Error::new("interrupted; nothing was changed")),
            false => Ok(()),
        }
    }

    async fn confirm(&self, question: &str, yes: bool) -> Result<()> {
        let answer = self
            .0
            .run_until_cancelled(terminal::confirm(question, yes))
            .await;
        self.check()?;
        answer.unwrap_or(Ok(()))
    }
}

fn dry_run(preview: &Preview, as_json: bool) -> Result {
    match as_json {
        true => terminal::print_json(preview)?,
        false => print::preview(&mut std::io::stdout(), preview)?,
    }
    terminal::note!("dry run; nothing was changed");
    Ok(Exit::Done)
}

/// Adds the way out.
pub(super) fn explain(error: LotError) -> Error {
    let help = match &error {
        LotError::File { source, .. } => match source.kind() {
            std::io::ErrorKind::BrokenPipe => return Error::already_reported(),
            std::io::ErrorKind::AlreadyExists => "rehop never replaces an archive; name a new file",
            _ => "free some space, or name another place",
        },
        LotError::NoQueue { .. } => {
            "name the work queue, and rehop adds `.parked`; name any other dead-letter queue with --from"
        }
        LotError::Busy { .. } => "try again when it is free, or pass --wait 10m",
        LotError::UnsafeToLook { .. } => {
            "give it a delivery limit of 2147483647 and no delayed retry, name a management API that answers with --management-url, or pass --accept-unsafe-look"
        }
        LotError::NoRungs { .. } => {
            "name a work queue of rehop's, and a management API that answers with --management-url"
        }
        LotError::Migrating { .. } => "finish the migration with `rehop apply --migrate`",
        LotError::Hidden { .. } => "try again when they are back, or pass --wait 10m",
        LotError::UnsafeToSend { .. } => {
            "nothing was sent; mend that, give the queue a dead-letter exchange, or send fewer with --limit"
        }
        LotError::Unsupported { .. } => "shovel its messages to a plain queue, and look there",
        LotError::KeyWouldChange { .. } => {
            "give the user configure, write and read permission on that exchange, and write permission on the queue"
        }
        LotError::PastRetention { .. } => {
            "leave them out with --since, or pass --allow-expired; nothing was imported"
        }
        LotError::Archive(ArchiveFault::Truncated { .. }) => {
            "find the whole archive, or pass --partial to import the whole messages; nothing was imported"
        }
        LotError::Archive(_) => "nothing was imported",
        LotError::Refused { source, .. } if source.kind == RefusalKind::AccessRefused => {
            "docs/permissions.md lists the permissions that it takes"
        }
        _ => return error.into(),
    };
    Error::from(error).help(help)
}
