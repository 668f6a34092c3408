//! A replay from start to end: its passes, and the order of confirm and ack.

use std::{collections::HashSet, time::Duration};

use futures::FutureExt;
use rehop_broker::{Chain, RefusalKind};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{
    Phase, Progress, Replay, ReplayEvent, ReplayReport, Stop,
    cargo::{Cargo, State},
    courier::{Confirm, Courier, News},
    ledger::Ledger,
    steer::{Steering, Step},
    watch::Watch,
};
use crate::{
    Error, ParkedMessage,
    access::{Hold, Purpose, Session, Tag},
    audit::{Action, AuditRun},
    error::Result,
    message::Identity,
};

const MAX_FRUITLESS_PASSES: u32 = 4;
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Run {
    pub(super) replay: Replay,
    pub(super) session: Session,
    pub(super) log: AuditRun,
    pub(super) cargo: Cargo,
    pub(super) courier: Courier,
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
    let mut session = Session::open(&replay.lot, Purpose::Replay).await?;
    (replay.observer)(ReplayEvent::Progress(Progress::default()));
    let began = Instant::now();
    let (hold, cargo, log) = match choose(&mut replay, &mut session).await {
        Ok(chosen) => chosen,
        Err(error) => {
            session.close().await;
            return Err(error);
        }
    };
    let mut run = Run {
        courier: Courier::new(&session),
        ledger: Ledger::new(replay.options.max_failures),
        watch: Watch::new(),
        steering: Steering::new(&replay.options),
        stop: None,
        sent: 0,
        confirmed: 0,
        unconfirmed_for_good: 0,
        depth_before: hold.taken(),
        passes: 1,
        notices: Vec::new(),
        told_at: began,
        replay,
        session,
        log,
        cargo,
    };
    run.move_all(hold, began).await;
    if let Err(error) = run.settle().await {
        run.fail(&error);
    }
    let unresolved = run.unresolved();
    Ok((run.finish().await, unresolved))
}

async fn choose(replay: &mut Replay, session: &mut Session) -> Result<(Hold, Cargo, AuditRun)> {
    let options = &replay.options;
    let recorded = json!({
        "rate": options.rate,
        "sample": options.sample,
        "max_failures": options.max_failures,
        "order_by": options.order_by,
    });
    let log = (replay.audit).start(Action::Replay, session, &replay.selection.filter, recorded)?;
    let mut hold = match Hold::begin(session).await {
        Ok(hold) => hold,
        Err(error) => return Err(log.fail(error, json!({}), &[])),
    };
    match Cargo::choose(&mut hold, session, &replay.selection, options).await {
        Ok((cargo, preview)) => {
            (replay.observer)(ReplayEvent::Selected(&preview));
            Ok((hold, cargo, log))
        }
        Err(error) => {
            let _ = hold.release(session).await;
            Err(log.fail(error, json!({}), &[]))
        }
    }
}

