use rehop_model::QueueSettings;

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "silent-delivery-limit",
    severity: Severity::Warning,
    summary: "A quorum queue has a delivery limit and no dead-letter exchange.",
    explanation: "A message that is requeued more often than the limit, because its consumers crash \
        or nack it with `requeue`, is deleted. From RabbitMQ 4.0 the limit is 20 for a \
        queue that sets none, so an upgrade brings this about by itself. From 4.3 a nack \
        does not count, so only a crash or `basic.reject` reaches the limit.",
    help: "give the queue a parking lot or a dead-letter exchange",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let limited = super::without_dead_lettering(context, QueueSettings::reachable_delivery_limit);
    let found = limited.filter(|(queue, ..)| !super::is_dead_letter_queue(context, *queue)).map(|(_, name, limit)| {
        let message = format!(
            "queue `{name}` deletes a message past its delivery limit of {}{}, and has no dead-letter exchange",
            limit.value,
            wording::by(limit.set_by),
        );
        Draft::queue(name, message)
    });
    found.collect()
}
