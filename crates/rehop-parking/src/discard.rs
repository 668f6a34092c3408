use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::{
    AuditLog, Error, ParkingLot, Selection,
    access::{LotSession, Purpose, Tag, UnackedScan},
    archive::ArchiveFile,
    audit::{AuditAction, AuditRun},
    error::Result,
    lot::detached,
};

/// A stop takes effect after this many deletes.
const BATCH: usize = 500;

/// What is kept of messages that are discarded or edited.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// An archive in this file, which must not exist yet.
    File(PathBuf),
    /// An archive in this folder, named after the lot and the time.
    InFolder(PathBuf),
    /// Nothing but their ids in the audit log.
    Nothing,
}

/// What a discard did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DiscardReport {
    /// The run's id in the audit log.
    pub id: String,
    /// The messages in the lot before.
    pub depth_before: u64,
    /// Those that were deleted.
    pub discarded: u64,
    /// The archive, if one was written.
    pub archive: Option<PathBuf>,
}

/// How far a discard has come.
#[derive(Default)]
struct Progress {
    depth_before: u64,
    selected: u64,
    /// Acked. They are certainly gone only once the lot has been released.
    acked: u64,
    archive: Option<PathBuf>,
}

impl ParkingLot {
    /// Deletes the selected messages. None is deleted before all are in the archive, on disk.
    pub async fn discard(
        &self,
        selection: impl Into<Selection>,
        keep: Keep,
        audit: &AuditLog,
    ) -> Result<DiscardReport> {
        let (lot, selection, audit) = (self.clone(), selection.into(), audit.clone());
        detached(async move {
            let mut session = LotSession::open(&lot, Purpose::Discard).await?;
            let report = run(&mut session, &selection, keep, &audit).await;
            session.close().await;
            report
        })
        .await
    }
}

async fn run(
    session: &mut LotSession,
    selection: &Selection,
    keep: Keep,
    audit: &AuditLog,
) -> Result<DiscardReport> {
    let archive = keep.path(session.queue());
    // With no archive, the run may be meant to erase what its filter names.
    let audit = audit.clone().withhold_texts(archive.is_none());
    let options = json!({ "archive": archive.as_ref().map(|path| path.to_string_lossy()) });
    let mut log = audit
        .start(AuditAction::Discard, session, &selection.filter, options)
        .await?;
    let mut progress = Progress::default();
    let discarding = async {
        session.lot.check_stop()?;
        let mut scan = UnackedScan::begin(session).await?;
        let deleting = async {
            let chosen = choose(&mut scan, session, selection, archive, &mut progress).await?;
            delete(&mut scan, session, &chosen, &mut log, &mut progress).await
        };
        let deleted = deleting.await;
        Ok((deleted, scan.release(session).await))
    };
    let (deleted, released) = discarding
        .await
        .unwrap_or_else(|error| (Err(error), Ok(())));
    let mut outcome = json!({"depth_before": progress.depth_before, "discarded": progress.acked});
    let error = match (deleted, released) {
        (Ok(()), Ok(())) => {
            let report = DiscardReport {
                id: log.id.clone(),
                depth_before: progress.depth_before,
                discarded: progress.acked,
                archive: progress.archive,
            };
            return log.end(outcome, &[]).await.map(|()| report);
        }
        (Err(error), Ok(())) => error,
        (Ok(()) | Err(Error::Interrupted { .. }), Err(error)) | (Err(error), Err(_)) => {
            (outcome["discarded"], outcome["in_doubt"]) = (0.into(), progress.acked.into());
            error
        }
    };
    Err(log.fail(error, outcome, &[]).await)
}

/// Reads the lot, and gives the tag and the id of each selected message once all are archived.
async fn choose(
    scan: &mut UnackedScan,
    session: &LotSession,
    selection: &Selection,
    path: Option<PathBuf>,
    progress: &mut Progress,
) -> Result<Vec<(Tag, String)>> {
    let mut archive = path.as_deref().map(ArchiveFile::create).transpose()?;
    let (mut picker, mut chosen) = (selection.picker(), Vec::new());
    while let Some((tag, message, _)) = scan.next(session).await? {
        session.lot.check_stop()?;
        if picker.takes(&message, message.raw.identity()) {
            if let Some(archive) = &mut archive {
                archive.add(&message)?;
            }
            chosen.push((tag, message.shown().id().into_owned()));
        }
    }
    (progress.depth_before, progress.selected) = (scan.taken(), chosen.len() as u64);
    if let Some(archive) = archive.filter(|_| !chosen.is_empty()) {
        archive.finish_in_background().await?;
        progress.archive = path;
    }
    Ok(chosen)
}

async fn delete(
    scan: &mut UnackedScan,
    session: &LotSession,
    chosen: &[(Tag, String)],
    log: &mut AuditRun,
    progress: &mut Progress,
) -> Result<()> {
    for batch in chosen.chunks(BATCH) {
        if session.lot.stop.is_cancelled() {
            return Err(progress.interrupted());
        }
        let (tags, ids): (Vec<_>, Vec<_>) = batch.iter().map(|(tag, id)| (*tag, id)).unzip();
        log.ids(&ids)?;
        progress.acked += tags.len() as u64;
        scan.ack(&tags).await?;
        scan.wait_for_acks().await?;
    }
    Ok(())
}

impl Keep {
    /// The archive's file, if there is to be one.
    pub(crate) fn path(&self, lot: &str) -> Option<PathBuf> {
        match self {
            Self::File(path) => Some(path.clone()),
            Self::InFolder(folder) => Some(folder.join(archive_name(lot))),
            Self::Nothing => None,
        }
    }
}

impl Progress {
    fn interrupted(&self) -> Error {
        let mut progress = format!(
            "{} of {} message(s) were discarded",
            self.acked, self.selected
        );
        if let Some(path) = &self.archive {
            progress += &format!(", and all are archived in {}", path.display());
        }
        Error::Interrupted {
            done: self.acked,
            progress,
        }
    }
}

fn archive_name(queue: &str) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    let plain = |c| Some(c).filter(is_plain).unwrap_or('_');
    let name: String = queue.chars().take(100).map(plain).collect();
    let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ");
    format!("{time}-{name}.jsonl")
}
