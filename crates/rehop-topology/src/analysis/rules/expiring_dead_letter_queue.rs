use rehop_core::duration;

use super::{Context, Draft, Rule, Severity, wording};
use crate::Role;

pub(super) const RULE: Rule = Rule {
    name: "expiring-dead-letter-queue",
    severity: Severity::Warning,
    summary: "A queue that holds dead letters or waiting retries is deleted when unused.",
    explanation: "`x-expires` deletes a queue that has had no consumer for that long, however many \
        messages it holds, and dead-letters none of them. Retry queues and dead-letter \
        queues have no consumer as a rule, and arriving messages do not count as use.",
    help: "remove `x-expires`, or narrow the policy that sets `expires`",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let found = context.queues().filter_map(|(queue, node)| {
        let expires = node.outcomes.iter().find_map(|settings| settings.expires)?;
        let unattended = context.only_waits(queue) || super::is_dead_letter_queue(context, queue);
        (unattended && context.role(queue) == Role::Declared).then(|| {
            let message = format!(
                "queue `{}` is deleted with the messages that it holds after {} without a consumer{}",
                node.name,
                duration::format(expires.value),
                wording::by(expires.set_by),
            );
            Draft::queue(node.name, message).caused_by(expires.set_by)
        })
    });
    found.collect()
}
