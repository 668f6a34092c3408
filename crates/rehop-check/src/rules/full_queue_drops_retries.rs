use rehop_model::{SetBy, Setting, flow::Return};

use super::{Context, Draft, Rule, Severity, length_limits, wording};

pub(super) const RULE: Rule = Rule {
    name: "full-queue-drops-retries",
    severity: Severity::Error,
    summary: "A full queue refuses its own retries, and they vanish.",
    explanation: "A length limit with `reject-publish` refuses dead letters as it refuses \
        publishers. A classic queue, or any that dead-letters at most once, does not \
        notice that its dead letter was refused. So a retry that comes back while the work \
        queue is full is lost. A policy's limit of a million messages or a gibibyte and more \
        is left to `full-queue-refuses-dead-letters`.",
    help: "use quorum queues, remove the length limit, or set `overflow: drop-head`, which \
        dead-letters the oldest message",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let found = context.queues().filter_map(|(queue, node)| {
        let (retry, limit) = dropped_retry(context, queue)?;
        let message = format!(
            "a retry that comes back from `{}` while queue `{}` is full{} is refused and lost",
            context.queue_name(context.flow.source(retry.last)),
            node.name,
            wording::by(limit.set_by),
        );
        let help = matches!(limit.set_by, SetBy::OperatorPolicy(_)).then(|| {
            format!(
                "use quorum queues, ask whoever runs the broker to lift the limit, or accept the risk with `allow: [{}]`",
                RULE.name
            )
        });
        Some(Draft::queue(node.name, message).help(help).path(context.flow, &retry.edges(), Some(queue)))
    });
    found.collect()
}

pub(super) fn dropped_retry<'c, 'a>(
    context: &Context<'c, 'a>,
    queue: usize,
) -> Option<(Return<'c>, Setting<'a, u64>)> {
    let limit = (context.network.queues[queue].outcomes.iter())
        .filter(|settings| !length_limits::only_guards(settings))
        .find_map(length_limits::refusing)
        .filter(|_| !context.only_waits(queue))?;
    let flow = context.flow;
    let retry = (flow.retries(queue).into_iter())
        .find(|retry| !flow.settings(retry.last).dead_letters_at_least_once())?;
    Some((retry, limit))
}
