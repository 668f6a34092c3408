use rehop_model::QueueSettings;

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "delivery-limit-on-dead-letter-queue",
    severity: Severity::Warning,
    summary: "Looking at the messages of a dead-letter queue deletes them in the end.",
    explanation: "People inspect a dead-letter queue by getting its messages and requeueing them, as \
        the management UI does. A quorum queue counts each look as a failed delivery, so \
        from RabbitMQ 4.0 the 21st look deletes the message. A limit of -1 is no cure \
        where 3.x may run, since there it deletes at the first look.",
    help: "set `x-delivery-limit` to 2147483647, and see that no policy sets a lower one",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let flow = context.flow;
    let limited = super::without_dead_lettering(context, QueueSettings::reachable_delivery_limit);
    let found = limited.filter(|(queue, ..)| super::is_dead_letter_queue(context, *queue)).filter_map(|(queue, name, limit)| {
        let message = format!(
            "dead-letter queue `{name}` has a delivery limit of {}{}, so look number {} at a message deletes it",
            limit.value,
            wording::by(limit.set_by),
            limit.value + 1,
        );
        let edge = flow.fed_by(queue)?;
        Some(Draft::queue(name, message).caused_by(limit.set_by).path(flow, &[edge], Some(queue)))
    });
    found.collect()
}
