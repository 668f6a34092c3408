use std::collections::HashSet;

use rehop_model::Role;

use super::{Context, Draft, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    name: "endless-retry",
    severity: Severity::Warning,
    summary: "A message that is always rejected is retried for ever.",
    explanation: "The way from the queue through its retry queue and back has no exit, and the \
        broker counts nothing. Unless the consumer reads `x-death` and gives up, one bad \
        message stays in the loop for good. A rehop ladder whose last rung repeats is not \
        reported, since the middleware counts.",
    help: "use `retry:` in a topology file, or allow this rule if the consumer counts its \
        attempts",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let flow = context.flow;
    let consumed = |queue| context.role(queue) == Role::Declared && !context.only_waits(queue);
    let found = context
        .queues()
        .filter(|(queue, _)| consumed(*queue))
        .filter_map(|(queue, node)| {
            // A retry that ends in a state which no retry leaves is not on a loop.
            let mut retries = flow.retries(queue);
            loop {
                let starts: HashSet<_> = retries.iter().map(|retry| retry.states.0).collect();
                let before = retries.len();
                retries.retain(|retry| starts.contains(&retry.states.1));
                if retries.len() == before {
                    break;
                }
            }
            let edges = retries.first()?.edges();
            let message = format!(
                "a message that queue `{}` keeps rejecting comes back without end",
                node.name
            );
            Some(Draft::queue(node.name, message).path(flow, &edges, Some(queue)))
        });
    found.collect()
}
