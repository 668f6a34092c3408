//! The machine against a broker and a handler in memory, under seeded schedules of confirms,
//! refusals, receipts, depths, timeouts, stops and lost connections.

use std::{collections::VecDeque, time::Duration};

use fastrand::Rng;
use rehop_core::{ReceiptOutcome, ReplayMark};

use super::*;
use crate::{
    GroupId, Place,
    access::Source,
    message::Identity,
    replay::report::{ReplayReport, SampleOutcome},
};

const SCHEDULES: u64 = 10_000;
const MOST_REQUESTS: u32 = 50_000;
const ID: &str = "this run";

#[derive(Clone, Copy, PartialEq)]
enum Receipts {
    Prompt,
    /// Late, lost or repeated, while other traffic changes the depths.
    Unreliable,
    None,
}

/// Perfect twins, which nothing tells apart.
#[derive(Clone, Copy, Default)]
struct Twins {
    count: u64,
    parked: u64,
    confirmed: u64,
    acked: u64,
}

#[derive(Clone, Copy, Default)]
struct Message {
    is_audited: bool,
    is_sent: bool,
    has_failed: bool,
}

struct Simulation {
    random: Rng,
    machine: Machine,
    now: Duration,
    /// One in this many requests and copies meets a failure.
    luck: u32,
    receipts: Receipts,
    /// Whether each failure shows at once, in a receipt or in depths that the replay goes by.
    shows_failures: bool,
    handler_time: Duration,
    /// The handler fails every message after this many.
    breaks_after: u64,
    is_flaky: bool,
    leaves_at: Duration,

    /// By identity.
    lot: Vec<Twins>,
    /// The identity at each position, and whether it is acked.
    scan: Vec<(usize, bool)>,
    is_scan_broken: bool,
    messages: Vec<Message>,
    in_flight: Vec<usize>,
    work_queue: VecDeque<usize>,
    handler_free_at: Duration,
    handled: u64,
    failed: u64,
    on_their_way: Vec<(Duration, usize, ReceiptOutcome)>,

    must_stop: bool,
    open_samples: Vec<usize>,
    /// The earliest time for the next message, had each one gone as early as the rate allows.
    due: Option<Duration>,
    unconfirmed_copies: u64,
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn pick<T: Copy>(random: &mut Rng, from: &[T]) -> T {
    from[random.usize(..from.len())]
}

fn fault(kind: FaultKind) -> Fault {
    let text = "it failed".to_owned();
    Fault { kind, text }
}

fn options(random: &mut Rng) -> Options {
    Options {
        rate: pick(random, &[0, 0, 0, 20, 200]),
        sample: random.bool(),
        max_failures: pick(random, &[0.0, 0.2, 0.2, 0.2, 1.0]),
        order_by: None,
        max_p95: None,
        outcome_timeout: ms(pick(random, &[100, 400, 1_500])),
        settle: ms(pick(random, &[40, 200])),
        pass: ms(pick(random, &[0, 100, 1_000, 240_000, 240_000, 240_000])),
        window: pick(random, &[1, 4, 1_024, 1_024]),
    }
}

/// The selected messages, and the whole lot.
fn select(random: &mut Rng, options: &Options) -> (Items, Vec<Twins>) {
    let (mut items, mut lot) = (Items::default(), Vec::<Twins>::new());
    let count = pick(random, &[3, 6, 6, 12, 12, 25, 90]);
    let (has_keys, groups) = (random.u8(..4) == 0, pick(random, &[1, 2, 12]));
    let large = pick(random, &[100, 100, 100, 5 << 20]);
    let mut sampled = [false; 12];
    for position in 0..random.usize(count / 2 - 1..=count) {
        if lot.is_empty() || random.u8(..8) > 0 {
            lot.push(Twins::default());
        }
        let (number, is_spared) = (lot.len() - 1, random.u8(..16) == 0);
        let (identity, group) = (Identity(number as u128), number % groups);
        lot[number].count += 1 + u64::from(is_spared);
        lot[number].parked = lot[number].count;
        if is_spared {
            items.add_spare_twin(identity);
        }
        items.add(Item {
            identity,
            id: position.to_string().into(),
            group: GroupId::from_hash(0),
            body_bytes: pick(random, &[100, large]),
            message_id: None,
            order_key: has_keys.then_some(number as u64 % 3),
            may_have_any_key: false,
            is_sample: options.sample && !std::mem::replace(&mut sampled[group], true),
            position,
            is_audited: false,
            state: State::Waiting,
        });
    }
    items.was_parked_by_middleware = random.bool();
    (items, lot)
}

impl Simulation {
    fn new(seed: u64) -> Self {
        use Receipts::*;
        let mut random = Rng::with_seed(seed);
        let options = options(&mut random);
        let (items, lot) = select(&mut random, &options);
        let receipts = pick(&mut random, &[Prompt, Prompt, Unreliable, None]);
        let leaves_at = ms(pick(&mut random, &[0, 50, !0, !0, !0, !0, !0, !0]));
        Self {
            now: Duration::ZERO,
            luck: pick(&mut random, &[u32::MAX, 300, 60, 15]),
            receipts,
            shows_failures: leaves_at == ms(!0)
                && (receipts == Prompt || (receipts == None && !items.was_parked_by_middleware)),
            handler_time: ms(pick(&mut random, &[0, 1, 10])),
            breaks_after: pick(&mut random, &[0, 12, u64::MAX, u64::MAX]),
            is_flaky: random.u8(..4) == 0,
            leaves_at,
            lot,
            scan: (items.iter().map(|it| (it.identity.0 as usize, false))).collect(),
            is_scan_broken: false,
            messages: vec![Message::default(); items.len()],
            in_flight: Vec::new(),
            work_queue: VecDeque::new(),
            handler_free_at: Duration::ZERO,
            handled: 0,
            failed: 0,
            on_their_way: Vec::new(),
            must_stop: false,
            open_samples: Vec::new(),
            due: Option::None,
            unconfirmed_copies: 0,
            machine: Machine::new(ID.to_owned(), options, items),
            random,
        }
    }

