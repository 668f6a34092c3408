//! The driver of a replay: it carries out the machine's requests, and tells it what happens.

use std::{
    collections::HashSet,
    mem::take,
    path::{Path, PathBuf},
};

use futures::FutureExt;
use rehop_broker::{Chain, RefusalKind};
use rehop_core::{Receipt, ReplayMark};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{
    Progress, Replay, ReplayEvent, ReplayReport,
    copies::Copy,
    depths::DepthReader,
    machine::{Answer, Command, Event, Fault, FaultKind, Items, Machine, Request},
    publisher::{News, ReplayPublisher},
    selected::SelectedMessages,
};
use crate::{
    Error,
    access::{LotSession, Purpose, Source, UnackedScan, WaitingLooks},
    audit::{AuditAction, AuditRun},
    error::Result,
    mask::Masking,
    message::Identity,
};

/// A transform that fails on this many messages in a row is broken.
const MAX_TRANSFORM_FAILURES: u32 = 5;

struct Driver {
    machine: Machine,
    /// What the machine has asked for, until it is carried out.
    request: Option<Request>,
    began: Instant,
    replay: Replay,
    session: LotSession,
    /// `None` while the lot is handed back.
    scan: Option<UnackedScan>,
    log: AuditRun,
    selected: SelectedMessages,
    publisher: ReplayPublisher,
    depths: DepthReader,
    waiting_looks: WaitingLooks,
    /// The messages whose copies have another body.
    edited: HashSet<usize>,
    transform_failures: u32,
}

pub(super) async fn run(mut replay: Replay) -> Result<(ReplayReport, HashSet<Identity>)> {
    let mut session = LotSession::open(&replay.lot, Purpose::Replay).await?;
    (replay.observer)(ReplayEvent::Progress(Progress::default()));
    let began = Instant::now();
    let archive = (replay.transform.as_ref()).and_then(|(_, keep)| keep.path(session.queue()));
    let (scan, selected, items, log) =
        match choose(&mut replay, &mut session, archive.as_deref()).await {
            Ok(chosen) => chosen,
            Err(error) => {
                session.close().await;
                return Err(error);
            }
        };
    let depth_before = scan.taken();
    let mut driver = Driver {
        machine: Machine::new(log.id.clone(), replay.options.clone(), items),
        request: Some(Request::Prepare),
        publisher: ReplayPublisher::new(&session),
        depths: DepthReader::default(),
        waiting_looks: WaitingLooks::default(),
        edited: HashSet::new(),
        transform_failures: 0,
        scan: Some(scan),
        began,
        replay,
        session,
        log,
        selected,
    };
    while let Some(request) = driver.request.take() {
        let answer = driver.carry_out(request).await;
        driver.heed_others().await;
        driver.answer(answer);
    }
    let unresolved = driver.machine.unresolved();
    Ok((driver.finish(depth_before, archive).await, unresolved))
}

async fn choose(
    replay: &mut Replay,
    session: &mut LotSession,
    archive: Option<&Path>,
) -> Result<(UnackedScan, SelectedMessages, Items, AuditRun)> {
    let (selection, options) = (&replay.selection, &replay.options);
    let mut recorded = json!({
        "rate": options.rate,
        "sample": options.sample,
        "max_failures": options.max_failures,
        "order_by": options.order_by,
    });
    if let Some((transform, _)) = &replay.transform {
        recorded["edited_by"] = transform.kind().into();
        recorded["archive"] = archive.map(Path::to_string_lossy).into();
    }
    let action = (replay.lot.lot.as_rung()).map_or(AuditAction::Replay, |_| AuditAction::RetryNow);
    let log = (replay
        .audit
        .start(action, session, &selection.filter, recorded))
    .await?;
    let mut scan = match UnackedScan::begin(session).await {
        Ok(scan) => scan,
        Err(error) => return Err(log.fail(error, json!({}), &[]).await),
    };
    match SelectedMessages::choose(&mut scan, session, selection, options, archive).await {
        Ok((selected, items, preview)) => {
            (replay.observer)(ReplayEvent::Selected(&preview));
            Ok((scan, selected, items, log))
        }
        Err(error) => {
            let _ = scan.release(session).await;
            Err(log.fail(error, json!({}), &[]).await)
        }
    }
}

