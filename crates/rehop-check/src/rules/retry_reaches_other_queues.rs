use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "retry-reaches-other-queues",
    severity: Severity::Warning,
    summary: "A retry goes back through a shared exchange, so other subscribers get the message \
        again.",
    explanation: "When a retry queue dead-letters to the exchange that the message was first \
        published to, every queue bound for that key gets a new copy at each retry, \
        although only one of them failed.",
    help: "return retries through an exchange that leads to this queue alone, or through the \
        default exchange with the queue's name as the key",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let flow = context.flow;
    let found = context
        .queues()
        .filter(|(queue, _)| !context.only_waits(*queue))
        .filter_map(|(queue, node)| {
            let retry = (flow.retries(queue).into_iter())
                .find(|retry| retry.last.to.len() > 1 && retry.last.doubt.is_none())?;
            let others: Vec<_> = flow
                .targets(retry.last)
                .filter(|&other| other != queue)
                .map(|other| context.queue_name(other))
                .collect();
            let message = format!(
                "each retry of a message in queue `{}` also goes to {}",
                node.name,
                wording::list(&others)
            );
            Some(Draft::queue(node.name, message).path(flow, &retry.edges(), Some(queue)))
        });
    found.collect()
}
