use std::iter;

use rehop_model::{Role, flow::Edge};

use super::{
    Context, Draft, Rule, Severity,
    full_queue_drops_retries::dropped_retry,
    length_limits::{self, only_guards, refusing},
    wording,
};

pub(super) const RULE: Rule = Rule {
    name: "full-queue-refuses-dead-letters",
    severity: Severity::Warning,
    summary: "A full queue refuses the retries or dead letters that are sent to it.",
    explanation: "A length limit with `reject-publish` applies to dead letters too. A quorum queue \
        that dead-letters at least once keeps a refused message and offers it again some \
        three minutes later, so a retry comes late but is not lost. Any other queue drops \
        it. Hosted brokers give every queue a limit by policy. From a million messages or a \
        gibibyte up, such a limit is reported only where a message would be lost.",
    help: "raise or remove the length limit, or allow this rule",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let flow = context.flow;
    let fed_at_most_once = length_limits::fed_at_most_once(context);
    let found = context.queues().filter_map(|(queue, node)| {
        let edge = flow.fed_by(queue)?;
        let outcomes = || node.outcomes.iter();
        let limit = outcomes().find_map(refusing)?;
        let loses = fed_at_most_once.contains(&queue);
        let guards = outcomes().all(|it| refusing(it).is_none() || only_guards(it));
        let told_elsewhere = match context.role(queue) {
            Role::Declared | Role::WorkQueue => dropped_retry(context, queue).is_some(),
            _ => loses && !guards,
        };
        if told_elsewhere || (guards && !loses) {
            return None;
        }
        // Of several senders, the one to show is one that loses the message.
        let loser = |edge: &&Edge| {
            !flow.settings(edge).dead_letters_at_least_once()
                && flow.targets(edge).any(|target| target == queue)
        };
        let (edge, fate) = match loses {
            true => (
                iter::once(edge)
                    .chain(&flow.edges)
                    .find(loser)
                    .unwrap_or(edge),
                "is lost",
            ),
            false => (edge, "waits there for some minutes more"),
        };
        let message = format!(
            "while queue `{}` is full{}, a message from `{}` is refused and {fate}",
            node.name,
            wording::by(limit.set_by),
            context.queue_name(flow.source(edge)),
        );
        let draft = Draft::queue(node.name, message).caused_by(limit.set_by);
        Some(draft.path(flow, &[edge], Some(queue)))
    });
    found.collect()
}
