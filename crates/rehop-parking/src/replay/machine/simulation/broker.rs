//! Answers the machine's requests as a broker with a handler behind it would.

use rehop_core::ReplayMark;

use super::*;
use crate::{access::Source, message::Identity};

fn fault(kind: FaultKind) -> Fault {
    let text = "it failed".to_owned();
    Fault { kind, text }
}

impl Simulation {
    pub(super) fn carry_out(&mut self, request: Request) -> Result<Answer, Fault> {
        match request {
            Request::Prepare => {
                let gone = self.random.u128(..40);
                for index in 0..self.messages.len() {
                    if self.machine.items[index].identity.0 == gone {
                        self.messages[index].is_sent = true;
                        self.tell(Event::Unreachable(index));
                    }
                }
                self.may_fail_for_good()?;
                return Ok(Answer::Depths(self.depths()));
            }
            Request::Audit(indices) => {
                self.may_fail_for_good()?;
                (indices.iter()).for_each(|index| self.messages[*index].is_audited = true);
            }
            Request::Send(index) => {
                self.check_send(index);
                self.in_flight.push(index);
                self.pass_time(Duration::from_micros(50));
            }
            Request::Wait(until) => {
                let wait = until.saturating_sub(self.now);
                let late = ms(pick(&mut self.random, &[0, 0, 1, 30, 30, 200]));
                let is_cut_short = !self.in_flight.is_empty() && self.random.bool();
                self.pass_time(if is_cut_short { wait / 20 } else { wait + late });
            }
            Request::Ack(positions) => {
                positions.iter().for_each(|position| self.ack(*position));
                self.may_break_scan()?;
            }
            Request::ReadDepths => {
                self.now += ms(pick(&mut self.random, &[0, 1, 5]));
                self.handle();
                if self.is_unlucky() {
                    return Err(self.lose_channel_or_connection());
                }
                return Ok(Answer::Depths(self.depths()));
            }
            Request::HandBack => return self.hand_back(),
            Request::GiveWay => {
                assert!(self.scan.is_empty(), "it gave way with messages held");
                self.now += ms(pick(&mut self.random, &[10, 500, 60_000]));
                self.handle();
                self.may_fail_for_good()?;
            }
            Request::TakeAgain => self.may_fail_for_good()?,
            Request::FindAgain => return self.find_again(),
        }
        Ok(Answer::Done)
    }

    fn may_fail_for_good(&mut self) -> Result<(), Fault> {
        let fails = self.is_unlucky();
        self.must_stop |= fails;
        if fails {
            Err(fault(FaultKind::Other))
        } else {
            Ok(())
        }
    }

    fn may_break_scan(&mut self) -> Result<(), Fault> {
        self.is_scan_broken |= self.is_unlucky();
        match self.is_scan_broken {
            true => Err(self.lose_channel_or_connection()),
            false => Ok(()),
        }
    }

    fn lose_channel_or_connection(&mut self) -> Fault {
        use FaultKind::*;
        let kind = pick(
            &mut self.random,
            &[Channel, Channel, Channel, Channel, Other],
        );
        self.must_stop |= kind == Other;
        fault(kind)
    }

    fn ack(&mut self, position: usize) {
        let (identity, is_acked) = &mut self.scan[position];
        assert!(!std::mem::replace(is_acked, true), "acked twice");
        let twins = &mut self.lot[*identity];
        twins.acked += 1;
        assert!(twins.acked <= twins.confirmed, "acked before its confirm");
    }

    fn hand_back(&mut self) -> Result<Answer, Fault> {
        assert!(self.in_flight.is_empty(), "a confirm was not waited for");
        self.now += ms(5);
        let outcome = self.may_break_scan();
        for (identity, is_acked) in take(&mut self.scan) {
            if is_acked && outcome.is_err() && self.random.bool() {
                self.lot[identity].acked -= 1;
            } else if is_acked {
                self.lot[identity].parked -= 1;
            }
        }
        self.is_scan_broken = false;
        outcome.map(|()| Answer::Done)
    }

    fn find_again(&mut self) -> Result<Answer, Fault> {
        if !self.lot.is_empty() && self.is_unlucky() {
            let expired = self.random.usize(..self.lot.len());
            self.lot[expired].parked = 0;
        }
        for (identity, twins) in self.lot.iter().enumerate() {
            (self.scan).extend(std::iter::repeat_n(
                (identity, false),
                twins.parked as usize,
            ));
        }
        self.random.shuffle(&mut self.scan);
        self.may_break_scan()?;
        let found = self.scan.iter().map(|it| Identity(it.0 as u128));
        Ok(Answer::Found(found.collect()))
    }

