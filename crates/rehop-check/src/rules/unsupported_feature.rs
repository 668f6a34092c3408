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

/// Whether a feature is used, the feature, and the release that brought it.
type Need = (bool, &'static str, (u32, u32));

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let version = context.version();
    let lacking = |kind: &str, name: &str, needs: &[Need]| {
        let used = needs.iter().filter(|(is_used, ..)| *is_used);
        let &(_, feature, (major, minor)) = used.max_by_key(|(.., since)| *since)?;
        (version < BrokerVersion::new(major, minor, 0)).then(|| {
            format!(
                "{kind} `{name}` has {feature}, which takes RabbitMQ {major}.{minor}, not {}",
                version.series()
            )
        })
    };
    let mut found = Vec::new();
    for (_, node) in context.queues() {
        let message = lacking("queue", node.name, &queue_needs(node));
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
        let bindings = node.bindings.iter();
        let needs = Vec::from_iter(bindings.flat_map(|(it, _)| binding_needs(it, generated)));
        let message = lacking("exchange", node.name, &needs);
        found.extend(message.map(|message| Draft::exchange(node.name, message)));
    }
    for (name, policy) in &context.objects().policies {
        let typed = !matches!(
            policy.apply_to,
            ApplyTo::All | ApplyTo::Exchanges | ApplyTo::Queues
        );
        let delays = has_key_starting(&policy.definition, "delayed-retry-");
        let times_out = policy
            .definition
            .contains_key("consumer-disconnected-timeout");
        let needs = [
            (typed, "one type of queue to apply to", (3, 12)),
            (delays, "a delayed retry", (4, 3)),
            (times_out, "`consumer-disconnected-timeout`", (4, 3)),
        ];
        if let Some(message) = lacking("policy", name, &needs) {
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

fn queue_needs(node: &QueueNode<'_>) -> [Need; 7] {
    let (kind, arguments, settings) = (node.queue.kind, &node.queue.arguments, node.settings());
    let quorum = kind == QueueKind::Quorum;
    let expires = quorum && settings.message_ttl.is_some();
    let confirms = settings.dead_letters_at_least_once();
    let limit = arguments
        .get("x-delivery-limit")
        .and_then(Value::as_integer);
    let is_unlimited = quorum && limit.is_some_and(i64::is_negative);
    let locates = kind == QueueKind::Classic && arguments.contains_key("x-queue-leader-locator");
    let delays = has_key_starting(arguments, "x-delayed-retry-");
    [
        (quorum, "the type quorum", (3, 8)),
        (kind == QueueKind::Stream, "the type stream", (3, 9)),
        (expires, "a TTL and the type quorum", (3, 10)),
        (confirms, "at-least-once dead-lettering", (3, 10)),
        (is_unlimited, "a negative delivery limit", (4, 0)),
        (
            locates,
            "`x-queue-leader-locator` and the type classic",
            (4, 0),
        ),
        (delays, "a delayed retry", (4, 3)),
    ]
}

fn binding_needs(binding: &Binding, generated: bool) -> [Need; 2] {
    let with_x = binding.matches_x_headers();
    let last_death = with_x && !generated && has_key_starting(&binding.arguments, "x-last-death-");
    [
        (with_x, "a binding that matches `x-` headers", (3, 10)),
        (last_death, "a binding on `x-last-death-*`", (3, 13)),
    ]
}

fn has_key_starting(arguments: &Arguments, prefix: &str) -> bool {
    arguments.keys().any(|name| name.starts_with(prefix))
}
