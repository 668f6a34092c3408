//! The audit log: JSON Lines, appended before anything moves.

mod file;
mod redact;
mod runs;
mod shared;

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use rehop_broker::{Broker, Chain};
use rehop_core::text::escape;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::runs::AuditRuns;
use self::shared::SharedLog;
use crate::{Error, Filter, ParkingLot, access::LotSession, error::Result, local};

const VERSION: u32 = 1;
const IDS_PER_LINE: usize = 1_000;

/// Where replays, discards and imports are recorded, and in whose name.
///
/// A run writes a `start` line, `ids` lines before it touches those messages, and an `end` line.
/// Where the log cannot be written, nothing more moves. Where the vhost has the stream
/// `rehop.audit`, the `start` and `end` lines go there too; a failure of that is a warning.
#[derive(Debug, Clone)]
pub struct AuditLog {
    path: PathBuf,
    who: String,
    note: Option<String>,
    withholds_texts: bool,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AuditAction {
    Replay,
    RetryNow,
    Discard,
    Import,
    Apply,
    View,
}

/// One run's part of the log.
#[derive(Debug)]
pub struct AuditRun {
    file: File,
    path: PathBuf,
    shared: Option<SharedLog>,
    action: AuditAction,
    pub(crate) id: String,
}

impl AuditLog {
    /// The log in this file, in the name of the local user.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            who: local::user(),
            note: None,
            withholds_texts: false,
        }
    }

    /// Records this as who acted.
    #[must_use]
    pub fn who(mut self, who: impl Into<String>) -> Self {
        self.who = who.into();
        self
    }

    /// Records this with the run, such as the commit that fixed the cause.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.note = Some(note.into());
        self
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds to the note that the user gave.
    pub(crate) fn because(&self, reason: &str) -> Self {
        match &self.note {
            Some(note) => self.clone().note(format!("{reason}: {note}")),
            None => self.clone().note(reason),
        }
    }

    /// Keeps the texts of the filter out of the log.
    pub(crate) fn withhold_texts(mut self, withholds: bool) -> Self {
        self.withholds_texts |= withholds;
        self
    }

    pub(crate) async fn start(
        &self,
        action: AuditAction,
        session: &LotSession,
        filter: &Filter,
        options: Value,
    ) -> Result<AuditRun> {
        let lot = &session.lot;
        let mut facts = json!({
            "broker_user": lot.broker.username(),
            "where": session.place(),
            "filter": filter,
            "options": options,
        });
        if self.withholds_texts || lot.mask().is_some() {
            redact::withhold_texts(&mut facts["filter"]);
        }
        let (mut run, mut line) = self.start_run(action, facts)?;
        // A command reads no topology file, so it cannot know what a mask covers.
        if lot.known_mask.is_none() {
            redact::withhold_texts(&mut line["filter"]);
        }
        run.begin_sharing(
            SharedLog::find(&lot.broker, lot.management.as_ref()).await,
            &line,
        )
        .await;
        Ok(run)
    }

    /// Starts the entry of an apply that migrates or deletes.
    #[doc(hidden)]
    pub async fn start_apply(&self, broker: &Broker, facts: Value) -> Result<AuditRun> {
        let (mut run, line) = self.start_run(AuditAction::Apply, facts)?;
        run.begin_sharing(SharedLog::find(broker, None).await, &line)
            .await;
        Ok(run)
    }

    /// Records in the shared log, if there is one, that this message is about to be shown.
    #[doc(hidden)]
    pub async fn record_view(&self, lot: &ParkingLot, id: &str) -> Result<()> {
        let Some(shared) = SharedLog::find(&lot.broker, lot.management.as_ref()).await? else {
            return Ok(());
        };
        let facts = json!({
            "broker_user": lot.broker.username(),
            "where": {"vhost": lot.broker.vhost(), "queue": lot.lot.work_queue(), "lot": lot.lot.queue()},
            "filter": {"ids": [id]},
            "who": self.who,
        });
        shared
            .append(&line(&new_id(), AuditAction::View, "start", facts))
            .await
    }

    /// Also gives the line that it has written.
    fn start_run(&self, action: AuditAction, mut facts: Value) -> Result<(AuditRun, Value)> {
        let mut run = AuditRun {
            file: file::open(&self.path).map_err(Error::file("write the audit log", &self.path))?,
            path: self.path.clone(),
            shared: None,
            action,
            id: new_id(),
        };
        facts["who"] = self.who.as_str().into();
        facts["note"] = self.note.as_deref().into();
        let line = run.append("start", facts)?;
        run.sync()?;
        Ok((run, line))
    }
}

impl AuditRun {
    /// Records messages that are about to be moved.
    pub(crate) fn ids<T: Serialize>(&mut self, ids: &[T]) -> Result<()> {
        (ids.chunks(IDS_PER_LINE))
            .try_for_each(|ids| self.append("ids", json!({ "ids": ids })).map(drop))
    }

    /// Records the outcome, and which of the announced messages were not moved after all.
    pub async fn end(mut self, outcome: impl Serialize, not_moved: &[String]) -> Result<()> {
        let written = self.append("end", json!({ "outcome": outcome, "not_moved": not_moved }));
        let mut shared = line(&self.id, self.action, "end", json!({ "outcome": outcome }));
        redact::keep_counts(&mut shared["outcome"]);
        let synced = written.and_then(|_| self.sync());
        self.share(&shared).await;
        synced
    }

    /// Records a failure beside the counts so far. It matters more to the caller than a second
    /// one in the log.
    pub(crate) async fn fail(
        self,
        error: Error,
        mut outcome: Value,
        not_moved: &[String],
    ) -> Error {
        outcome["error"] = Chain(&error).to_string().into();
        let _ = self.end(outcome, not_moved).await;
        error
    }

    async fn begin_sharing(&mut self, found: Result<Option<SharedLog>>, start: &Value) {
        self.shared = found.inspect_err(warn).ok().flatten();
        self.share(start).await;
    }

    /// The local log has the run, and a broker that takes no message may need this very run.
    async fn share(&mut self, line: &Value) {
        if let Some(shared) = &self.shared
            && let Err(error) = shared.append(line).await
        {
            warn(&error);
            self.shared = None;
        }
    }

    fn sync(&self) -> Result<()> {
        match self.file.sync_data() {
            // A pipe or a terminal, such as /dev/stderr in a container, has nothing to sync.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
            synced => synced.map_err(Error::file("write the audit log", &self.path)),
        }
    }

    /// One write for each line, so that the lines of two processes do not mix.
    fn append(&mut self, event: &str, facts: Value) -> Result<Value> {
        let line = line(&self.id, self.action, event, facts);
        let text = rehop_core::text::escape_json(format!("{line}\n"));
        let written = self.file.write_all(text.as_bytes());
        written.map_err(Error::file("write the audit log", &self.path))?;
        Ok(line)
    }
}

fn line(run: &str, action: AuditAction, event: &str, mut facts: Value) -> Value {
    facts["version"] = VERSION.into();
    facts["time"] = Timestamp::now().to_string().into();
    facts["run"] = run.into();
    facts["action"] = json!(action);
    facts["event"] = event.into();
    facts
}

fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

fn warn(error: &Error) {
    let why = Chain(error).to_string();
    tracing::warn!(
        "this run is recorded in the local audit log only: {}",
        escape(&why)
    );
}
