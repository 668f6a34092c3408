use rehop_core::BrokerVersion;
use rehop_model::{
    objects::{QueueKind, Value},
    policy::keys,
};

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "removed-feature",
    severity: Severity::Error,
    summary: "The broker version no longer has something that the topology uses.",
    explanation: "RabbitMQ 4.0 removed mirrored classic queues, and refuses a policy with an `ha-*` \
        key. 4.3 refuses `x-queue-version: 1`, and on any but a quorum queue \
        `x-consumer-timeout`, `x-consumer-disconnected-timeout` and `x-delayed-retry-*`. \
        Unless they are switched back on, it also refuses a queue that is neither durable nor \
        exclusive, and `queue-master-locator` as an argument or in a policy.",
    help: "remove it, or give the version that you run with `--broker-version`",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let version = context.version();
    let mut found = Vec::new();
    for (name, policy) in super::all_policies(context) {
        let keys = policy.definition.keys().map(String::as_str);
        let removed: Vec<_> = keys.filter(|key| keys::is_removed(key, version)).collect();
        if let Some(since) = removed.iter().filter_map(|key| keys::removed_in(key)).max() {
            let message = format!(
                "policy `{name}` sets {}, which RabbitMQ refuses from {}",
                wording::list(&removed),
                since.series(),
            );
            let help = match since {
                BrokerVersion::V4_3 => {
                    "write `queue-leader-locator` for `queue-master-locator`, and remove any `ha-*` key"
                }
                _ => "remove the keys; a quorum queue is replicated without them",
            };
            found.push(Draft::policy(name, message).help(help.to_owned()));
        }
    }
    for (_, node) in context.queues().filter(|_| version >= BrokerVersion::V4_3) {
        let mut add = |what: &str, help: &str| {
            let message = format!(
                "queue `{}` {what}, which RabbitMQ refuses from 4.3",
                node.name
            );
            found.push(Draft::queue(node.name, message).help(help.to_owned()));
        };
        if !node.queue.durable {
            add(
                "is not durable",
                "make it durable; `x-expires` removes a queue that is no longer used",
            );
        }
        let kind = node.queue.kind;
        for (argument, value) in &node.queue.arguments {
            if let Some(help) = refused_by_4_3(kind, argument, value) {
                add(
                    &format!("is a {} queue with `{argument}: {value}`", kind.name()),
                    help,
                );
            }
        }
    }
    found
}

/// What to do in place of an argument that 4.2 takes on this type of queue, and 4.3 does not.
fn refused_by_4_3(kind: QueueKind, argument: &str, value: &Value) -> Option<&'static str> {
    let is_for_quorum = matches!(
        argument,
        "x-consumer-timeout"
            | "x-consumer-disconnected-timeout"
            | "x-delayed-retry-type"
            | "x-delayed-retry-min"
            | "x-delayed-retry-max"
    );
    match (kind, argument) {
        (QueueKind::Classic, "x-queue-version") if value.as_integer() == Some(1) => {
            Some("remove it; every classic queue has version 2")
        }
        (QueueKind::Classic, "x-queue-master-locator") => {
            Some("write `x-queue-leader-locator`, with `client-local` or `balanced`")
        }
        (QueueKind::Classic | QueueKind::Stream, _) if is_for_quorum => {
            Some("remove it, or make the queue a quorum queue")
        }
        (QueueKind::Classic | QueueKind::Quorum, "x-stream-filter-size-bytes") => {
            Some("remove it, or make the queue a stream")
        }
        _ => None,
    }
}
