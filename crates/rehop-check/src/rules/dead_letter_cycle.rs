use std::collections::HashSet;

use rehop_model::{Role, flow::Return, routing::LAST_DEATH_SINCE};

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "dead-letter-cycle",
    severity: Severity::Error,
    summary: "A message comes back to a queue with no rejection on the way, and the broker drops \
        it.",
    explanation: "The broker does not let a message return to a queue that it has died in, unless a \
        consumer rejected it there or since. The usual retry loop, from a work queue to a \
        queue with a TTL and back, works for rejections. It loses every message that \
        leaves the work queue by TTL, length limit or delivery limit, and those past the \
        delivery limit are the ones that crash consumers. From RabbitMQ 4.0 every quorum \
        queue has a delivery limit, 20 unless it sets another.",
    help: "send what was not rejected to a parking lot; a queue with `retry:` in a topology \
        file does that",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let flow = context.flow;
    let near = flow.near_cycles();
    let mut queues: Vec<_> = (0..near.len()).filter(|&queue| near[queue]).collect();
    // A cycle is told once, and of a queue that has consumers if it has one.
    queues.sort_by_key(|&queue| context.only_waits(queue));
    let mut reported = HashSet::new();
    let mut found = Vec::new();
    for queue in queues {
        let Some(cycle) = flow.cycles(queue).find(|cycle| is_fault(context, cycle)) else {
            continue;
        };
        let edges = cycle.edges();
        let mut members: Vec<_> = edges.iter().map(|edge| flow.source(edge)).collect();
        members.sort_unstable();
        if reported.insert(members) {
            let name = context.queue_name(queue);
            let message = format!(
                "a message that {} in queue `{name}` comes back to it without being rejected, and is {} as a cycle",
                edges[0].cause.verb(),
                wording::fate(flow.settings(cycle.last)),
            );
            found.push(Draft::queue(name, message).path(flow, &edges, Some(queue)));
        }
    }
    found
}

fn is_fault(context: &Context<'_, '_>, cycle: &Return<'_>) -> bool {
    let edges = cycle.edges();
    // A queue that dead-letters to an exchange that it listens on means it for the others.
    let meant_for_others = edges.len() == 1 && cycle.last.to.len() > 1;
    // An older broker's limit on rehop's ladder has a rule of its own.
    let on_old_ladder = context.version() < LAST_DEATH_SINCE
        && (edges.iter())
            .any(|edge| matches!(context.role(context.flow.source(edge)), Role::Rung(_)));
    !meant_for_others && !on_old_ladder
}
