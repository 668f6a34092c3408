//! The alerts as Prometheus rules.

use std::{collections::BTreeMap, fmt::Write, time::Duration};

use rehop_core::duration;
use rehop_model::Topology;
use serde_json::Value;

use super::{
    AlertKind, Severity,
    condition::{self, Condition, Limit, SETTLE, Unit},
};
use crate::metrics;

/// The consumer's own gauge, which also covers a user who may not announce a halt on the broker.
const CONSUMER_HALTED: &str = "rehop_consumer_halted";

/// A Prometheus rule file with the alerts of these topologies, over the metrics of a
/// [`Server`](crate::Server). Queues with equal thresholds share a rule.
pub fn prometheus_rules(topologies: &[Topology]) -> String {
    let mut file =
        String::from("# Written by `rehop alerts`.\ngroups:\n  - name: rehop\n    rules:\n");
    for topology in topologies {
        let vhost = topology
            .vhost()
            .map(|vhost| format!("vhost={}", quoted(vhost)));
        for condition in condition::of_vhost(Some(topology)) {
            let expression = compare(&condition, condition.metric.name, vhost.as_deref(), &[]);
            Rule::of(&condition, "vhost", expression).write(&mut file);
        }
        let mut alike = BTreeMap::new();
        for queue in topology.work_queues() {
            for condition in condition::of_queue(&queue.into()) {
                let key = (
                    condition.kind,
                    condition.hold,
                    compare(&condition, "", None, &[]),
                );
                let (_, queues) = alike.entry(key).or_insert((condition, Vec::new()));
                queues.push(queue.name());
            }
        }
        for (condition, queues) in alike.values() {
            let mut expression =
                compare(condition, condition.metric.name, vhost.as_deref(), queues);
            if condition.kind == AlertKind::Halted {
                let own = compare(condition, CONSUMER_HALTED, None, queues);
                expression = format!("{expression} or on (queue) sum by (queue) ({own})");
            }
            Rule::of(condition, "queue", expression).write(&mut file);
        }
    }
    let unwatched = Rule {
        name: "RehopMonitorAbsent",
        expression: format!("absent({})", metrics::UP.name),
        hold: SETTLE * 5,
        severity: Severity::Critical,
        summary: "No rehop monitor is scraped".to_owned(),
        help: "Start `rehop serve`, or mend its scrape job. Nothing is watched meanwhile.",
    };
    unwatched.write(&mut file);
    file
}

struct Rule {
    name: &'static str,
    expression: String,
    hold: Duration,
    severity: Severity,
    summary: String,
    help: &'static str,
}

impl Rule {
    fn of<T>(condition: &Condition<T>, label: &str, expression: String) -> Self {
        let facts = condition.kind.facts();
        let value = match facts.unit {
            Unit::Count => "{{ $value }}",
            Unit::Seconds => "{{ $value | humanizeDuration }}",
            Unit::Share => "{{ $value | humanizePercentage }}",
        };
        Self {
            name: facts.rule,
            expression,
            hold: condition.hold,
            severity: facts.severity,
            summary: format!(
                "{{{{ $labels.{label} }}}}: {}",
                condition.summary(&facts, value)
            ),
            help: facts.help,
        }
    }

    fn write(&self, file: &mut String) {
        let (name, expression) = (self.name, self.expression.replace('\'', "''"));
        let _ = writeln!(file, "      - alert: {name}\n        expr: '{expression}'");
        if !self.hold.is_zero() {
            // Both write a duration in whole units, from days to milliseconds.
            let _ = writeln!(file, "        for: {}", duration::format(self.hold));
        }
        let _ = writeln!(
            file,
            "        labels:\n          severity: {}\n        annotations:\n          summary: {}\n          description: {}",
            self.severity.name(),
            Value::from(self.summary.as_str()),
            Value::from(self.help),
        );
    }
}

fn compare<T>(
    condition: &Condition<T>,
    metric: &str,
    vhost: Option<&str>,
    queues: &[&str],
) -> String {
    let queues = match queues {
        [] => None,
        [queue] => Some(format!("queue={}", quoted(queue))),
        _ => {
            let each: Vec<_> = queues.iter().map(|queue| literal_pattern(queue)).collect();
            Some(format!("queue=~{}", quoted(&each.join("|"))))
        }
    };
    let matchers: Vec<_> = vhost.into_iter().chain(queues.as_deref()).collect();
    let selector = match matchers.join(", ") {
        none if none.is_empty() => none,
        some => format!("{{{some}}}"),
    };
    match condition.limit {
        Limit::Above(limit) => format!("{metric}{selector} > {limit}"),
        Limit::Below(limit) => format!("{metric}{selector} < {limit}"),
    }
}

fn literal_pattern(name: &str) -> String {
    let escape = |c| {
        r"\.+*?()|[]{}^$"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    name.chars().flat_map(escape).collect()
}

/// A PromQL string in plain ASCII, so that YAML needs to escape nothing in it but `'`.
fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_share_a_rule_only_where_their_thresholds_agree() {
        let file = "vhost: shop\nqueues:\n  a.b: {}\n  c: {}\n  \"it's\": {alerts: {parked_for: 90s}}\n  \
                    quiet: {alerts: {parked_for: false}}\n";
        let rules = prometheus_rules(&[file.parse().unwrap()]);
        let parked: Vec<_> = rules
            .lines()
            .filter(|it| it.contains("rehop_parked_messages"))
            .collect();
        assert_eq!(
            parked,
            [
                r#"        expr: 'rehop_parked_messages{vhost="shop", queue="it''s"} > 0'"#,
                r#"        expr: 'rehop_parked_messages{vhost="shop", queue=~"a\\.b|c"} > 0'"#,
            ]
        );
        assert!(
            !rules.contains("RehopRetentionEnding"),
            "no queue has a retention"
        );
    }
}
