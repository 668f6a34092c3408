use rehop_core::BrokerVersion;
use rehop_model::{
    arguments::newer_queue_fault,
    objects::{ApplyTo, Arguments, Binding, Queue, QueueKind, Value},
    routing::QueueNode,
};

use super::{Context, Draft, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    name: "unsupported-feature",
    severity: Severity::Error,
    summary: "The broker version is too old for something that the topology uses, or does not take it there.",
    explanation: "An older broker refuses what it does not know, or accepts and ignores it. Quorum \
        queues came with 3.8 and streams with 3.9. A TTL on a quorum queue, at-least-once \
        dead-lettering and `x-match: all-with-x`, and so rehop's ladder, came with 3.10; \
        policies for one type of queue with 3.12; `x-last-death-*` headers with 3.13; and \
        the quorum queue's own delayed retry and `consumer-disconnected-timeout` with 4.3. A negative delivery limit means \
        \"none\" from 4.0. Before that, it removes a message the first time that it is \
        requeued. No version takes `x-max-in-memory-*` on a classic queue, \
        `x-queue-master-locator` on another type, or a policy's delayed retry without a minimum.",
    help: "upgrade the broker, or give the version that you run with `--broker-version`",
    find,
};

/// A feature, with the release that brought it.
type Need = (&'static str, (u32, u32));

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let version = context.version();
    let lacking = |kind: &str, name: &str, needs: &mut dyn Iterator<Item = Need>| {
        let (feature, (major, minor)) = needs.max_by_key(|(_, since)| *since)?;
        (version < BrokerVersion::new(major, minor, 0)).then(|| {
            format!(
                "{kind} `{name}` has {feature}, which takes RabbitMQ {major}.{minor}, not {}",
                version.series()
            )
        })
    };
    let mut found = Vec::new();
    for (_, node) in context.queues() {
        let message = lacking("queue", node.name, &mut queue_needs(node));
        found.extend(message.map(|message| Draft::queue(node.name, message)));
        if let Some(argument) = misplaced_argument(node.queue) {
            let (name, kind) = (node.name, node.queue.kind.name());
            let message = format!(
                "queue `{name}` has `{argument}`, which RabbitMQ refuses on a {kind} queue"
            );
            found.push(Draft::queue(name, message).help("remove it".to_owned()));
        }
    }
    for node in &context.network.exchanges {
        // The ladder's bindings for the last death have twins for older brokers.
        let generated = context.parts.exchange(node.name).is_some();
        let mut needs = node
            .bindings
            .iter()
            .flat_map(|(binding, _)| binding_needs(binding, generated));
        let message = lacking("exchange", node.name, &mut needs);
        found.extend(message.map(|message| Draft::exchange(node.name, message)));
    }
    for (name, policy) in &context.objects().policies {
        let typed = !matches!(
            policy.apply_to,
            ApplyTo::All | ApplyTo::Exchanges | ApplyTo::Queues
        );
        let mut needs = used([
            (typed, ("one type of queue to apply to", (3, 12))),
            (
                policy
                    .definition
                    .keys()
                    .any(|key| key.starts_with("delayed-retry-")),
                ("a delayed retry", (4, 3)),
            ),
            (
                policy
                    .definition
                    .contains_key("consumer-disconnected-timeout"),
                ("`consumer-disconnected-timeout`", (4, 3)),
            ),
        ]);
        if let Some(message) = lacking("policy", name, &mut needs) {
            found.push(Draft::policy(name, message));
        } else if let Some((why, help)) = refused_delayed_retry(&policy.definition) {
            let message = format!("RabbitMQ refuses policy `{name}`: {why}");
            found.push(Draft::policy(name, message).help(help));
        }
    }
    found
}

fn misplaced_argument(queue: &Queue) -> Option<&str> {
    let is_classic = queue.kind == QueueKind::Classic;
    queue
        .arguments
        .keys()
        .map(String::as_str)
        .find(|name| match *name {
            "x-max-in-memory-length" | "x-max-in-memory-bytes" => is_classic,
            "x-queue-master-locator" => !is_classic,
            _ => false,
        })
}

/// Why the broker does not take a policy's delayed retry, and what to do.
fn refused_delayed_retry(definition: &Arguments) -> Option<(String, String)> {
    let keys = [
        "delayed-retry-type",
        "delayed-retry-min",
        "delayed-retry-max",
    ];
    let wrong_value = keys
        .iter()
        .find_map(|key| newer_queue_fault(&format!("x-{key}"), definition.get(*key)?));
    if let Some(fault) = wrong_value {
        return Some((fault.message.replacen("`x-", "`", 1), fault.help));
    }
    let [kind, min, max] = keys.map(|key| definition.get(key));
    let (why, help) = match (
        min.and_then(Value::as_integer),
        max.and_then(Value::as_integer),
    ) {
        (None, _) if kind.is_some_and(|kind| kind.as_text() != Some("disabled")) => (
            "it has `delayed-retry-type` without `delayed-retry-min`",
            "add the shortest delay, in milliseconds",
        ),
        (Some(min), Some(max)) if max < min => (
            "its `delayed-retry-max` is below its `delayed-retry-min`",
            "raise the one, or lower the other",
        ),
        _ => return None,
    };
    Some((why.to_owned(), help.to_owned()))
}

fn queue_needs(node: &QueueNode<'_>) -> impl Iterator<Item = Need> {
    let (arguments, settings) = (&node.queue.arguments, node.settings());
    let quorum = node.queue.kind == QueueKind::Quorum;
    let limit = arguments
        .get("x-delivery-limit")
        .and_then(Value::as_integer);
    used([
        (quorum, ("the type quorum", (3, 8))),
        (
            node.queue.kind == QueueKind::Stream,
            ("the type stream", (3, 9)),
        ),
        (
            quorum && settings.message_ttl.is_some(),
            ("a TTL and the type quorum", (3, 10)),
        ),
        (
            settings.dead_letters_at_least_once(),
            ("at-least-once dead-lettering", (3, 10)),
        ),
        (
            quorum && limit.is_some_and(i64::is_negative),
            ("a negative delivery limit", (4, 0)),
        ),
        (
            node.queue.kind == QueueKind::Classic
                && arguments.contains_key("x-queue-leader-locator"),
            ("`x-queue-leader-locator` and the type classic", (4, 0)),
        ),
        (
            arguments
                .keys()
                .any(|name| name.starts_with("x-delayed-retry-")),
            ("a delayed retry", (4, 3)),
        ),
    ])
}

fn binding_needs(binding: &Binding, generated: bool) -> impl Iterator<Item = Need> {
    let with_x = binding.matches_x_headers();
    let last_death = binding
        .arguments
        .keys()
        .any(|name| name.starts_with("x-last-death-"));
    used([
        (with_x, ("a binding that matches `x-` headers", (3, 10))),
        (
            with_x && last_death && !generated,
            ("a binding on `x-last-death-*`", (3, 13)),
        ),
    ])
}

fn used<const N: usize>(needs: [(bool, Need); N]) -> impl Iterator<Item = Need> {
    needs
        .into_iter()
        .filter_map(|(used, need)| used.then_some(need))
}
