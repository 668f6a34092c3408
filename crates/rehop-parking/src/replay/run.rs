//! A replay from start to end: its passes, and the order of confirm and ack.

use std::{collections::HashSet, time::Duration};

use futures::FutureExt;
use rehop_broker::{Chain, RefusalKind};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{
    Phase, Progress, Replay, ReplayEvent, ReplayReport, Stop,
    flow_control::{FlowStep, Steering},
    ledger::Ledger,
    publisher::{Confirm, News, ReplayPublisher},
    selected::{SelectedMessages, State},
    watch::Watch,
};
use crate::{
    Error, ParkedMessage,
    access::{LotSession, Purpose, Tag, UnackedScan},
    audit::{AuditAction, AuditRun},
    error::Result,
    message::Identity,
};

const MAX_FRUITLESS_PASSES: u32 = 4;
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

pub(super) struct ReplayRun {
    pub(super) replay: Replay,
    pub(super) session: LotSession,
    pub(super) log: AuditRun,
    pub(super) selected_messages: SelectedMessages,
    pub(super) publisher: ReplayPublisher,
    pub(super) ledger: Ledger,
    pub(super) watch: Watch,
    pub(super) steering: Steering,
    pub(super) stop: Option<Stop>,
    pub(super) sent: u64,
    pub(super) confirmed: u64,
    pub(super) unconfirmed_for_good: u64,
    pub(super) depth_before: u64,
    pub(super) passes: u32,
    pub(super) notices: Vec<String>,
    pub(super) told_at: Instant,
}

pub(super) async fn run(mut replay: Replay) -> Result<(ReplayReport, HashSet<Identity>)> {
    let mut session = LotSession::open(&replay.lot, Purpose::Replay).await?;
    (replay.observer)(ReplayEvent::Progress(Progress::default()));
    let began = Instant::now();
    let (scan, selected_messages, log) = match choose(&mut replay, &mut session).await {
        Ok(chosen) => chosen,
        Err(error) => {
            session.close().await;
            return Err(error);
        }
    };
    let mut run = ReplayRun {
        publisher: ReplayPublisher::new(&session),
        ledger: Ledger::new(replay.options.max_failures),
        watch: Watch::new(),
        steering: Steering::new(&replay.options),
        stop: None,
        sent: 0,
        confirmed: 0,
        unconfirmed_for_good: 0,
        depth_before: scan.taken(),
        passes: 1,
        notices: Vec::new(),
        told_at: began,
        replay,
        session,
        log,
        selected_messages,
    };
    run.move_all(scan, began).await;
    if let Err(error) = run.settle().await {
        run.fail(&error);
    }
    let unresolved = run.unresolved();
    Ok((run.finish().await, unresolved))
}

async fn choose(
    replay: &mut Replay,
    session: &mut LotSession,
) -> Result<(UnackedScan, SelectedMessages, AuditRun)> {
    let options = &replay.options;
    let recorded = json!({
        "rate": options.rate,
        "sample": options.sample,
        "max_failures": options.max_failures,
        "order_by": options.order_by,
    });
    let log = (replay.audit).start(
        AuditAction::Replay,
        session,
        &replay.selection.filter,
        recorded,
    )?;
    let mut scan = match UnackedScan::begin(session).await {
        Ok(scan) => scan,
        Err(error) => return Err(log.fail(error, json!({}), &[])),
    };
    match SelectedMessages::choose(&mut scan, session, &replay.selection, options).await {
        Ok((selected_messages, preview)) => {
            (replay.observer)(ReplayEvent::Selected(&preview));
            Ok((scan, selected_messages, log))
        }
        Err(error) => {
            let _ = scan.release(session).await;
            Err(log.fail(error, json!({}), &[]))
        }
    }
}