    /// Confirms, refusals and receipts arrive meanwhile, in any order.
    fn pass_time(&mut self, time: Duration) {
        self.now += time;
        let odds = if time < ms(1) { 3 } else { 8 };
        while !self.in_flight.is_empty() && self.random.u8(..odds) > 1 {
            let place = self.random.usize(..self.in_flight.len());
            let index = self.in_flight.swap_remove(place);
            self.land(index);
        }
        self.handle();
        for (at, index, outcome) in take(&mut self.on_their_way) {
            if at > self.now {
                self.on_their_way.push((at, index, outcome));
            } else {
                self.receipt(ID, index, outcome);
            }
        }
        if self.is_unlucky() {
            self.receipt("another run", 0, ReceiptOutcome::Succeeded);
            self.receipt(ID, usize::MAX, ReceiptOutcome::Succeeded);
        }
        if self.receipts == Receipts::Unreliable && self.is_unlucky() {
            self.tell(Event::NotListening);
        }
        if !self.scan.is_empty() && self.is_unlucky() {
            self.is_scan_broken = true;
            self.tell(Event::TakenBack);
        }
    }

    fn land(&mut self, index: usize) {
        if !self.is_unlucky() {
            self.lot[self.machine.items[index].identity.0 as usize].confirmed += 1;
            self.work_queue.push_back(index);
            self.tell(Event::Confirmed(index));
            return;
        }
        let kind = pick(&mut self.random, &[FaultKind::Message, FaultKind::Other]);
        let is_in_doubt = kind == FaultKind::Other && self.random.bool();
        if is_in_doubt && self.random.bool() {
            self.unconfirmed_copies += 1;
            self.work_queue.push_back(index);
        }
        self.must_stop |= kind == FaultKind::Other;
        self.open_samples.retain(|open| *open != index);
        self.tell(Event::Refused {
            index,
            is_in_doubt,
            fault: fault(kind),
        });
    }

    fn receipt(&mut self, id: &str, index: usize, outcome: ReceiptOutcome) {
        let mark = ReplayMark::new(id, index as u64);
        self.tell(Event::Receipt(Receipt::new(mark, outcome, 1, ms(1), None)));
    }

    fn handle(&mut self) {
        use ReceiptOutcome::*;
        while self.handler_free_at <= self.now && self.now < self.leaves_at {
            let Some(index) = self.work_queue.pop_front() else {
                self.handler_free_at = self.now;
                return;
            };
            self.handler_free_at += self.handler_time;
            self.handled += 1;
            let has_failed =
                self.handled > self.breaks_after || (self.is_flaky && self.random.u8(..8) == 0);
            self.messages[index].has_failed = has_failed;
            self.failed += u64::from(has_failed);
            let outcome = match has_failed {
                true if self.is_unlucky() => Halted,
                true => pick(&mut self.random, &[Retrying, Parked]),
                false => pick(&mut self.random, &[Succeeded, Succeeded, Discarded]),
            };
            match self.receipts {
                Receipts::Prompt => self.on_their_way.push((self.now, index, outcome)),
                Receipts::Unreliable => {
                    for _ in 0..pick(&mut self.random, &[0, 1, 1, 1, 2]) {
                        let late = ms(pick(&mut self.random, &[0, 0, 50, 2_000]));
                        let outcome = pick(&mut self.random, &[outcome, outcome, Succeeded]);
                        self.on_their_way.push((self.now + late, index, outcome));
                    }
                }
                Receipts::None => {}
            }
        }
    }

    fn depths(&mut self) -> Depths {
        use Source::*;
        let parked: u64 = self.lot.iter().map(|twins| twins.parked).sum();
        let acked = self.scan.iter().filter(|(_, is_acked)| *is_acked).count() as u64;
        let mut depths = Depths {
            ready: self.work_queue.len() as u64,
            waiting: self.failed - self.failed / 2,
            parked: (!self.is_scan_broken).then_some(parked - acked + self.failed / 2),
            lacks_consumer: self.now >= self.leaves_at,
            source: Queue,
        };
        if self.receipts == Receipts::Unreliable && self.random.u8(..4) == 0 {
            depths.ready = self.random.u64(..3);
            depths.waiting = self.random.u64(..3);
            depths.lacks_consumer = self.random.bool();
            depths.source = pick(&mut self.random, &[Queue, Statistics, Unknown]);
        }
        depths
    }
}