impl Run {
    /// The broker closes a channel that holds a message for too long, so the lot is handed back
    /// and taken again. Where that comes too late, the next pass repeats the acks that were lost.
    async fn move_all(&mut self, mut hold: Hold, mut began: Instant) {
        let mut length = self.replay.options.pass;
        let mut fruitless = 0;
        if let Err(error) = self.prepare(&hold).await {
            self.fail(&error);
        }
        let mut found = Ok(());
        loop {
            let confirmed_before = self.confirmed;
            // A lot that is slow to read still gets as much time for moving.
            let deadline = (began + length).max(Instant::now() + began.elapsed().min(length));
            let worked = match found {
                Ok(()) => self.work(&mut hold, deadline).await,
                failed => failed,
            };
            let landed = self.land_all(&mut hold).await;
            let released = hold.release(&mut self.session).await;
            match worked.and(landed).and(released) {
                Ok(()) => {
                    self.cargo.prove_acks();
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
                Hold::begin(&mut self.session).await
            };
            hold = match beginning.await {
                Ok(hold) => hold,
                Err(error) => return self.fail(&error),
            };
            let missing = self.cargo.find_again(&mut hold, &self.session).await;
            if let Ok(missing @ 1..) = missing {
                self.notice(&format!(
                    "{missing} message(s) expired or were removed meanwhile"
                ));
            }
            found = missing.map(drop);
        }
    }

    async fn prepare(&mut self, hold: &Hold) -> Result<()> {
        let queues = std::mem::take(&mut self.cargo.queues);
        for notice in self
            .courier
            .open(&mut self.session, queues, &self.log.id)
            .await?
        {
            self.notice(&notice);
        }
        let queues = self.courier.queues().cloned().collect();
        let waits = std::mem::take(&mut self.cargo.wait_queues);
        (self
            .watch
            .begin(&mut self.session, queues, waits, hold.held()))
        .await
    }

    fn is_worth_another_pass(&self, error: &Error) -> bool {
        let is_about_a_channel = matches!(error, Error::Lost { .. })
            || error.refusal() == Some(RefusalKind::PreconditionFailed);
        is_about_a_channel && self.session.connection().is_open()
    }

    /// An error is the hold's. Any other failure becomes the stop, so that the pass ends well.
    async fn work(&mut self, hold: &mut Hold, deadline: Instant) -> Result<()> {
        while self.stop.is_none() && !self.is_done() && hold.is_whole() {
            self.poll_if_due(Some(hold)).await?;
            match self.step() {
                Step::Send(index) => {
                    if let Err(error) = self.send(index).await {
                        self.fail(&error);
                    }
                    self.listen(Some(hold), None).await?;
                }
                Step::Wait(until) => self.listen(Some(hold), Some(until)).await?,
                Step::Stop(stop) => self.stop = Some(stop),
            }
            if Instant::now() >= deadline {
                break;
            }
        }
        Ok(())
    }

    async fn send(&mut self, index: usize) -> Result<()> {
        let raw = self.cargo.spool.get(self.cargo.items[index].slot)?;
        let message = ParkedMessage::read(raw, &self.session.lot.lot);
        let Some(queue) = message.queue().filter(|_| self.courier.reaches(&message)) else {
            if message.queue().is_none() {
                self.notice("messages whose headers name no queue stay");
            }
            self.cargo.leave(index);
            return Ok(());
        };
        self.announce(index)?;
        self.watch.sent_to(queue);
        self.courier.send(index, message, &self.log.id).await;
        self.cargo.items[index].state = State::Sent;
        self.sent += 1;
        self.sent_one(index);
        Ok(())
    }

    /// Records about a second's worth of ids ahead, so that a killed run has left them.
    fn announce(&mut self, index: usize) -> Result<()> {
        let items = &mut self.cargo.items[index..];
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
        hold: Option<&mut Hold>,
        until: Option<Instant>,
    ) -> Result<()> {
        let mut news = match until {
            Some(until) => tokio::select! {
                biased;
                news = self.courier.news() => Some(news),
                () = sleep_until(until) => None,
            },
            None => self.courier.news().now_or_never(),
        };
        let mut tags = Vec::new();
        while let Some(next) = news {
            match next {
                News::Confirm(index, confirm) => tags.extend(self.confirm(index, confirm)),
                News::Receipt(receipt) => self.receipt(receipt),
            }
            news = tokio::task::unconstrained(self.courier.news()).now_or_never();
        }
        if self.told_at.elapsed() >= PROGRESS_EVERY {
            self.tell(if hold.is_some() {
                self.phase()
            } else {
                Phase::Settling
            });
        }
        match hold {
            Some(hold) => hold.ack(&tags).await,
            None => Ok(()),
        }
    }

    /// The only source of a tag to ack: the broker has confirmed that a queue has the copy.
    fn confirm(&mut self, index: usize, confirm: Confirm) -> Option<Tag> {
        let item = &mut self.cargo.items[index];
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
        self.cargo.leave(index);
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
                .cargo
                .items
                .get(index)
                .filter(|it| it.state != State::Waiting)
        {
            self.ledger.add(index, item, &receipt);
            self.steering.heard_at = Instant::now();
        }
    }

    /// Waits for every confirm, also where the acks fail: the next pass must know of each copy.
    async fn land_all(&mut self, hold: &mut Hold) -> Result<()> {
        let mut outcome = Ok(());
        while !self.courier.is_idle() {
            let until = Instant::now() + PROGRESS_EVERY;
            outcome = outcome.and(self.listen(Some(hold), Some(until)).await);
        }
        outcome
    }
}