impl Driver {
    fn tell(&mut self, event: Event) {
        let observer = &mut self.replay.observer;
        for command in self.machine.step(event, self.began.elapsed()) {
            match command {
                Command::Request(request) => self.request = Some(request),
                Command::Notice(text) => observer(ReplayEvent::Notice(&text)),
                Command::Sampled(sample) => observer(ReplayEvent::Sampled(&sample)),
                Command::Progress(progress) => observer(ReplayEvent::Progress(progress)),
            }
        }
    }

    /// Shows how far it is, and learns of looks that wait.
    async fn heed_others(&mut self) {
        self.session.show_progress(|| self.machine.how_far()).await;
        if self.waiting_looks.is_any(&self.session).await {
            self.tell(Event::Wanted);
        }
    }

    /// First tells what else has changed, since the answer brings the next decision.
    fn answer(&mut self, answer: Result<Answer>) {
        if self.replay.lot.stop.is_cancelled() {
            self.tell(Event::Interrupted);
        }
        if self.scan.as_ref().is_some_and(|scan| !scan.is_whole()) {
            self.tell(Event::TakenBack);
        }
        if !self.publisher.is_listening() {
            self.tell(Event::NotListening);
        }
        self.tell(Event::Answered(answer.map_err(|error| self.fault(&error))));
    }

    async fn carry_out(&mut self, request: Request) -> Result<Answer> {
        let (session, tags) = (&mut self.session, &mut self.selected.tags);
        match request {
            Request::Prepare => return self.prepare().await,
            Request::Audit(indices) => {
                let ids = indices.iter().map(|index| &self.machine.items[*index].id);
                self.log.ids(&ids.collect::<Vec<_>>())?;
            }
            Request::Send(index) => {
                self.send(index).await;
                let news = self.publisher.news().now_or_never();
                self.tell_news(news);
            }
            Request::Wait(until) => {
                let news = tokio::select! {
                    biased;
                    news = self.publisher.news() => Some(news),
                    () = sleep_until(self.began + until) => None,
                };
                self.tell_news(news);
            }
            Request::Ack(positions) => {
                let tags: Vec<_> = positions.iter().map(|position| tags[*position]).collect();
                self.scan
                    .as_mut()
                    .ok_or(Error::CutShort)?
                    .ack(&tags)
                    .await?;
            }
            Request::ReadDepths => {
                let depths = self.depths.read(session, self.scan.as_ref()).await;
                return depths.map(Answer::Depths);
            }
            Request::HandBack => {
                let scan = self.scan.take().ok_or(Error::CutShort)?;
                scan.release(session).await?;
            }
            Request::GiveWay => {
                session.give_way(self.machine.how_far()).await?;
                self.waiting_looks = WaitingLooks::default();
            }
            Request::TakeAgain => {
                self.scan = Some(UnackedScan::begin(session).await?);
            }
            Request::FindAgain => {
                let (scan, mut found) = (self.scan.as_mut().ok_or(Error::CutShort)?, Vec::new());
                tags.clear();
                while let Some((tag, message, was_delivered)) = scan.next(session).await? {
                    if was_delivered {
                        tags.push(tag);
                        found.push(message.raw.identity());
                    }
                }
                return Ok(Answer::Found(found));
            }
        }
        Ok(Answer::Done)
    }

    async fn prepare(&mut self) -> Result<Answer> {
        let mut queues = take(&mut self.selected.queues);
        let loads = queues.iter().map(|(name, (load, _))| (name.clone(), *load));
        let opening = (self.publisher).open(&mut self.session, loads.collect(), &self.log.id);
        let mut notices = opening.await?;
        let mut unreachable = take(&mut self.selected.without_queue);
        if !unreachable.is_empty() {
            notices.push("messages whose queue is not known stay".to_owned());
        }
        let opened: Vec<_> = self.publisher.queues().cloned().collect();
        queues.retain(|name, _| !opened.contains(name));
        unreachable.extend(queues.into_values().flat_map(|(_, indices)| indices));
        let events = notices.into_iter().map(Event::Notice);
        for event in events.chain(unreachable.into_iter().map(Event::Unreachable)) {
            self.tell(event);
        }
        let waits = take(&mut self.selected.wait_queues);
        let held = self.scan.as_ref().map_or(0, UnackedScan::held);
        let depths = self.depths.begin(&mut self.session, opened, waits, held);
        depths.await.map(Answer::Depths)
    }

    async fn send(&mut self, index: usize) {
        match self.copy(index).await {
            Ok(Copy {
                outgoing,
                is_edited,
            }) => {
                self.transform_failures = 0;
                self.edited.extend(is_edited.then_some(index));
                self.publisher.send(index, outgoing).await;
            }
            Err(error) => {
                self.transform_failures += u32::from(matches!(error, Error::Transform { .. }));
                self.tell_refusal(index, &error);
            }
        }
    }

