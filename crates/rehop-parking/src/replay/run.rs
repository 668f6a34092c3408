//! The driver of a replay: it carries out the machine's requests, and tells it what happens.

use std::{collections::HashSet, mem::take};

use futures::FutureExt;
use rehop_broker::{Chain, RefusalKind};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{
    Progress, Replay, ReplayEvent, ReplayReport,
    depths::DepthReader,
    machine::{Answer, Command, Event, Fault, FaultKind, Items, Machine, Request},
    publisher::{News, ReplayPublisher},
    selected::SelectedMessages,
};
use crate::{
    Error,
    access::{LotSession, Purpose, Source, UnackedScan},
    audit::{AuditAction, AuditRun},
    error::Result,
    message::Identity,
};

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
}

pub(super) async fn run(mut replay: Replay) -> Result<(ReplayReport, HashSet<Identity>)> {
    let mut session = LotSession::open(&replay.lot, Purpose::Replay).await?;
    (replay.observer)(ReplayEvent::Progress(Progress::default()));
    let began = Instant::now();
    let (scan, selected, items, log) = match choose(&mut replay, &mut session).await {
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
        scan: Some(scan),
        began,
        replay,
        session,
        log,
        selected,
    };
    while let Some(request) = driver.request.take() {
        let answer = driver.carry_out(request).await;
        driver.answer(answer);
    }
    let unresolved = driver.machine.unresolved();
    Ok((driver.finish(depth_before).await, unresolved))
}

async fn choose(
    replay: &mut Replay,
    session: &mut LotSession,
) -> Result<(UnackedScan, SelectedMessages, Items, AuditRun)> {
    let (selection, options) = (&replay.selection, &replay.options);
    let recorded = json!({
        "rate": options.rate,
        "sample": options.sample,
        "max_failures": options.max_failures,
        "order_by": options.order_by,
    });
    let log = (replay.audit).start(AuditAction::Replay, session, &selection.filter, recorded)?;
    let mut scan = match UnackedScan::begin(session).await {
        Ok(scan) => scan,
        Err(error) => return Err(log.fail(error, json!({}), &[])),
    };
    match SelectedMessages::choose(&mut scan, session, selection, options).await {
        Ok((selected, items, preview)) => {
            (replay.observer)(ReplayEvent::Selected(&preview));
            Ok((scan, selected, items, log))
        }
        Err(error) => {
            let _ = scan.release(session).await;
            Err(log.fail(error, json!({}), &[]))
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
            Request::TakeAgain => {
                session.wait_for_other_consumers().await?;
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
        match self.selected.get(index) {
            Ok(message) => {
                self.depths.sent(&message);
                self.publisher.send(index, message, &self.log.id).await;
            }
            Err(error) => self.tell_refusal(index, &error),
        }
    }

    /// Also tells all other news that has arrived, so that one frame can carry many acks.
    fn tell_news(&mut self, mut news: Option<News>) {
        while let Some(next) = news {
            match next {
                News::Confirm(_, Ok(copied)) => self.tell(Event::Confirmed(copied.into_original())),
                News::Confirm(index, Err(source)) => {
                    let queue = self.session.lot.lot.target().unwrap_or("where it failed");
                    let error = Error::Publish {
                        id: self.machine.items[index].id.to_string(),
                        queue: queue.to_owned(),
                        source: Box::new(source),
                    };
                    self.tell_refusal(index, &error);
                }
                News::Receipt(Some(receipt)) => self.tell(Event::Receipt(receipt)),
                News::Receipt(None) => {}
            }
            news = tokio::task::unconstrained(self.publisher.news()).now_or_never();
        }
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
            Error::Publish { source, .. } if source.is_about_the_message() => FaultKind::Message,
            _ if is_about_a_channel && self.session.connection().is_open() => FaultKind::Channel,
            _ => FaultKind::Other,
        };
        let text = Chain(error).to_string();
        Fault { kind, text }
    }

    async fn finish(mut self, depth_before: u64) -> ReplayReport {
        let counts = self.session.lot_counts().await;
        let counts = counts.map_err(|error| self.answer(Err(error))).ok();
        let depth_after = (counts.filter(|it| it.source == Source::Queue)).map(|it| it.ready);
        self.publisher.close(&mut self.session).await;
        let not_moved = self.machine.not_moved();
        let mut report = (self.machine).report(self.session.place(), depth_before, depth_after);
        self.session.close().await;
        if let Err(error) = self.log.end(&report, &not_moved) {
            let text = Chain(&error).to_string();
            (self.replay.observer)(ReplayEvent::Notice(&text));
            report.notices.push(text);
        }
        report
    }
}
