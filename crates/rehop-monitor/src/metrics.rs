//! The metrics, and their text for Prometheus. What is unknown has no sample.

use ::metrics::{Key, Label};
use metrics_exporter_prometheus::{LabelSet, formatting};

use crate::{AlertState, QueueStatus, Status, VhostStatus};

/// A metric with one sample for each `T`. Alerts and their Prometheus rules both read these.
pub(crate) struct Metric<T> {
    pub(crate) name: &'static str,
    help: &'static str,
    pub(crate) read: fn(&T) -> Option<f64>,
}

macro_rules! metrics {
    ($all:ident of $subject:ty { $($id:ident $name:literal $help:literal $read:expr;)* }) => {
        $(pub(crate) const $id: Metric<$subject> = Metric { name: $name, help: $help, read: $read };)*
        const $all: &[Metric<$subject>] = &[$($id),*];
    };
}

metrics!(OF_VHOSTS of VhostStatus {
    UP "rehop_up" "1 if the vhost's queues can be read, and 0 if not."
        |vhost| Some(vhost.error.is_none().into());
    DRIFT "rehop_drift_differences" "Ways in which the broker differs from the file."
        |vhost| real(vhost.drift);
    CHECK_ERRORS "rehop_check_errors" "Errors that the rules of `check` find in the vhost."
        |vhost| real(vhost.check_errors.filter(|_| vhost.error.is_none()));
    CHECK_WARNINGS "rehop_check_warnings" "Warnings that the rules of `check` find in the vhost."
        |vhost| real(vhost.check_warnings.filter(|_| vhost.error.is_none()));
});

metrics!(OF_QUEUES of QueueStatus {
    READY "rehop_ready_messages" "Messages that wait for a consumer."
        |queue| real(queue.ready);
    UNACKED "rehop_unacked_messages" "Messages that consumers hold."
        |queue| real(queue.unacked);
    CONSUMERS "rehop_consumers" "Consumers of the work queue."
        |queue| real(queue.consumers);
    HALTED "rehop_halted_consumers" "Consumers that have halted because too many messages fail."
        |queue| real(queue.halted);
    STUCK "rehop_stuck_dead_letters" "Dead letters of the queue and its rungs that no target has accepted."
        |queue| real(queue.stuck);
    PARKED "rehop_parked_messages" "Messages in the parking lot or error queue."
        |queue| real(queue.parked);
    OLDEST "rehop_parked_oldest_age_seconds" "The age of the oldest parked message; 0 for an empty lot."
        |queue| real(queue.oldest_parked_seconds);
    RETENTION_LEFT "rehop_retention_left_ratio" "The share of its retention that the oldest parked message has left."
        |queue| Some((1.0 - real(queue.oldest_parked_seconds)? / real(queue.retention_seconds)?).max(0.0));
    PARKED_LATELY "rehop_recently_parked_messages" "Messages parked in the last minute."
        |queue| real(queue.parked_last_minute);
    PARKED_SHARE "rehop_parked_ratio" "The parked share of the messages finished in the last 5 minutes."
        |queue| queue.parked_share;
    REPLAY_SUCCESS "rehop_replay_success_ratio" "The share of the last hour's replayed messages that did not fail again."
        |queue| queue.replay_success;
    PARKED_TOTAL "rehop_parked_total" "Messages seen to be parked since the monitor started."
        |queue| real(queue.parked.and(Some(queue.parked_total)));
    ACKED_TOTAL "rehop_acked_total" "Messages acked on the work queue since the monitor started."
        |queue| real(queue.ready.and(Some(queue.acked_total)));
});

const WAITING: &str = "rehop_waiting_messages";
const FIRING: &str = "rehop_alert_firing";

/// The text exposition format, version 0.0.4.
pub(crate) fn render(status: &Status) -> String {
    let mut page = Page::default();
    for metric in OF_VHOSTS {
        page.family(metric.name, metric.help);
        for vhost in &status.vhosts {
            page.sample(metric.name, &[("vhost", &vhost.name)], (metric.read)(vhost));
        }
    }
    for metric in OF_QUEUES {
        page.family(metric.name, metric.help);
        for queue in &status.queues {
            page.sample(metric.name, &labels(queue), (metric.read)(queue));
        }
    }
    page.family(
        WAITING,
        "Messages that wait on a rung for their next attempt.",
    );
    for queue in &status.queues {
        for rung in &queue.rungs {
            let ([vhost, name], number) = (labels(queue), rung.number.to_string());
            let labels = [vhost, name, ("rung", &number), ("delay", &rung.delay)];
            page.sample(WAITING, &labels, real(rung.waiting));
        }
    }
    page.family(
        FIRING,
        "1 for each alert that fires, and 0 for each that is pending.",
    );
    for alert in &status.alerts {
        let labels = [
            ("vhost", alert.vhost.as_str()),
            ("queue", alert.queue.as_deref().unwrap_or_default()),
            ("alert", alert.kind.name()),
        ];
        page.sample(
            FIRING,
            &labels,
            Some((alert.state == AlertState::Firing).into()),
        );
    }
    page.0
}

fn real(count: Option<u64>) -> Option<f64> {
    count.map(|count| count as f64)
}

fn labels(queue: &QueueStatus) -> [(&'static str, &str); 2] {
    [("vhost", &queue.vhost), ("queue", &queue.name)]
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn family(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        formatting::write_help_line(&mut self.0, name, None, None, help);
        formatting::write_type_line(&mut self.0, name, None, None, kind);
    }

    fn sample(&mut self, name: &str, labels: &[(&'static str, &str)], value: Option<f64>) {
        let Some(value) = value else { return };
        // The encoder takes two backslashes for one that is already escaped.
        let label = |&(key, text): &(_, &str)| Label::new(key, text.replace('\\', r"\\"));
        let key = Key::from_parts("", Vec::from_iter(labels.iter().map(label)));
        let labels = LabelSet::from_key_and_global(&key, &Default::default());
        formatting::write_metric_line::<&str, _>(
            &mut self.0,
            name,
            None,
            &labels,
            None,
            value,
            None,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_count_has_no_sample_and_a_name_stays_in_its_label() {
        let queue = QueueStatus {
            vhost: "/".into(),
            name: "a\"} 1\n\\".into(),
            ready: Some(0),
            ..QueueStatus::default()
        };
        let text = render(&Status {
            at: jiff::Timestamp::UNIX_EPOCH,
            broker: String::new(),
            vhosts: Vec::new(),
            queues: vec![queue],
            alerts: Vec::new(),
        });
        let samples: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(
            samples,
            [
                r#"rehop_ready_messages{vhost="/",queue="a\"} 1\n\\"} 0"#,
                r#"rehop_acked_total{vhost="/",queue="a\"} 1\n\\"} 0"#,
            ]
        );
    }

    #[test]
    fn names_that_differ_in_their_backslashes_stay_apart() {
        let mut page = Page::default();
        for name in [r"a\", r"a\\", r#"a\""#] {
            page.sample("m", &[("queue", name)], Some(0.5));
        }
        let expected = [
            r#"m{queue="a\\"} 0.5"#,
            r#"m{queue="a\\\\"} 0.5"#,
            r#"m{queue="a\\\""} 0.5"#,
        ];
        assert_eq!(Vec::from_iter(page.0.lines()), expected);
    }
}
