use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "partly-routable-dead-letter",
    severity: Severity::Warning,
    summary: "The dead-letter exchange routes only some of the messages that a queue can hold.",
    explanation: "The queue's bindings let in more keys, or other headers, than its dead-letter \
        exchange has bindings for. For example, it is bound with `order.*`, and the \
        dead-letter exchange only with `order.created`. Nothing is lost while publishers \
        keep to the keys that are bound, and nothing tells them to.",
    help: "widen the binding, set a dead-letter key, or give the exchange an alternate \
        exchange",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let flow = context.flow;
    let found = super::queues_to_prove(context).filter_map(|(queue, node)| {
        let mut stranded = flow
            .edges_from(queue)
            .filter(|edge| flow.is_stranded(edge))
            .peekable();
        let edge = *stranded.peek()?;
        // Where a loss is certain, another rule says so.
        stranded.all(|edge| flow.might_arrive(edge)).then(|| {
            let message = format!(
                "a message that {} in queue `{}` may be {}: {}",
                edge.cause.verb(),
                node.name,
                wording::fate(flow.settings(edge)),
                wording::dead_end(flow, edge, "does not route every message"),
            );
            Draft::queue(node.name, message).path(flow, &[edge], None)
        })
    });
    found.collect()
}
