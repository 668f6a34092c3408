//! `rehop parked export`, `import` and `discard`.

use std::{
    fs::File,
    io::{self, Read},
    path::PathBuf,
};

use rehop_core::text::escape;
use rehop_parking::Keep;

use super::{
    Interrupt,
    args::{AuditArgs, MessageArgs, state_folder},
    explain, print,
};
use crate::{
    exit::{Error, Result},
    terminal::{note, print_json, say},
};

/// Copy parked messages to an archive that keeps every type and byte; they stay parked
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop parked export orders -o orders.jsonl
  rehop parked export orders --until 7d | gzip > old-orders.jsonl.gz")]
pub(crate) struct Export {
    /// Write this new file, synced to disk, in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    messages: MessageArgs,
}

/// Put the messages of an archive into a parking lot
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop parked import orders orders.jsonl
  zcat old-orders.jsonl.gz | rehop parked import orders - --id order-1042 --allow-expired")]
pub(crate) struct Import {
    /// Import the whole messages of an archive that was cut short
    #[arg(long)]
    partial: bool,

    /// Import messages that are older than the lot's retention
    #[arg(long)]
    allow_expired: bool,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    messages: MessageArgs,

    /// The archive, or - for standard input
    #[arg(help_heading = None)]
    file: Option<PathBuf>,

    #[command(flatten)]
    audit: AuditArgs,
}

/// Delete parked messages, after archiving them
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop parked discard orders --group 5d41402a --note 'test orders'
  rehop parked discard orders --until 29d --archive old-orders.jsonl --yes")]
pub(crate) struct Discard {
    /// Archive to this new file [default: one in ~/.local/state/rehop/discarded]
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,

    /// Keep no archive: the messages are gone for good
    #[arg(long, conflicts_with = "archive")]
    no_archive: bool,

    /// Only list what would be deleted
    #[arg(long)]
    dry_run: bool,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    messages: MessageArgs,

    #[command(flatten)]
    audit: AuditArgs,
}

impl Export {
    pub(super) async fn run(self) -> Result {
        let (lot, filter) = self.messages.open().await?;
        let (lot, interrupt) = Interrupt::guard(lot)?;
        let listing = lot.list(&filter).await.map_err(explain)?;
        interrupt.check()?;
        let (matched, depth) = (listing.len(), listing.depth());
        match self.output.filter(|path| path.as_os_str() != "-") {
            Some(path) => listing.export_to_file(&path),
            None => listing.export(io::stdout().lock()),
        }
        .map_err(explain)?;
        note!("exported {matched} of {depth} parked message(s)");
        Ok(interrupt.exit())
    }
}

impl Import {
    pub(super) async fn run(mut self) -> Result {
        let path = self
            .file
            .or_else(|| self.messages.lot.take_spare_word().map(PathBuf::from));
        let path = path.ok_or_else(|| Error::usage("name the archive, or - for standard input"))?;
        let (lot, filter) = self.messages.open().await?;
        let audit = self.audit.log()?;
        let unreadable = |error| Error::new(format!("cannot read {}: {error}", path.display()));
        let archive: Box<dyn Read + Send> = match path.as_os_str() == "-" {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(&path).map_err(unreadable)?),
        };
        self.audit.check_place(&lot).await?;
        let (lot, interrupt) = Interrupt::guard(lot)?;
        let import = (lot.import(&audit).filter(&filter))
            .allow_partial(self.partial)
            .allow_expired(self.allow_expired);
        let report = import.run(archive).await.map_err(explain)?;
        for notice in &report.notices {
            note!("note: {}", escape(notice));
        }
        match self.json {
            true => print_json(&report)?,
            false => say!("imported {} of {} message(s)", report.imported, report.read)?,
        }
        Ok(interrupt.exit())
    }
}

impl Discard {
    pub(super) async fn run(self) -> Result {
        let (lot, filter) = self.messages.open().await?;
        self.audit.check_place(&lot).await?;
        let (lot, interrupt) = Interrupt::guard(lot)?;
        let preview = lot.preview(&filter).await.map_err(explain)?;
        interrupt.check()?;
        if self.dry_run {
            return super::dry_run(&preview, self.json);
        }
        print::preview(&mut io::stderr(), &preview)?;
        let (keep, how) = match self.archive {
            Some(path) => (Keep::File(path), "Archive and delete"),
            None if self.no_archive => (Keep::Nothing, "Delete, with no archive,"),
            None => (
                Keep::InFolder(state_folder("--archive")?.join("discarded")),
                "Archive and delete",
            ),
        };
        let question = format!("{how} {} message(s)?", preview.matched);
        interrupt
            .confirm(&question, self.yes || preview.matched == 0)
            .await?;
        let report = lot
            .discard(&preview, keep, &self.audit.log()?)
            .await
            .map_err(explain)?;
        match (self.json, &report.archive) {
            (true, _) => print_json(&report)?,
            (_, Some(path)) => say!(
                "discarded {} message(s), archived in {}",
                report.discarded,
                path.display()
            )?,
            (_, None) => say!("discarded {} message(s)", report.discarded)?,
        }
        Ok(interrupt.exit())
    }
}
