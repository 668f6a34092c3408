//! Looking at a lot. Every call leaves it as it was.

use std::{io::Write, path::Path};

use crate::{
    Filter, Groups, ParkedMessage, ParkingLot,
    access::{LotSession, Purpose, UnackedScan},
    archive::{ArchiveFile, ArchiveWriter},
    error::Result,
    group::{Grouper, Variants},
    lot::detached,
    message::MessageReader,
    spool::{Slot, Spool},
};

/// The matching messages in parked order. The lot is already free again; past 16 MiB the
/// messages wait in a temporary file.
#[derive(Debug)]
pub struct Listing {
    lot: ParkingLot,
    survey: Survey,
    spool: Spool,
    slots: std::vec::IntoIter<Slot>,
}

/// What a scan has learnt of the whole lot.
#[derive(Debug)]
pub(crate) struct Survey {
    pub(crate) depth: u64,
    pub(crate) variants: Variants,
    pub(crate) reader: MessageReader,
}

/// Whether a scan merges groups, which takes a look at every message's error.
#[derive(Clone, Copy, PartialEq)]
enum Merging {
    Merged,
    Unmerged,
}

// Released, and the lot's HTTP client would take them away. A listing never calls that client.
impl std::panic::UnwindSafe for Listing {}
impl std::panic::RefUnwindSafe for Listing {}

impl ParkingLot {
    /// The failure groups of the matching messages.
    pub async fn groups(&self, filter: &Filter) -> Result<Groups> {
        let count = |groups: &mut Grouper, message: ParkedMessage| groups.add(message.shown());
        let (groups, survey) = self.survey(filter, Grouper::default(), count).await?;
        Ok(groups.finish(survey.depth, &survey.variants))
    }

    /// The matching messages, whole.
    pub async fn list(&self, filter: &Filter) -> Result<Listing> {
        let keep = |(spool, slots): &mut (Spool, Result<Vec<Slot>>), message: ParkedMessage| {
            if let Ok(kept) = slots
                && let Err(error) = spool.put(&message.raw).map(|slot| kept.push(slot))
            {
                *slots = Err(error);
            }
        };
        let start = (Spool::default(), Ok(Vec::new()));
        let ((spool, slots), survey) = self.survey(filter, start, keep).await?;
        Ok(Listing {
            lot: self.clone(),
            survey,
            spool,
            slots: slots?.into_iter(),
        })
    }

    /// Folds the matching messages into `state` in parked order, and gives it with the lot's
    /// depth. The lot is held meanwhile, so `visit` should be quick.
    pub async fn scan<S: Send + 'static>(
        &self,
        filter: &Filter,
        state: S,
        mut visit: impl FnMut(&mut S, ParkedMessage) + Send + 'static,
    ) -> Result<(S, u64)> {
        let visit = move |state: &mut S, message: ParkedMessage| visit(state, message.into_shown());
        let scanning = self.scan_for(Purpose::Look, Merging::Unmerged, filter, state, visit);
        scanning.await.map(|(state, survey)| (state, survey.depth))
    }

    /// A [`scan`](Self::scan) that also merges groups, and gives each message with its masked copy in it.
    pub(crate) async fn survey<S: Send + 'static>(
        &self,
        filter: &Filter,
        state: S,
        visit: impl FnMut(&mut S, ParkedMessage) + Send + 'static,
    ) -> Result<(S, Survey)> {
        self.scan_for(Purpose::Look, Merging::Merged, filter, state, visit)
            .await
    }

    /// A [`scan`](Self::scan) of every message, for a monitor.
    ///
    /// It never waits: while anyone works on the lot it fails with [`Error::Busy`](crate::Error),
    /// and whoever comes while it runs waits for it. It reads the whole lot, so cache the result.
    #[doc(hidden)]
    pub async fn watch<S: Send + 'static>(
        &self,
        state: S,
        mut visit: impl FnMut(&mut S, ParkedMessage) + Send + 'static,
    ) -> Result<(S, u64)> {
        let visit = move |state: &mut S, message: ParkedMessage| visit(state, message.into_shown());
        let all = Filter::default();
        let scanning = self.scan_for(Purpose::Watch, Merging::Unmerged, &all, state, visit);
        scanning.await.map(|(state, survey)| (state, survey.depth))
    }

    async fn scan_for<S: Send + 'static>(
        &self,
        purpose: Purpose,
        merging: Merging,
        filter: &Filter,
        mut state: S,
        mut visit: impl FnMut(&mut S, ParkedMessage) + Send + 'static,
    ) -> Result<(S, Survey)> {
        let (lot, filter) = (self.clone(), filter.clone());
        detached(async move {
            let mut session = LotSession::open(&lot, purpose).await?;
            let scanning = async {
                let mut scan = UnackedScan::begin(&mut session).await?;
                let visiting = async {
                    let (mut taken, mut variants) = (0, Variants::default());
                    while let Some((_, mut message, _)) = scan.next(&session).await? {
                        if merging == Merging::Merged {
                            variants.add(&mut message);
                        }
                        if filter.takes(message.shown(), taken) {
                            taken += 1;
                            visit(&mut state, message);
                        }
                        if filter.limit == Some(taken) && session.keeps_order {
                            scan.leave_rest().await?;
                        }
                    }
                    Ok(Survey {
                        depth: scan.depth(),
                        variants,
                        reader: scan.reader(),
                    })
                };
                let survey: Result<Survey> = visiting.await;
                let released = scan.release(&mut session).await;
                survey.and_then(|survey| released.map(|()| survey))
            };
            let survey = scanning.await;
            session.close().await;
            Ok((state, survey?))
        })
        .await
    }
}

impl Listing {
    /// The messages in the lot, matching or not.
    pub fn depth(&self) -> u64 {
        self.survey.depth
    }

    /// Writes the messages as an archive.
    pub fn export(self, to: impl Write) -> Result<()> {
        let mut archive = ArchiveWriter::new(to, "the output".as_ref());
        for message in self {
            archive.add(&message?)?;
        }
        archive.finish().map(drop)
    }

    /// Writes the messages as an archive in a new file, synced to disk. A failure leaves no file.
    pub fn export_to_file(self, path: &Path) -> Result<()> {
        let mut archive = ArchiveFile::create(path)?;
        for message in self {
            archive.add(&message?)?;
        }
        archive.finish()
    }
}

impl Iterator for Listing {
    type Item = Result<ParkedMessage>;

    fn next(&mut self) -> Option<Self::Item> {
        let slot = self.slots.next()?;
        let raw = self.lot.check_stop().and_then(|()| self.spool.get(slot));
        Some(raw.map(|raw| {
            let mut message = self.survey.reader.read(raw);
            self.survey.variants.assign(&mut message);
            message.into_shown()
        }))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.slots.size_hint()
    }
}

impl ExactSizeIterator for Listing {}
