use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "unroutable-dead-letter",
    severity: Severity::Error,
    summary: "A dead letter matches no binding of its dead-letter exchange.",
    explanation: "A dead letter keeps the routing key that it came with, unless the queue sets one. \
        rehop takes the keys that the queue's bindings let in, and follows each through \
        the dead-letter exchange, its bindings to other exchanges and its alternate \
        exchange. This one reaches no queue, whatever the publisher does. The broker drops \
        it. A quorum queue that dead-letters at least once keeps it instead, and stops \
        dead-lettering once a few dozen are stuck.",
    help: "bind a queue for this key, give the queue a dead-letter key that is bound, or give \
        the exchange an alternate exchange",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let flow = context.flow;
    let found = super::queues_to_prove(context).filter_map(|(queue, node)| {
        let edge = (flow.edges_from(queue))
            .find(|edge| flow.is_stranded(edge) && !flow.might_arrive(edge))?;
        let message = format!(
            "a message that {} in queue `{}` is {}: {}",
            edge.cause.verb(),
            node.name,
            wording::fate(flow.settings(edge)),
            wording::dead_end(flow, edge, "routes nothing"),
        );
        Some(Draft::queue(node.name, message).path(flow, &[edge], None))
    });
    found.collect()
}