    async fn copy(&mut self, index: usize) -> Result<Copy> {
        let (message, lot) = (self.selected.get(index)?, &self.session.lot);
        self.depths.sent(&message);
        let target = self.publisher.target(message.journey.queue());
        let mark = ReplayMark::new(&self.log.id, index as u64);
        let transform = self
            .replay
            .transform
            .as_ref()
            .map(|(transform, _)| transform);
        let copying = Copy::of(message, lot, target, &mark, transform);
        let copy = match transform {
            Some(_) => lot.stop.run_until_cancelled(copying).await,
            None => Some(copying.await),
        };
        match copy {
            Some(copy) => copy.map_err(|why| Error::Transform {
                id: self.machine.items[index].id.to_string(),
                why,
            }),
            None => Err(Error::Interrupted {
                done: 0,
                progress: "a transform was stopped".to_owned(),
            }),
        }
    }

    /// Also tells all other news that has arrived, so that one frame can carry many acks.
    fn tell_news(&mut self, mut news: Option<News>) {
        while let Some(next) = news {
            match next {
                News::Confirm(_, Ok(copied)) => self.tell(Event::Confirmed(copied.into_original())),
                News::Confirm(index, Err(source)) => {
                    self.edited.remove(&index);
                    let message = self.selected.get(index).ok();
                    let queue = message.as_ref().and_then(|it| it.queue());
                    let error = Error::Publish {
                        id: self.machine.items[index].id.to_string(),
                        queue: queue.unwrap_or_default().to_owned(),
                        source: Box::new(source),
                    };
                    self.tell_refusal(index, &error);
                }
                News::Receipt(Some(receipt)) => {
                    let receipt = self.masked(receipt);
                    self.tell(Event::Receipt(receipt));
                }
                News::Receipt(None) => {}
            }
            news = tokio::task::unconstrained(self.publisher.news()).now_or_never();
        }
    }

    /// The handler's error may quote its message.
    fn masked(&mut self, mut receipt: Receipt) -> Receipt {
        if let Some((mask, failure)) = self.session.lot.mask().zip(receipt.failure.as_ref()) {
            let index = usize::try_from(receipt.mark.sequence).ok();
            let index = index.filter(|index| *index < self.machine.items.len());
            let message = index.and_then(|index| self.selected.get(index).ok());
            receipt.failure = message.map(|message| Masking::of(&message, mask).failure(failure));
        }
        receipt
    }

    fn tell_refusal(&mut self, index: usize, error: &Error) {
        self.tell(Event::Refused {
            index,
            is_in_doubt: matches!(error, Error::Publish { source, .. } if source.is_in_doubt()),
            fault: self.fault(error),
        });
    }

    fn fault(&self, error: &Error) -> Fault {
        let is_about_a_channel = matches!(error, Error::Lost { .. })
            || error.refusal() == Some(RefusalKind::PreconditionFailed);
        let kind = match error {
            Error::Interrupted { .. } => FaultKind::Interrupted,
            Error::Transform { .. } if self.transform_failures < MAX_TRANSFORM_FAILURES => {
                FaultKind::Message
            }
            Error::Publish { source, .. } if source.is_about_the_message() => FaultKind::Message,
            _ if is_about_a_channel && self.session.connection().is_open() => FaultKind::Channel,
            _ => FaultKind::Other,
        };
        let text = Chain(error).to_string();
        Fault { kind, text }
    }

    async fn finish(mut self, depth_before: u64, archive: Option<PathBuf>) -> ReplayReport {
        let counts = self.session.lot_counts().await;
        let counts = counts.map_err(|error| self.answer(Err(error))).ok();
        let depth_after = (counts.filter(|it| it.source == Source::Queue)).map(|it| it.ready);
        self.publisher.close(&mut self.session).await;
        let not_moved = self.machine.not_moved();
        let mut report = (self.machine).report(self.session.place(), depth_before, depth_after);
        report.edited = self.edited.len() as u64;
        report.archive = archive.filter(|_| report.selected > 0);
        self.session.close().await;
        if let Err(error) = self.log.end(&report, &not_moved).await {
            let text = Chain(&error).to_string();
            (self.replay.observer)(ReplayEvent::Notice(&text));
            report.notices.push(text);
        }
        report
    }
}
