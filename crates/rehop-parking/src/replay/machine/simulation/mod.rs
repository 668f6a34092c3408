//! The machine against a broker and a handler in memory, under seeded schedules of confirms,
//! refusals, receipts, depths, timeouts, waiting looks, stops and lost connections.

mod broker;
mod checks;
mod scenario;

use std::{collections::VecDeque, time::Duration};

use fastrand::Rng;
use rehop_core::ReceiptOutcome;

use self::scenario::{options, select};
use super::*;
use crate::replay::report::{ReplayReport, SampleOutcome};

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
            if self.is_unlucky() {
                self.tell(Event::Wanted);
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
