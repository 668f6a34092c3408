//! A message's whole life, against a model of the ladder and of both ways that brokers count.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use amq_protocol_types::{AMQPValue, FieldTable};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use rehop_core::{
    Decider, Failure, FailureKind, FailureRecord, Journey, LadderKind, Move, Names, ParkReason,
    ReplayMark, RetryPolicy, Route, Rung, headers,
};

const QUEUE: &str = "orders";

struct Model {
    policy: RetryPolicy,
    /// 3.x counts on in the `x-death` that a publisher sends; 4.x starts afresh.
    counts_on: bool,
    now: SystemTime,
    route: Route,
    headers: FieldTable,
    is_freshly_published: bool,
}

fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

fn table<'a>(entries: impl IntoIterator<Item = (&'a str, AMQPValue)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), value);
    }
    table
}

impl Model {
    fn new(policy: RetryPolicy, counts_on: bool, headers: FieldTable) -> Self {
        let (now, route) = (
            UNIX_EPOCH + Duration::from_secs(1_800_000_000),
            Route::new("events", "order.created"),
        );
        Self {
            policy,
            counts_on,
            now,
            route,
            headers,
            is_freshly_published: true,
        }
    }

    fn die(&mut self, queue: &str, reason: &str) {
        let kept = self
            .headers
            .inner()
            .get("x-death")
            .filter(|_| self.counts_on || !self.is_freshly_published);
        let mut entries: Vec<_> = kept
            .and_then(AMQPValue::as_array)
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        let is_this = |entry: &FieldTable| {
            headers::text(entry, "queue") == Some(queue)
                && headers::text(entry, "reason") == Some(reason)
        };
        let known = entries
            .iter()
            .position(|entry| entry.as_field_table().is_some_and(is_this));
        let mut entry = match known {
            Some(index) => entries.remove(index).as_field_table().unwrap().clone(),
            None => table([
                ("queue", text(queue)),
                ("reason", text(reason)),
                ("exchange", text(&self.route.exchange)),
                (
                    "routing-keys",
                    AMQPValue::FieldArray(vec![text(&self.route.routing_key)].into()),
                ),
                (
                    "time",
                    AMQPValue::Timestamp(self.now.duration_since(UNIX_EPOCH).unwrap().as_secs()),
                ),
            ]),
        };
        let count = headers::count(&entry, "count").unwrap_or(0) as i64;
        entry.insert("count".into(), AMQPValue::LongLongInt(count + 1));
        entries.insert(0, AMQPValue::FieldTable(entry));
        self.headers
            .insert("x-death".into(), AMQPValue::FieldArray(entries.into()));
        self.is_freshly_published = false;
    }

    fn nack(&mut self) -> Rung {
        let next = Names::of(QUEUE)
            .parse_after_key(&self.route.routing_key)
            .unwrap_or(0) as usize;
        self.die(QUEUE, "rejected");
        let last = self
            .policy
            .rungs()
            .next_back()
            .filter(|_| self.policy.repeats_last_rung());
        self.policy.rungs().nth(next).or(last).unwrap()
    }

    fn wait_on(&mut self, rung: Rung) {
        self.now += rung.delay();
        self.die(&Names::of(QUEUE).rung_queue(rung), "expired");
        self.route = Route::new("orders.return", Names::of(QUEUE).after_key(rung.number()));
    }

    /// Fails the message until it is parked. Gives the time of each call, and the record.
    fn run(&mut self, kinds: &[FailureKind]) -> (Vec<SystemTime>, FailureRecord) {
        let decider = Decider::new(self.policy.clone(), LadderKind::Generated)
            .with_longest_wait(Duration::from_secs(60));
        let mut calls = Vec::new();
        for _ in 0..10_000 {
            let mut journey = Journey::read(QUEUE, self.route.clone(), Some(&self.headers));
            journey.restart_if_moved_back(&self.headers, LadderKind::Generated);
            let mut failure = None;
            let next = decider.on_arrival(&journey, self.now).unwrap_or_else(|| {
                failure = Some(Failure::new("Class", "text"));
                calls.push(self.now);
                decider.on_failure(&journey, kinds[(calls.len() - 1) % kinds.len()], self.now)
            });
            let rung = match next {
                Move::Nack(rung) => {
                    assert_eq!(self.nack(), rung, "the broker would pick another rung");
                    rung
                }
                Move::Republish { rung, not_before } => {
                    self.headers = journey.retry_headers(
                        Some(&self.headers),
                        failure.as_ref(),
                        not_before,
                        self.now,
                    );
                    self.is_freshly_published = true;
                    rung
                }
                Move::Defer {
                    rung,
                    not_before,
                    total,
                } => {
                    self.headers = journey.defer_headers(Some(&self.headers), not_before, total);
                    self.is_freshly_published = true;
                    rung
                }
                Move::Park(reason) => {
                    let record = journey.failure_record(reason, failure, "test", self.now);
                    self.headers = journey.parked_headers(Some(&self.headers), &record);
                    return (calls, FailureRecord::read(&self.headers).unwrap());
                }
            };
            self.wait_on(rung);
        }
        panic!("the message loops");
    }
}

fn policies() -> impl Strategy<Value = RetryPolicy> {
    (prop::collection::vec(1..9u64, 1..5), 0..4u32).prop_map(|(delays, repeats)| {
        let attempts = delays.len() as u32 + 1 + repeats;
        RetryPolicy::new(delays.into_iter().map(Duration::from_secs))
            .unwrap()
            .with_attempts(attempts)
            .unwrap()
    })
}

fn shortest(policy: &RetryPolicy) -> Duration {
    *policy.delays().iter().min().unwrap()
}