impl ReplayRun {
    /// The broker closes a channel that holds a message for too long, so the lot is handed back
    /// and taken again. Where that comes too late, the next pass repeats the acks that were lost.
    async fn move_all(&mut self, mut scan: UnackedScan, mut began: Instant) {
        let mut length = self.replay.options.pass;
        let mut fruitless = 0;
        if let Err(error) = self.prepare(&scan).await {
            self.fail(&error);
        }
        let mut found = Ok(());
        loop {
            let confirmed_before = self.confirmed;
            // A lot that is slow to read still gets as much time for moving.
            let deadline = (began + length).max(Instant::now() + began.elapsed().min(length));
            let worked = match found {
                Ok(()) => self.work(&mut scan, deadline).await,
                failed => failed,
            };
            let landed = self.land_all(&mut scan).await;
            let released = scan.release(&mut self.session).await;
            match worked.and(landed).and(released) {
                Ok(()) => {
                    self.selected_messages.prove_acks();
                    if self.stop.is_some() || self.is_done() {
                        return;
                    }
                }
                Err(error) => {
                    fruitless = if self.confirmed > confirmed_before {
                        0
                    } else {
                        fruitless + 1
                    };
                    if !self.is_worth_another_pass(&error) || fruitless == MAX_FRUITLESS_PASSES {
                        return self.fail(&error);
                    }
                    length = length.min(began.elapsed()) / 2;
                    self.notice("the broker took the lot back, as at its consumer timeout; going on in shorter passes");
                }
            }
            self.passes += 1;
            began = Instant::now();
            let beginning = async {
                self.session.wait_for_other_consumers().await?;
                UnackedScan::begin(&mut self.session).await
            };
            scan = match beginning.await {
                Ok(scan) => scan,
                Err(error) => return self.fail(&error),
            };
            let missing = self
                .selected_messages
                .find_again(&mut scan, &self.session)
                .await;
            if let Ok(missing @ 1..) = missing {
                self.notice(&format!(
                    "{missing} message(s) expired or were removed meanwhile"
                ));
            }
            found = missing.map(drop);
        }
    }

    async fn prepare(&mut self, scan: &UnackedScan) -> Result<()> {
        let queues = std::mem::take(&mut self.selected_messages.queues);
        for notice in self
            .publisher
            .open(&mut self.session, queues, &self.log.id)
            .await?
        {
            self.notice(&notice);
        }
        let queues = self.publisher.queues().cloned().collect();
        let waits = std::mem::take(&mut self.selected_messages.wait_queues);
        (self
            .watch
            .begin(&mut self.session, queues, waits, scan.held()))
        .await
    }

    fn is_worth_another_pass(&self, error: &Error) -> bool {
        let is_about_a_channel = matches!(error, Error::Lost { .. })
            || error.refusal() == Some(RefusalKind::PreconditionFailed);
        is_about_a_channel && self.session.connection().is_open()
    }

    /// An error is the scan's. Any other failure becomes the stop, so that the pass ends well.
    async fn work(&mut self, scan: &mut UnackedScan, deadline: Instant) -> Result<()> {
        while self.stop.is_none() && !self.is_done() && scan.is_whole() {
            self.poll_if_due(Some(scan)).await?;
            match self.step() {
                FlowStep::Send(index) => {
                    if let Err(error) = self.send(index).await {
                        self.fail(&error);
                    }
                    self.listen(Some(scan), None).await?;
                }
                FlowStep::Wait(until) => self.listen(Some(scan), Some(until)).await?,
                FlowStep::Stop(stop) => self.stop = Some(stop),
            }
            if Instant::now() >= deadline {
                break;
            }
        }
        Ok(())
    }

    async fn send(&mut self, index: usize) -> Result<()> {
        let raw = self
            .selected_messages
            .spool
            .get(self.selected_messages.items[index].slot)?;
        let message = ParkedMessage::read(raw, &self.session.lot.lot);
        let Some(queue) = message.queue().filter(|_| self.publisher.reaches(&message)) else {
            if message.queue().is_none() {
                self.notice("messages whose headers name no queue stay");
            }
            self.selected_messages.leave(index);
            return Ok(());
        };
        self.announce(index)?;
        self.watch.sent_to(queue);
        self.publisher.send(index, message, &self.log.id).await;
        self.selected_messages.items[index].state = State::Sent;
        self.sent += 1;
        self.sent_one(index);
        Ok(())
    }

