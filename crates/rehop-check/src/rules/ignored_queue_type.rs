use super::{Context, Draft, Rule, Severity};
use crate::rule::Source;

pub(super) const RULE: Rule = Rule {
    name: "ignored-queue-type",
    severity: Severity::Warning,
    summary: "A queue in a definitions file has a `type` field, and will be of another type.",
    explanation: "The broker's import ignores that field. It goes by the argument `x-queue-type`, \
        or else by the vhost's default type, so a queue with only `\"type\": \"quorum\"` is not \
        replicated. rehop reads the file as the broker does.",
    help: "name the type in the argument `x-queue-type`",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let Source::Definitions(vhost) = context.source else {
        return Vec::new();
    };
    let found = vhost.ignored_types().iter().filter_map(|(name, written)| {
        let kind = context.objects().queues.get(name)?.kind.name();
        let message = format!(
            "queue `{name}` has the type `{written}`, but an import ignores that field and makes \
             a {kind} queue"
        );
        Some(Draft::queue(name, message))
    });
    found.collect()
}
