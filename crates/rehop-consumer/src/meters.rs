//! The consumer's metrics, through the `metrics` facade.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use metrics::{
    Counter, Gauge, Histogram, Unit, counter, describe_counter, describe_gauge, describe_histogram,
    gauge, histogram,
};

const MESSAGES: &str = "rehop_consumer_messages_total";
const ATTEMPT: &str = "rehop_consumer_attempt";
const HANDLER_TIME: &str = "rehop_consumer_handler_seconds";
const IN_FLIGHT: &str = "rehop_consumer_in_flight";
const HELD: &str = "rehop_consumer_held";
const RECONNECTS: &str = "rehop_consumer_reconnects_total";
const HALTS: &str = "rehop_consumer_halts_total";
const HALTED: &str = "rehop_consumer_halted";
const STANDBY: &str = "rehop_consumer_standby";
const WAITING_KEYS: &str = "rehop_consumer_waiting_keys";
const WINDOW_FULL: &str = "rehop_consumer_window_full";

/// Further error classes of a queue are counted as `other`.
const MAX_CLASSES: usize = 32;

#[derive(Debug)]
pub(crate) struct Meters {
    queue: String,
    /// By error class and outcome.
    counters: Mutex<BTreeMap<String, BTreeMap<&'static str, Counter>>>,
    pub(crate) succeeded: Counter,
    pub(crate) attempt: Histogram,
    pub(crate) handler_time: Histogram,
    in_flight: Gauge,
    pub(crate) held: Gauge,
    pub(crate) reconnects: Counter,
    pub(crate) halts: Counter,
    pub(crate) halted: Gauge,
}

/// Only a queue with a single active consumer has these.
pub(crate) struct SingleActiveMeters {
    pub(crate) standby: Gauge,
    pub(crate) waiting_keys: Gauge,
    pub(crate) window_full: Gauge,
}

pub(crate) struct InFlight<'a>(&'a Gauge);

impl Meters {
    pub(crate) fn new(queue: &str) -> Self {
        describe_counter!(
            MESSAGES,
            "Deliveries, by what became of them and by error class."
        );
        describe_histogram!(ATTEMPT, "Which attempt each handler call was, from 1.");
        describe_histogram!(
            HANDLER_TIME,
            Unit::Seconds,
            "How long each handler call took."
        );
        describe_gauge!(IN_FLIGHT, "Handler calls that are running.");
        describe_gauge!(
            HELD,
            "Messages held because a rung, the parking lot or the handler does not take them."
        );
        describe_counter!(
            RECONNECTS,
            "Times that consuming began again after it was lost."
        );
        describe_counter!(HALTS, "Times that the halt threshold was passed.");
        describe_gauge!(HALTED, "1 while the consumer is halted or probing.");
        let labels = [("queue", queue.to_owned())];
        Self {
            queue: queue.to_owned(),
            counters: Mutex::default(),
            succeeded: messages(queue, "succeeded", ""),
            attempt: histogram!(ATTEMPT, &labels),
            handler_time: histogram!(HANDLER_TIME, &labels),
            in_flight: gauge!(IN_FLIGHT, &labels),
            held: gauge!(HELD, &labels),
            reconnects: counter!(RECONNECTS, &labels),
            halts: counter!(HALTS, &labels),
            halted: gauge!(HALTED, &labels),
        }
    }

    /// Counts a delivery that did not succeed, under the label `outcome`.
    pub(crate) fn count(&self, outcome: &'static str, class: &str) {
        let mut counters = self.counters.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = counters.len() < MAX_CLASSES || counters.contains_key(class);
        let class = if has_room { class } else { "other" };
        let of_class = match counters.get_mut(class) {
            Some(known) => known,
            None => counters.entry(class.to_owned()).or_default(),
        };
        let register = || messages(&self.queue, outcome, &rehop_core::text::escape(class));
        of_class
            .entry(outcome)
            .or_insert_with(register)
            .increment(1);
    }

    pub(crate) fn in_flight(&self) -> InFlight<'_> {
        self.in_flight.increment(1);
        InFlight(&self.in_flight)
    }
}

impl SingleActiveMeters {
    pub(crate) fn new(queue: &str) -> Self {
        describe_gauge!(
            STANDBY,
            "1 while another consumer is the queue's active one."
        );
        describe_gauge!(
            WAITING_KEYS,
            "Keys whose first message waits for its next attempt."
        );
        describe_gauge!(
            WINDOW_FULL,
            "1 while waiting keys and their followers fill the window."
        );
        let labels = [("queue", queue.to_owned())];
        Self {
            standby: gauge!(STANDBY, &labels),
            waiting_keys: gauge!(WAITING_KEYS, &labels),
            window_full: gauge!(WINDOW_FULL, &labels),
        }
    }
}

impl Drop for SingleActiveMeters {
    fn drop(&mut self) {
        [&self.standby, &self.waiting_keys, &self.window_full]
            .into_iter()
            .for_each(|it| it.set(0));
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}

fn messages(queue: &str, outcome: &'static str, class: &str) -> Counter {
    counter!(MESSAGES, "queue" => queue.to_owned(), "outcome" => outcome, "error_class" => class.to_owned())
}

#[cfg(test)]
mod tests {
    use metrics_util::debugging::DebuggingRecorder;

    use super::*;

    #[test]
    fn error_classes_make_a_bounded_number_of_series() {
        let recorder = DebuggingRecorder::new();
        metrics::with_local_recorder(&recorder, || {
            let meters = Meters::new("orders");
            (0..1000).for_each(|class| meters.count("parked", &class.to_string()));
        });
        let series = recorder.snapshotter().snapshot().into_vec();
        let parked = series
            .iter()
            .filter(|(key, ..)| key.key().labels().any(|label| label.value() == "parked"));
        assert_eq!(parked.count(), MAX_CLASSES + 1);
    }
}
