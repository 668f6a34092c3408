use std::{collections::VecDeque, io::Read, time::Duration};

use jiff::Timestamp;
use lapin::types::AMQPValue;
use rehop_broker::{Outgoing, Pending, Publisher};
use rehop_core::headers;
use serde::Serialize;
use serde_json::json;

use crate::{
    ArchiveFault, AuditLog, Error, Filter, ParkedMessage, ParkingLot,
    access::{Load, LotSession, PublishTarget, Role},
    archive,
    audit::{AuditAction, AuditRun},
    error::Result,
    filter::before,
    lot::detached,
    spool::{Slot, Spool},
};

const BATCH: usize = 256;
const BATCH_BYTES: usize = 8 << 20;

/// An import that is about to run. See [`ParkingLot::import`].
#[derive(Debug)]
#[must_use]
pub struct Import {
    lot: ParkingLot,
    audit: AuditLog,
    filter: Filter,
    allows_partial: bool,
    allows_expired: bool,
}

/// What an import did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ImportReport {
    /// The run's id in the audit log.
    pub id: String,
    /// The messages in the archive.
    pub read: u64,
    /// Those that are now in the lot.
    pub imported: u64,
    /// What the user should know, such as that the retention could not be checked.
    pub notices: Vec<String>,
}

/// The whole archive is read before anything is sent, so that a fault in it imports nothing.
#[derive(Default)]
struct Contents {
    spool: Spool,
    messages: Vec<(Slot, Option<Timestamp>)>,
    report: ImportReport,
}

impl ParkingLot {
    /// Puts the messages of an archive at the end of the lot, as they were.
    pub fn import(&self, audit: &AuditLog) -> Import {
        Import {
            lot: self.clone(),
            audit: audit.clone(),
            filter: Filter::default(),
            allows_partial: false,
            allows_expired: false,
        }
    }
}

impl Import {
    /// Takes only the messages that match.
    pub fn filter(mut self, filter: &Filter) -> Self {
        self.filter = filter.clone();
        self
    }

    /// Takes the whole messages of an archive that was cut short.
    pub fn allow_partial(mut self, allows_partial: bool) -> Self {
        self.allows_partial = allows_partial;
        self
    }

    /// Takes messages that are older than the lot's retention.
    pub fn allow_expired(mut self, allows_expired: bool) -> Self {
        self.allows_expired = allows_expired;
        self
    }

    /// Reads the archive to its end, and then imports it.
    pub async fn run(self, archive: impl Read + Send + 'static) -> Result<ImportReport> {
        detached(async move {
            let lot = self.lot.clone();
            let reading = tokio::task::spawn_blocking(move || (self.read(archive), self));
            // A read can block for ever, and a signal may be what cut the archive short.
            let read = lot.stop.run_until_cancelled(reading).await;
            lot.check_stop()?;
            let (contents, import) = read.and_then(|it| it.ok()).ok_or(Error::CutShort)?;
            let contents = contents?;
            let mut session = LotSession::connect(&import.lot).await?;
            let report = import.send(&mut session, contents).await;
            session.close().await;
            report
        })
        .await
    }

    fn read(&self, archive: impl Read) -> Result<Contents> {
        let mut contents = Contents::default();
        let read = archive::read(archive, |raw| {
            self.lot.check_stop()?;
            let message = ParkedMessage::read(raw, &self.lot.lot);
            contents.report.read += 1;
            if self.filter.takes(&message, contents.messages.len() as u64) {
                let slot = contents.spool.put(&message.raw)?;
                contents.messages.push((slot, message.parked_at()));
            }
            Ok(())
        });
        match read {
            Err(Error::Archive(fault @ ArchiveFault::Truncated { .. })) if self.allows_partial => {
                contents.report.notices.push(fault.to_string());
            }
            other => other?,
        }
        Ok(contents)
    }

