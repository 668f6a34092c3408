//! The headers of a message's copy: for a rung, for the parking lot, or for a replay.
//!
//! Each folds the count of `x-death` into `rehop-attempts` and leaves `x-death` out. After a
//! republish a 4.x broker starts that header afresh while a 3.x broker counts on, so only this
//! makes the sum mean the same on both.

use std::time::{Duration, SystemTime};

use amq_protocol_types::{AMQPValue, FieldArray, FieldTable};

use crate::{
    Death, Failure, FailureRecord, Journey, ParkReason, ReplayMark, detour::BeforeDetour, headers,
    text::truncate,
};

/// Keeps the headers of a message that is replayed again and again within one frame.
const MAX_HISTORY: usize = 40;

impl Journey {
    /// The headers of a copy that goes to a rung. `failure` is the attempt that has just failed;
    /// without one, the copy only waits longer, and no attempt is spent.
    pub fn retry_headers(
        &self,
        original: Option<&FieldTable>,
        failure: Option<&Failure>,
        not_before: Option<SystemTime>,
        now: SystemTime,
    ) -> FieldTable {
        let mut table = self.carry(original, self.attempts_after(failure.is_some()));
        headers::put_time(
            &mut table,
            headers::FIRST_FAILED_AT,
            self.first_failed_at.unwrap_or(now),
        );
        if let Some(failure) = failure.or(self.last_failure.as_ref()) {
            failure.write(&mut table);
        }
        if let Some(due) = not_before {
            headers::put_time(&mut table, headers::NOT_BEFORE, due);
        }
        put_deferred(&mut table, self.deferred);
        table
    }

    /// The headers of a copy that waits until `due` with no attempt spent, for `total` in all.
    pub fn defer_headers(
        &self,
        original: Option<&FieldTable>,
        due: SystemTime,
        total: Duration,
    ) -> FieldTable {
        let mut table = self.requeue_headers(original);
        headers::put_time(&mut table, headers::NOT_BEFORE, due);
        put_deferred(&mut table, total);
        table
    }

    /// The headers of a copy that goes back to the work queue as it is, with no attempt spent.
    pub fn requeue_headers(&self, original: Option<&FieldTable>) -> FieldTable {
        let mut table = self.carry(original, self.attempts_after(false));
        for (name, time) in [
            (headers::FIRST_FAILED_AT, self.first_failed_at),
            (headers::NOT_BEFORE, self.not_before),
        ] {
            if let Some(time) = time {
                headers::put_time(&mut table, name, time);
            }
        }
        if let Some(failure) = &self.last_failure {
            failure.write(&mut table);
        }
        put_deferred(&mut table, self.deferred);
        table
    }

    /// The same for a copy that someone sends back from its rung, before any wait has ended.
    pub fn early_retry_headers(
        &self,
        original: Option<&FieldTable>,
        mark: &ReplayMark,
    ) -> FieldTable {
        let mut due_now = self.clone();
        due_now.not_before = None;
        let mut table = due_now.requeue_headers(original);
        mark.write(&mut table);
        table
    }

    /// The record for a message that is parked. `failure` is the attempt that has just failed,
    /// if the handler was called.
    pub fn failure_record(
        &self,
        reason: ParkReason,
        failure: Option<Failure>,
        consumer: &str,
        now: SystemTime,
    ) -> FailureRecord {
        FailureRecord {
            queue: self.queue.clone(),
            attempts: self.attempts_after(failure.is_some()),
            failure: failure.unwrap_or_else(|| self.explain(&reason)),
            reason,
            origin: self.origin.clone(),
            first_failed_at: self.first_failed_at.unwrap_or(now),
            parked_at: now,
            consumer: truncate(consumer, crate::MAX_NAME_BYTES).into_owned(),
        }
    }

