//! Which alerts are open, and since when.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rehop_model::Topology;

use super::{
    Alert, AlertKind, AlertState,
    condition::{self, Condition, Facts},
};
use crate::{QueueStatus, VhostStatus, watched::WatchedQueue};

/// The open alerts of one queue or one vhost.
#[derive(Debug, Default)]
pub(crate) struct ActiveAlerts(BTreeMap<AlertKind, Alert>);

impl ActiveAlerts {
    pub(crate) fn review_queue(
        &mut self,
        queue: &WatchedQueue,
        status: &QueueStatus,
        now: Timestamp,
    ) {
        for condition in condition::of_queue(queue) {
            let value = (condition.metric.read)(status);
            // These two are also absent where nothing happened. Otherwise unknown is not good news.
            let is_share = matches!(
                condition.kind,
                AlertKind::ReplaySuccess | AlertKind::ParkedShare
            );
            if value.is_none() && !(is_share && status.parked.is_some()) {
                continue;
            }
            let age = status
                .oldest_parked_seconds
                .filter(|_| condition.kind == AlertKind::ParkedFor);
            let age = SignedDuration::from_secs(age.unwrap_or(0).cast_signed());
            let since = now.checked_sub(age).unwrap_or(now);
            let facts = match queue.ladder {
                Some(_) => condition.kind.facts(),
                None => condition.kind.facts_for_error_queue(),
            };
            self.enter(
                (&condition, facts),
                value,
                (&status.vhost, Some(&status.name)),
                since,
                now,
            );
        }
    }

    pub(crate) fn review_vhost(
        &mut self,
        topology: Option<&Topology>,
        status: &VhostStatus,
        now: Timestamp,
    ) {
        for condition in condition::of_vhost(topology) {
            if let value @ Some(_) = (condition.metric.read)(status) {
                let facts = condition.kind.facts();
                self.enter((&condition, facts), value, (&status.name, None), now, now);
            }
        }
    }

    pub(crate) fn alerts(&self) -> impl Iterator<Item = Alert> {
        self.0.values().cloned()
    }

    fn enter<T>(
        &mut self,
        (condition, facts): (&Condition<T>, Facts),
        value: Option<f64>,
        (vhost, queue): (&str, Option<&str>),
        since: Timestamp,
        now: Timestamp,
    ) {
        let earlier = self.0.remove(&condition.kind);
        let Some(value) = value.filter(|value| condition.limit.is_passed_by(*value)) else {
            return;
        };
        let since = earlier.map_or(since, |earlier| earlier.since.min(since));
        let has_lasted = now.duration_since(since).unsigned_abs() >= condition.hold;
        let alert = Alert {
            kind: condition.kind,
            state: if has_lasted {
                AlertState::Firing
            } else {
                AlertState::Pending
            },
            severity: facts.severity,
            vhost: vhost.to_owned(),
            queue: queue.map(str::to_owned),
            since,
            summary: condition.summary(&facts, &facts.unit.show(value)),
            help: facts.help,
        };
        self.0.insert(condition.kind, alert);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{at, orders, topology};

    fn calm() -> QueueStatus {
        QueueStatus {
            consumers: Some(1),
            halted: Some(0),
            stuck: Some(0),
            parked: Some(0),
            oldest_parked_seconds: Some(0),
            retention_seconds: Some(100),
            parked_last_minute: Some(10),
            ..QueueStatus::default()
        }
    }

    fn review(
        active_alerts: &mut ActiveAlerts,
        status: &QueueStatus,
        second: i64,
    ) -> Vec<(AlertKind, AlertState)> {
        active_alerts.review_queue(&orders(), status, at(second));
        active_alerts
            .alerts()
            .map(|alert| (alert.kind, alert.state))
            .collect()
    }

    #[test]
    fn each_alert_fires_after_its_time_outlives_an_outage_and_clears() {
        use AlertKind::*;
        type Spoil = fn(&mut QueueStatus);
        let cases: [(_, _, Spoil); 9] = [
            (StuckFor, 300, |it| it.stuck = Some(1)),
            (Halted, 0, |it| it.halted = Some(1)),
            (RetentionLeft, 0, |it| it.oldest_parked_seconds = Some(91)),
            (ParkedPerMinute, 0, |it| it.parked_last_minute = Some(11)),
            (OldestParked, 0, |it| {
                (it.oldest_parked_seconds, it.retention_seconds) = (Some(86_401), Some(1 << 30));
            }),
            (ParkedShare, 60, |it| it.parked_share = Some(0.011)),
            (ReplaySuccess, 0, |it| it.replay_success = Some(0.79)),
            (NoConsumerFor, 300, |it| it.consumers = Some(0)),
            (ParkedFor, 300, |it| it.parked = Some(1)),
        ];
        for (kind, hold, spoil) in cases {
            let (active_alerts, mut bad) = (&mut ActiveAlerts::default(), calm());
            spoil(&mut bad);
            assert_eq!(review(active_alerts, &calm(), 0), []);
            for second in [0, hold - 1].into_iter().filter(|_| hold > 0) {
                assert_eq!(
                    review(active_alerts, &bad, second),
                    [(kind, AlertState::Pending)]
                );
            }
            assert_eq!(
                review(active_alerts, &bad, hold),
                [(kind, AlertState::Firing)]
            );
            assert_eq!(
                review(active_alerts, &QueueStatus::default(), 400),
                [(kind, AlertState::Firing)]
            );
            assert_eq!(review(active_alerts, &calm(), 500), []);
        }
    }

    #[test]
    fn an_old_message_proves_at_first_sight_that_the_lot_has_not_been_empty() {
        let status = QueueStatus {
            parked: Some(1),
            oldest_parked_seconds: Some(300),
            retention_seconds: Some(1 << 30),
            ..calm()
        };
        let alerts = review(&mut ActiveAlerts::default(), &status, 1_000);
        assert_eq!(alerts, [(AlertKind::ParkedFor, AlertState::Firing)]);
    }

    #[test]
    fn a_vhost_is_unreachable_only_after_a_minute() {
        let mut active_alerts = ActiveAlerts::default();
        let mut states = |error: Option<&str>, second| {
            let status = VhostStatus {
                error: error.map(Into::into),
                ..VhostStatus::default()
            };
            active_alerts.review_vhost(Some(&topology()), &status, at(second));
            active_alerts
                .alerts()
                .map(|alert| alert.state)
                .collect::<Vec<_>>()
        };
        assert_eq!(states(Some("down"), 0), [AlertState::Pending]);
        assert_eq!(states(Some("down"), 60), [AlertState::Firing]);
        assert_eq!(states(None, 61), []);
    }
}
