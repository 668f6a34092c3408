use rehop_core::duration;
use rehop_model::Role;

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "delayed-retry-on-dead-letter-queue",
    severity: Severity::Warning,
    summary: "Looking at a parking lot or dead-letter queue hides its messages for a time.",
    explanation: "From RabbitMQ 4.3 a quorum queue can hold back each message that is requeued. A \
        look requeues all that it saw, so the queue then seems empty to the next look and \
        to a replay. Nothing is lost. rehop gets around the types `failed` and `returned`, and \
        refuses to look where it is `all`. On a work queue the same setting is harmless: it \
        delays what a stopped or crashed consumer held, and no rejection that goes up a \
        ladder. On a rung it does nothing, since a rung has no consumer.",
    help: "narrow the policy that sets `delayed-retry-type`, or remove the argument",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let found = context.queues().filter_map(|(queue, node)| {
        let delay = node.outcomes.iter().find_map(|settings| settings.delayed_retry)?;
        let is_looked_at = match context.role(queue) {
            Role::Declared => super::is_dead_letter_queue(context, queue),
            role => role.keeps(),
        };
        is_looked_at.then(|| {
            let message = format!(
                "queue `{}` has a delayed retry{}, so a look at its messages can hide them for up to {}",
                node.name,
                wording::by(delay.set_by),
                duration::format(delay.value),
            );
            Draft::queue(node.name, message).caused_by(delay.set_by)
        })
    });
    found.collect()
}
