use std::time::Duration;

use rehop_core::duration;
use rehop_model::{Role, SetBy, Setting};

use super::{Context, Draft, Rule, Severity, wording};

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
        let is_at_risk = match context.role(queue) {
            Role::Declared => unattended,
            Role::WorkQueue => false,
            _ => is_hosts_clean_up(expires),
        };
        is_at_risk.then(|| {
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

/// Hosted brokers remove queues that are idle for weeks. No user can change that, so in a ladder
/// it is a warning, where any other expiry is an error.
pub(super) fn is_hosts_clean_up(expires: Setting<'_, Duration>) -> bool {
    const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
    matches!(expires.set_by, SetBy::OperatorPolicy(_)) && expires.value >= WEEK
}