    fn run(mut self) -> ReplayReport {
        let mut request = Some(Request::Prepare);
        for _ in 0..MOST_REQUESTS {
            let Some(next) = request else {
                return self.check_end();
            };
            let answer = self.carry_out(next);
            if self.is_unlucky() && self.random.u8(..4) == 0 {
                self.must_stop = true;
                self.tell(Event::Interrupted);
            }
            request = self.tell(Event::Answered(answer));
        }
        panic!("the replay does not end");
    }

    fn is_unlucky(&mut self) -> bool {
        self.random.u32(..self.luck) == 0
    }

    fn tell(&mut self, event: Event) -> Option<Request> {
        let (mut request, is_answer) = (None, matches!(event, Event::Answered(_)));
        for command in self.machine.step(event, self.now) {
            match command {
                Command::Request(next) => assert!(request.replace(next).is_none() && is_answer),
                Command::Sampled(sample) => {
                    let index: usize = sample.id.parse().unwrap();
                    let has_passed = sample.outcome == SampleOutcome::Succeeded;
                    assert!(
                        !(has_passed && self.shows_failures && self.messages[index].has_failed),
                        "a sample that failed has passed"
                    );
                    self.must_stop |= !has_passed;
                    self.open_samples.retain(|open| *open != index);
                }
                Command::Notice(_) | Command::Progress(_) => {}
            }
        }
        request
    }

    fn carry_out(&mut self, request: Request) -> Result<Answer, Fault> {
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

    fn check_send(&mut self, index: usize) {
        let (options, items) = (&self.machine.options, &self.machine.items);
        let message = &mut self.messages[index];
        assert!(message.is_audited, "sent before it was audited");
        assert!(!std::mem::replace(&mut message.is_sent, true), "sent twice");
        assert!(
            !self.must_stop && self.machine.stop.is_none(),
            "sent after a stop"
        );
        assert!(!self.is_scan_broken, "sent while the lot was not held");
        let bytes: usize = self.in_flight.iter().map(|it| items[*it].body_bytes).sum();
        assert!(
            (self.in_flight.len() as u64) < options.window && bytes < 8 << 20,
            "the window was passed"
        );
        if let Some(gap) = ms(1_000).checked_div(options.rate) {
            let due = self.due.unwrap_or(self.now);
            assert!(self.now >= due, "the rate was passed");
            self.due = Some(due.max(self.now.saturating_sub(ms(500))) + gap);
        }
        match items[index].is_sample {
            true => self.open_samples.push(index),
            false => assert!(self.open_samples.is_empty(), "a sample was not waited for"),
        }
        assert!(self.open_samples.len() <= 10, "too many samples at once");
        if self.shows_failures && options.max_failures < 1.0 {
            let sent = self.handled + (self.work_queue.len() + self.in_flight.len()) as u64;
            let good = self.handled.min(self.breaks_after);
            // It takes eleven failures among 50 outcomes to stop a replay.
            let most = (16 + good / 4).max(options.rate.into()) + 11;
            assert!(
                sent.saturating_sub(self.breaks_after) <= most,
                "a broken handler got too many"
            );
        }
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

    fn check_end(self) -> ReplayReport {
        let (not_moved, selected) = (self.machine.not_moved(), self.messages.len() as u64);
        let audited = self.messages.iter().filter(|it| it.is_audited).count() as u64;
        let confirmed: u64 = self.lot.iter().map(|twins| twins.confirmed).sum();
        let in_both = |twins: &Twins| (twins.confirmed - twins.acked).min(twins.parked);
        let doubled = self.lot.iter().map(in_both).sum::<u64>() + self.unconfirmed_copies;
        let place = Place {
            broker: String::new(),
            cluster: None,
            version: None,
            vhost: String::new(),
            queue: None,
            lot: String::new(),
        };
        let report = self.machine.report(place, selected, None);
        let outcomes = report.succeeded + report.discarded + report.failed_again + report.unknown;
        assert!(self.scan.is_empty(), "the lot was not handed back");
        assert_eq!((report.selected, report.replayed), (selected, confirmed));
        assert!(
            (confirmed..=confirmed + self.unconfirmed_copies).contains(&outcomes),
            "the outcomes do not add up"
        );
        assert!(
            confirmed + not_moved.len() as u64 >= audited,
            "the audit log is wrong"
        );
        assert!(doubled <= report.in_doubt, "a duplicate was not reported");
        assert!(
            confirmed == selected || !report.passed(),
            "a replay that left messages has passed"
        );
        report
    }
}

#[test]
fn every_schedule_ends_with_each_message_moved_once_or_left() {
    let mut stops = Vec::new();
    for seed in 0..SCHEDULES {
        let outcome = std::panic::catch_unwind(|| Simulation::new(seed).run());
        let report = outcome.unwrap_or_else(|_| panic!("seed {seed} fails"));
        if !stops.contains(&report.stopped) {
            stops.push(report.stopped);
        }
    }
    assert_eq!(stops.len(), 8, "the schedules reach only {stops:?}");
}
