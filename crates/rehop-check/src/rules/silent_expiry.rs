use rehop_core::duration;

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "silent-expiry",
    severity: Severity::Warning,
    summary: "A queue has a message TTL and no dead-letter exchange.",
    explanation: "A message that waits longer than the TTL is deleted, and nobody is told. That \
        suits data that goes stale. It also means that a consumer outage longer than the \
        TTL loses work. The `retention` of a parking lot is not reported.",
    help: "give the queue a parking lot or a dead-letter exchange, or allow this rule if the \
        messages may go",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let found = super::without_dead_lettering(context, |settings| settings.message_ttl).map(
        |(_, name, ttl)| {
            let message = format!(
                "queue `{name}` deletes a message after {}{}, and has no dead-letter exchange",
                duration::format(ttl.value),
                wording::by(ttl.set_by),
            );
            Draft::queue(name, message)
        },
    );
    found.collect()
}
