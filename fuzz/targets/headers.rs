//! `x-death` and the `rehop-*` headers: what is read, what is decided, and what a copy carries.
#![no_main]

use std::time::{Duration, SystemTime};

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use rehop_broker::lapin::{BasicProperties, types::FieldTable};
use rehop_core::{
    Decider, Failure, FailureKind, FailureRecord, Journey, LadderKind, Move, ParkReason, Receipt,
    ReplayMark, RetryPolicy, Route, headers,
};
use rehop_fuzz::{
    messages::{self, WORK_QUEUE},
    wire::sendable,
};

/// The most bytes by which the headers of a copy outgrow those of its original.
const MAX_GROWTH: usize = 2048;
const MAX_HISTORY: usize = 40;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = run(&mut Unstructured::new(bytes));
});

fn run(bytes: &mut Unstructured) -> Result<()> {
    let policy = RetryPolicy::new([5, 30, 300].map(Duration::from_secs))
        .and_then(|policy| policy.with_attempts(bytes.int_in_range(4..=7).unwrap_or(4)))
        .expect("the policy is valid");
    let ladder = *bytes.choose(&[LadderKind::Generated, LadderKind::SingleQueue])?;
    let wait = Duration::from_millis(bytes.arbitrary::<u64>()? >> bytes.int_in_range(0..=63)?);
    let kind = *bytes.choose(&[
        FailureKind::Transient,
        FailureKind::NotBefore(wait),
        FailureKind::Defer(wait),
    ])?;
    let (route, table) = (messages::route(bytes)?, messages::table(bytes)?);

    let journey = Journey::read(WORK_QUEUE, route, Some(&table));
    assert_retries_end(&Decider::new(policy, ladder), &journey, kind);
    assert_copies_keep_the_past(&journey, &table);
    if let Some(receipt) = Receipt::read(&table) {
        assert_eq!(Receipt::read(&receipt.to_headers()), Some(receipt));
    }
    Ok(())
}

fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

/// No headers get a message a call or a retry past the policy, or a rung that is not in it.
fn assert_retries_end(decider: &Decider, journey: &Journey, kind: FailureKind) {
    let policy = decider.policy();
    let left = (journey.failed_attempts()).map_or(0, |n| policy.attempts().saturating_sub(n));
    let assert_allowed = |next, needed| match next {
        Move::Nack(rung) | Move::Republish { rung, .. } => {
            assert!(left >= needed && policy.rungs().any(|known| known == rung));
        }
        Move::Defer { rung, .. } => assert!(policy.rungs().any(|known| known == rung)),
        Move::Park(_) => {}
    };
    match decider.on_arrival(journey, now()) {
        Some(next) => assert_allowed(next, 1),
        None => assert!(left >= 1),
    }
    assert_allowed(decider.on_failure(journey, kind, now()), 2);
}

fn assert_copies_keep_the_past(journey: &Journey, table: &FieldTable) {
    let (original, failure) = (Some(table), Failure::new("Timeout", "slow"));
    let (failed, replays) = (journey.failed_attempts().unwrap_or(0), journey.replays());
    let record = journey.failure_record(ParkReason::Exhausted, None, "worker", now());
    let parked = journey.parked_headers(original, &record);
    assert_eq!(FailureRecord::read(&parked), Some(record));

    let retried = journey.retry_headers(original, Some(&failure), Some(now()), now());
    let replayed = journey.replay_headers(original, &ReplayMark::new("replay", 1));
    let (most_bytes, own) = (encode(table).len() + MAX_GROWTH, of_application(table));
    for (copy, failed, replays) in [
        (parked, failed, replays),
        (journey.requeue_headers(original), failed, replays),
        (retried, failed.saturating_add(1), replays),
        (replayed, 0, replays.saturating_add(1)),
    ] {
        let read = Journey::read(WORK_QUEUE, Route::new("", "elsewhere"), Some(&copy));
        assert_eq!(read.failed_attempts(), Some(failed));
        assert_eq!(read.replays(), replays);
        assert_eq!(read.origin(), journey.origin());
        assert!(read.deaths().is_empty() && read.history().len() <= MAX_HISTORY);
        assert!(encode(&copy).len() <= most_bytes);
        assert_eq!(of_application(&copy), own);
    }
}

fn of_application(table: &FieldTable) -> Vec<u8> {
    encode(&headers::of_application(table))
}

fn encode(table: &FieldTable) -> Vec<u8> {
    sendable(&BasicProperties::default().with_headers(table.clone()))
}
