use rehop_core::order::OnPark;
use rehop_model::{Overflow, QueueSettings, SetBy};

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "order-skips-despite-halt",
    severity: Severity::Warning,
    summary: "The broker can park a message of a queue with `on_park: halt`.",
    explanation: "`on_park: halt` keeps the consumer from parking a message. The broker still parks \
        one for its TTL, a delivery limit or a `drop-head` length limit, and later messages of its \
        key are then handled without it. Each start that halts again counts as a delivery.",
    help: "remove that limit from the queue, or allow this rule",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let found = context.queues().filter_map(|(_, node)| {
        let order = context.topology()?.work_queue(node.name)?.order();
        order.filter(|order| order.on_park == OnPark::Halt)?;
        let (limit, set_by) = node.outcomes.iter().find_map(limit)?;
        let (name, by) = (node.name, wording::by(set_by));
        Some(Draft::queue(
            name,
            format!(
                "queue `{name}` is to skip no message, but the broker parks one at its {limit}{by}"
            ),
        ))
    });
    found.collect()
}

fn limit<'a>(settings: &QueueSettings<'a>) -> Option<(&'static str, SetBy<'a>)> {
    let deliveries = settings
        .delivery_limit
        .filter(|it| it.value < i32::MAX as u64);
    let length = settings
        .length_limit()
        .filter(|_| settings.overflow.value == Overflow::DropHead);
    (settings.message_ttl.map(|it| ("TTL", it.set_by)))
        .or(deliveries.map(|it| ("delivery limit", it.set_by)))
        .or(length.map(|it| ("length limit", it.set_by)))
}
