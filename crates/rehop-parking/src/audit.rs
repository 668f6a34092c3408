//! The audit log: JSON Lines, appended before anything moves.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Error, Filter, access::LotSession, error::Result, local};

const VERSION: u32 = 1;
const IDS_PER_LINE: usize = 1_000;
/// How far back [`AuditLog::recent`] reads.
const TAIL_BYTES: u64 = 16 << 20;

/// Where replays, discards and imports are recorded, and in whose name.
///
/// A run writes a `start` line, `ids` lines before it touches those messages, and an `end` line.
/// Where the log cannot be written, nothing more moves.
#[derive(Debug, Clone)]
pub struct AuditLog {
    path: PathBuf,
    who: String,
    note: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AuditAction {
    Replay,
    Discard,
    Import,
    Apply,
}

/// One run's part of the log.
#[derive(Debug)]
pub struct AuditRun {
    file: File,
    path: PathBuf,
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

    /// The latest runs, newest first: each `start` line, with the `outcome` of its `end` line if
    /// it has one. Only the last 16 MiB of the file are read.
    #[doc(hidden)]
    pub fn recent(&self, limit: usize) -> Result<Vec<Value>> {
        let tail = match read_tail(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other.map_err(Error::file("read the audit log", &self.path))?,
        };
        let (mut runs, mut ends) = (Vec::new(), Vec::<Value>::new());
        let lines = tail.rsplit(|byte| *byte == b'\n');
        for mut line in lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
            if runs.len() == limit {
                break;
            } else if line["event"] == "end" {
                ends.push(line);
            } else if line["event"] == "start" {
                if let Some(at) = ends.iter().position(|end| end["run"] == line["run"]) {
                    line["outcome"] = ends.swap_remove(at)["outcome"].take();
                }
                runs.push(line);
            }
        }
        Ok(runs)
    }

    /// Adds to the note that the user gave.
    pub(crate) fn because(&self, reason: &str) -> Self {
        match &self.note {
            Some(note) => self.clone().note(format!("{reason}: {note}")),
            None => self.clone().note(reason),
        }
    }

    pub(crate) fn start(
        &self,
        action: AuditAction,
        session: &LotSession,
        filter: &Filter,
        options: Value,
    ) -> Result<AuditRun> {
        let facts = json!({
            "broker_user": session.lot.broker.username(),
            "where": session.place(),
            "filter": filter,
            "options": options,
        });
        self.start_run(action, facts)
    }

    /// Starts the entry of an apply that migrates or deletes.
    #[doc(hidden)]
    pub fn start_apply(&self, facts: Value) -> Result<AuditRun> {
        self.start_run(AuditAction::Apply, facts)
    }

    fn start_run(&self, action: AuditAction, mut facts: Value) -> Result<AuditRun> {
        let mut run = AuditRun {
            file: open(&self.path).map_err(Error::file("write the audit log", &self.path))?,
            path: self.path.clone(),
            action,
            id: uuid::Uuid::now_v7().to_string(),
        };
        facts["who"] = self.who.as_str().into();
        facts["note"] = self.note.as_deref().into();
        run.append("start", facts)?;
        run.sync()?;
        Ok(run)
    }
}

impl AuditRun {
    /// Records messages that are about to be moved.
    pub(crate) fn ids<T: Serialize>(&mut self, ids: &[T]) -> Result<()> {
        (ids.chunks(IDS_PER_LINE)).try_for_each(|ids| self.append("ids", json!({ "ids": ids })))
    }

    /// Records the outcome, and which of the announced messages were not moved after all.
    pub fn end(mut self, outcome: impl Serialize, not_moved: &[String]) -> Result<()> {
        self.append("end", json!({ "outcome": outcome, "not_moved": not_moved }))?;
        self.sync()
    }

    /// Records a failure beside the counts so far. It matters more to the caller than a second
    /// one in the log.
    pub(crate) fn fail(self, error: Error, mut outcome: Value, not_moved: &[String]) -> Error {
        outcome["error"] = rehop_broker::Chain(&error).to_string().into();
        let _ = self.end(outcome, not_moved);
        error
    }

    fn sync(&self) -> Result<()> {
        match self.file.sync_data() {
            // A pipe or a terminal, such as /dev/stderr in a container, has nothing to sync.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
            synced => synced.map_err(Error::file("write the audit log", &self.path)),
        }
    }

    /// One write for each line, so that the lines of two processes do not mix.
    fn append(&mut self, event: &str, mut line: Value) -> Result<()> {
        line["version"] = VERSION.into();
        line["time"] = Timestamp::now().to_string().into();
        line["run"] = self.id.as_str().into();
        line["action"] = json!(self.action);
        line["event"] = event.into();
        let line = rehop_core::text::escape_json(format!("{line}\n"));
        let written = self.file.write_all(line.as_bytes());
        written.map_err(Error::file("write the audit log", &self.path))
    }
}

fn open(path: &Path) -> io::Result<File> {
    local::create_folder_of(path)?;
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    // A full disk may have cut the last line short, which must not spoil the next one.
    let ends_in = |mut file: File| {
        let mut last = [0];
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last).map(|()| last[0])
    };
    let is_regular = file.metadata()?.is_file();
    if is_regular
        && File::open(path)
            .and_then(ends_in)
            .is_ok_and(|last| last != b'\n')
    {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

fn read_tail(path: &Path) -> io::Result<Vec<u8>> {
    let length = fs::metadata(path)?.len();
    let mut tail = Vec::new();
    if length > 0 {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES)))?;
        file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    }
    Ok(tail)
}