fn failures() -> impl Strategy<Value = Vec<FailureKind>> {
    let wait =
        (0..30_000u64).prop_map(|millis| FailureKind::NotBefore(Duration::from_millis(millis)));
    prop::collection::vec(prop_oneof![Just(FailureKind::Transient), wait], 1..8)
}

fn forged_headers() -> impl Strategy<Value = FieldTable> {
    let words = prop::sample::select(vec![
        QUEUE,
        "rejected",
        "expired",
        "delivery_limit",
        "orders.after.1",
        "events.due",
        "",
    ]);
    let fields = prop::sample::select(vec![
        "queue",
        "reason",
        "count",
        "time",
        "exchange",
        "routing-keys",
        "original-expiration",
    ]);
    let leaf = prop_oneof![
        words.prop_map(text),
        prop_oneof![-2..5i64, any::<i64>()].prop_map(AMQPValue::LongLongInt),
        any::<u64>().prop_map(AMQPValue::Timestamp),
        Just(AMQPValue::Void),
    ];
    let entry = (
        any::<bool>(),
        prop::collection::vec((fields, leaf.clone()), 0..5),
    )
        .prop_map(|(is_ours, fields)| {
            let ours = [
                ("queue", text(QUEUE)),
                ("reason", text("rejected")),
                ("count", AMQPValue::LongLongInt(1)),
            ];
            AMQPValue::FieldTable(table(ours.into_iter().filter(|_| is_ours).chain(fields)))
        });
    let value = prop_oneof![
        leaf,
        prop::collection::vec(entry, 0..4)
            .prop_map(|entries| AMQPValue::FieldArray(entries.into()))
    ];
    let names = prop::sample::select(vec![
        "x-death",
        "x-death",
        "x-first-death-queue",
        "CC",
        headers::ATTEMPTS,
        headers::HISTORY,
        headers::NOT_BEFORE,
        headers::FIRST_FAILED_AT,
        headers::PARKED_AT,
        "x-last-death-queue",
        "rehop-deferred",
        headers::REPLAYS,
        headers::EXCHANGE,
        headers::ROUTING_KEY,
    ]);
    prop::collection::vec((names, value), 0..5)
        .prop_map(|entries| table([(headers::QUEUE, text(QUEUE))].into_iter().chain(entries)))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 500, ..Config::default() })]

    #[test]
    fn every_attempt_is_made_and_none_too_early(policy in policies(), kinds in failures(), counts_on: bool) {
        let mut model = Model::new(policy.clone(), counts_on, table([("tenant", text("acme"))]));
        for replays in 0..2 {
            let (calls, record) = model.run(&kinds);
            prop_assert_eq!(calls.len() as u32, policy.attempts());
            for (index, pair) in calls.windows(2).enumerate() {
                let gap = pair[1].duration_since(pair[0]).unwrap();
                let own = policy.delays()[index.min(policy.delays().len() - 1)];
                match kinds[index % kinds.len()] {
                    FailureKind::NotBefore(wait) => {
                        let least = wait.max(own);
                        prop_assert!((least..=least + shortest(&policy)).contains(&gap));
                    }
                    _ => prop_assert_eq!(gap, own),
                }
            }
            prop_assert_eq!((record.reason, record.attempts, record.first_failed_at), (ParkReason::Exhausted, policy.attempts(), calls[0]));
            prop_assert_eq!(record.origin, Route::new("events", "order.created"));
            prop_assert_eq!(headers::of_application(&model.headers), table([("tenant", text("acme"))]));

            let parked = Journey::read(QUEUE, Route::new("orders.parking", "order.created"), Some(&model.headers));
            prop_assert_eq!(parked.replays(), replays);
            model.headers = parked.replay_headers(Some(&model.headers), &ReplayMark::new("run", 0));
            (model.route, model.is_freshly_published) = (Route::new("orders.return", "order.created"), true);
        }
    }

    #[test]
    fn deferring_spends_no_attempt_and_ends_at_the_longest_wait(policy in policies(), millis in 0..30_000u64, counts_on: bool) {
        let (wait, shortest) = (Duration::from_millis(millis), shortest(&policy));
        let (calls, record) = Model::new(policy, counts_on, FieldTable::default()).run(&[FailureKind::Defer(wait)]);
        prop_assert_eq!(calls.len() as u128, 60_000 / wait.max(shortest).as_millis() + 1);
        for pair in calls.windows(2) {
            prop_assert!((wait..=wait + shortest).contains(&pair[1].duration_since(pair[0]).unwrap()));
        }
        prop_assert_eq!((record.reason, record.attempts), (ParkReason::WaitTooLong, 1));
    }

    #[test]
    fn a_message_that_is_moved_back_gets_its_attempts_again(policy in policies(), kinds in failures(), counts_on: bool) {
        let mut model = Model::new(policy.clone(), counts_on, FieldTable::default());
        for moves in 0..3 {
            prop_assert_eq!(model.run(&kinds).0.len() as u32, policy.attempts());
            prop_assert_eq!(headers::count(&model.headers, headers::REPLAYS).unwrap_or(0), moves);
            (model.route, model.is_freshly_published) = (Route::new("", QUEUE), true);
        }
    }

    #[test]
    fn forged_headers_get_no_more_attempts_and_no_endless_loop(
        policy in policies(), kinds in failures(), counts_on: bool, forged in forged_headers(),
    ) {
        let (calls, _) = Model::new(policy.clone(), counts_on, forged).run(&kinds);
        prop_assert!(calls.len() as u32 <= policy.attempts());
    }
}