    /// Records about a second's worth of ids ahead, so that a killed run has left them.
    fn announce(&mut self, index: usize) -> Result<()> {
        let items = &mut self.selected_messages.items[index..];
        let count = match self.replay.options.rate {
            _ if items[0].is_announced => return Ok(()),
            _ if items[0].is_sample => 1,
            0 => 500,
            rate => rate as usize,
        };
        let next = items.iter_mut().take(count).filter(|it| !it.is_announced);
        let ids: Vec<_> = next
            .map(|item| {
                item.is_announced = true;
                &item.id
            })
            .collect();
        self.log.ids(&ids)
    }

    /// Takes in the news, waiting for some until `until`, and acks what was confirmed.
    pub(super) async fn listen(
        &mut self,
        scan: Option<&mut UnackedScan>,
        until: Option<Instant>,
    ) -> Result<()> {
        let mut news = match until {
            Some(until) => tokio::select! {
                biased;
                news = self.publisher.news() => Some(news),
                () = sleep_until(until) => None,
            },
            None => self.publisher.news().now_or_never(),
        };
        let mut tags = Vec::new();
        while let Some(next) = news {
            match next {
                News::Confirm(index, confirm) => tags.extend(self.confirm(index, confirm)),
                News::Receipt(receipt) => self.receipt(receipt),
            }
            news = tokio::task::unconstrained(self.publisher.news()).now_or_never();
        }
        if self.told_at.elapsed() >= PROGRESS_EVERY {
            self.report_progress(if scan.is_some() {
                self.phase()
            } else {
                Phase::Settling
            });
        }
        match scan {
            Some(scan) => scan.ack(&tags).await,
            None => Ok(()),
        }
    }

    /// The only source of a tag to ack: the broker has confirmed that a queue has the copy.
    fn confirm(&mut self, index: usize, confirm: Confirm) -> Option<Tag> {
        let item = &mut self.selected_messages.items[index];
        item.may_be_copied = confirm.as_ref().err().is_none_or(|it| it.is_in_doubt());
        let Err(source) = confirm else {
            item.state = State::Confirmed;
            self.confirmed += 1;
            return Some(item.tag);
        };
        self.sent -= 1;
        self.unconfirmed_for_good += u64::from(source.is_in_doubt());
        let stops_all = !source.is_about_the_message();
        let error = Error::Publish {
            id: item.id.to_string(),
            queue: self
                .session
                .lot
                .lot
                .target()
                .unwrap_or("where it failed")
                .to_owned(),
            source: Box::new(source),
        };
        self.selected_messages.leave(index);
        match stops_all {
            true => self.fail(&error),
            false => self.notice(&format!("{}; it stays", Chain(&error))),
        }
        None
    }

    fn receipt(&mut self, receipt: Option<rehop_core::Receipt>) {
        if let Some(receipt) = receipt.filter(|it| it.mark.id == self.log.id)
            && let Ok(index) = usize::try_from(receipt.mark.sequence)
            && let Some(item) = self
                .selected_messages
                .items
                .get(index)
                .filter(|it| it.state != State::Waiting)
        {
            self.ledger.add(index, item, &receipt);
            self.steering.heard_at = Instant::now();
        }
    }

    /// Waits for every confirm, also where the acks fail: the next pass must know of each copy.
    async fn land_all(&mut self, scan: &mut UnackedScan) -> Result<()> {
        let mut outcome = Ok(());
        while !self.publisher.is_idle() {
            let until = Instant::now() + PROGRESS_EVERY;
            outcome = outcome.and(self.listen(Some(scan), Some(until)).await);
        }
        outcome
    }
}