    /// The headers of a copy that goes to the parking lot with this record.
    pub fn parked_headers(
        &self,
        original: Option<&FieldTable>,
        record: &FailureRecord,
    ) -> FieldTable {
        let mut table = self.carry(original, record.attempts);
        record.failure.write(&mut table);
        headers::put_text(&mut table, headers::REASON, record.reason.name());
        headers::put_time(&mut table, headers::FIRST_FAILED_AT, record.first_failed_at);
        headers::put_time(&mut table, headers::PARKED_AT, record.parked_at);
        headers::put_text(&mut table, headers::CONSUMER, &record.consumer);
        table
    }

    /// The headers of a parked message's copy that goes back to the work queue, with a full set
    /// of attempts and one more replay on its count.
    pub fn replay_headers(&self, original: Option<&FieldTable>, mark: &ReplayMark) -> FieldTable {
        let mut table = self.carry(original, 0);
        headers::put_count(&mut table, headers::REPLAYS, self.replays.saturating_add(1));
        mark.write(&mut table);
        table
    }

    fn attempts_after(&self, has_failed: bool) -> u32 {
        self.failed_attempts
            .unwrap_or(0)
            .saturating_add(has_failed.into())
    }

    fn explain(&self, reason: &ParkReason) -> Failure {
        let text = match (reason, &self.last_failure) {
            (ParkReason::Exhausted, Some(last)) => return last.clone(),
            (ParkReason::Exhausted, None) => "it arrived with no attempts left",
            (ParkReason::DeliveryLimit, _) => "it has passed the queue's delivery limit before",
            _ => "its count of attempts or its due time is out of range, or not a number",
        };
        Failure::new(reason.name(), text)
    }

    /// What every copy keeps: the application's headers, the origin and the past.
    fn carry(&self, original: Option<&FieldTable>, attempts: u32) -> FieldTable {
        let mut table = original.map(headers::of_application).unwrap_or_default();
        headers::put_text(&mut table, headers::QUEUE, &self.queue);
        headers::put_count(&mut table, headers::ATTEMPTS, attempts);
        headers::put_text(&mut table, headers::EXCHANGE, &self.origin.exchange);
        headers::put_text(&mut table, headers::ROUTING_KEY, &self.origin.routing_key);
        if !self.history().is_empty() {
            headers::put(
                &mut table,
                headers::HISTORY,
                AMQPValue::FieldArray(summarize(self.history(), self.before_detour.as_ref())),
            );
        }
        if self.replays > 0 {
            headers::put_count(&mut table, headers::REPLAYS, self.replays);
        }
        if let Some(mark) = &self.replay {
            mark.write(&mut table);
        }
        if let Some(ttl) = self
            .deaths()
            .iter()
            .find_map(|death| death.original_expiration.as_ref())
        {
            headers::put_text(&mut table, headers::EXPIRATION, ttl);
        }
        if let Some(own) =
            original.filter(|own| headers::text(own, headers::QUEUE) == Some(&self.queue))
        {
            for name in [
                headers::EXPIRATION,
                headers::USER_ID,
                headers::CC,
                headers::EDITED,
            ] {
                if let Some(value) = own.inner().get(name) {
                    headers::put(&mut table, name, value.clone());
                }
            }
        }
        table
    }
}

fn put_deferred(table: &mut FieldTable, total: Duration) {
    if !total.is_zero() {
        headers::put_count(table, headers::DEFERRED, total.as_millis());
    }
}

/// One entry for each queue and reason, as in `x-death`, oldest first. Only the entry that
/// tells how the message was published keeps its route.
fn summarize(history: &[Death], published: Option<&BeforeDetour>) -> FieldArray {
    let mut merged: Vec<Death> = Vec::new();
    for death in history {
        if let Some(known) = merged
            .iter_mut()
            .find(|known| known.queue == death.queue && known.reason == death.reason)
        {
            known.count = known.count.saturating_add(death.count);
        } else {
            if merged.len() == MAX_HISTORY {
                merged.remove(0);
            }
            merged.push(death.clone());
        }
    }
    merged.sort_by_key(|death| death.time);
    let summary = |death: &Death| {
        let published = published.filter(|it| it.left_queue.as_ref() == Some(&death.queue));
        death.summary(published.map(|it| &it.route))
    };
    merged.iter().map(summary).collect::<Vec<_>>().into()
}