    async fn send(&self, session: &mut LotSession, mut contents: Contents) -> Result<ImportReport> {
        if !self.allows_expired {
            match session.retention().await {
                Ok(Some(retention)) => self.check_ages(&contents, retention)?,
                Ok(None) => {}
                Err(why) => (contents.report.notices).push(format!(
                    "ages were not checked against the retention: {why}"
                )),
            }
        }
        let options = json!({"partial": self.allows_partial, "expired": self.allows_expired});
        let mut log = (self.audit)
            .start(AuditAction::Import, session, &self.filter, options)
            .await?;
        contents.report.id.clone_from(&log.id);
        let queue = self.lot.lot.queue();
        let target = match self.lot.lot.names() {
            Some(names) => Ok(PublishTarget::Ladder(names.parking_exchange())),
            None => {
                PublishTarget::open(session, queue, &format!("{queue}.import.{}", log.id)).await
            }
        };
        let mut not_moved = Vec::new();
        let sending = async {
            let target = target?;
            if let PublishTarget::Default { denied, .. } = &target {
                let notice = format!("routing keys changed: this user may not bind {denied:?}");
                contents.report.notices.push(notice);
            }
            let publisher = Publisher::new(self.lot.broker.clone(), "rehop parked import");
            let sent = async {
                let mut load = Load::default();
                (contents.messages.iter()).for_each(|(slot, _)| load.add(slot.bytes()));
                let notice = session.check_destination(queue, Role::Lot, &target, load);
                contents.report.notices.extend(notice.await?);
                (self.publish(&publisher, &target, &mut contents, &mut log, &mut not_moved)).await
            }
            .await;
            publisher.close().await;
            target.close(session).await;
            sent
        };
        match sending.await {
            Ok(()) => log
                .end(&contents.report, &[])
                .await
                .map(|()| contents.report),
            Err(error) => {
                let (done, all) = (contents.report.imported, contents.messages.len());
                if done > 0 && matches!(error, Error::Publish { .. }) {
                    tracing::warn!(
                        "{done} of {all} message(s) were imported, and another import would park \
                         them twice; run {} in the audit log has their ids",
                        log.id
                    );
                }
                Err(log.fail(error, json!(contents.report), &not_moved).await)
            }
        }
    }

    fn check_ages(&self, contents: &Contents, retention: Duration) -> Result<()> {
        let earliest = before(Timestamp::now(), retention);
        let times = contents.messages.iter().filter_map(|(_, at)| *at);
        match times.filter(|at| *at < earliest).count() {
            0 => Ok(()),
            count => Err(Error::PastRetention {
                queue: self.lot.lot.queue().to_owned(),
                count: count as u64,
                retention,
            }),
        }
    }

    async fn publish(
        &self,
        publisher: &Publisher,
        target: &PublishTarget,
        contents: &mut Contents,
        log: &mut AuditRun,
        not_moved: &mut Vec<String>,
    ) -> Result<()> {
        let mut slots: VecDeque<_> = contents.messages.iter().map(|(slot, _)| *slot).collect();
        let mut outcome = Ok(());
        while !slots.is_empty() {
            if self.lot.stop.is_cancelled() {
                let (done, all) = (contents.report.imported, contents.messages.len());
                let progress = format!("the first {done} of {all} message(s) were imported");
                return outcome.and(Err(Error::Interrupted { done, progress }));
            }
            let (mut ids, mut copies, mut bytes) = (Vec::new(), Vec::new(), 0);
            while ids.len() < BATCH
                && bytes < BATCH_BYTES
                && let Some(slot) = slots.pop_front()
            {
                let message = ParkedMessage::read(contents.spool.get(slot)?, &self.lot.lot);
                bytes += message.body().len();
                ids.push(message.id().into_owned());
                copies.push(self.copy(message, target));
            }
            log.ids(&ids)?;
            let mut pending = Vec::<Pending>::new();
            for copy in copies {
                pending.push(publisher.send(copy).await);
            }
            for (id, pending) in ids.into_iter().zip(pending) {
                let Err(source) = pending.await else {
                    contents.report.imported += 1;
                    continue;
                };
                not_moved.push(id.clone());
                let queue = self.lot.lot.queue().to_owned();
                // One message that the broker cannot take must not keep the others out.
                if !source.is_about_the_message() {
                    slots.clear();
                }
                let source = Box::new(source);
                outcome = outcome.and(Err(Error::Publish { id, queue, source }));
            }
        }
        outcome
    }

    /// The message as it was, unless a property would lose it, be refused or copy it elsewhere.
    fn copy(&self, message: ParkedMessage, target: &PublishTarget) -> Outgoing {
        let queue = message.queue().map(str::to_owned);
        let raw = message.raw;
        let mut table = raw.headers().cloned().unwrap_or_default();
        let user = raw.properties.user_id().as_ref();
        let is_safe = raw.properties.expiration().is_none()
            && user.is_none_or(|user| user.as_str() == self.lot.broker.username())
            && !table.contains_key("BCC")
            && !(table.contains_key("CC") && matches!(target, PublishTarget::Default { .. }));
        let copy = target.address(&raw.route.routing_key, raw.body);
        if is_safe {
            return copy.with_properties(raw.properties).persistent();
        }
        // The headers that take those properties count only where this one names the queue.
        if let Some(queue) = queue.filter(|_| !table.contains_key(headers::QUEUE)) {
            table.insert(headers::QUEUE.into(), AMQPValue::LongString(queue.into()));
        }
        copy.as_copy_of(&raw.properties, table)
    }
}
