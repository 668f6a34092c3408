use rehop_model::{
    objects::ObjectName,
    routing::{Cause, LAST_DEATH_SINCE},
};

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "ladder-on-old-broker",
    severity: Severity::Warning,
    summary: "Before RabbitMQ 3.13 a ladder cannot park every message.",
    explanation: "A ladder tells a rejection from an expiry, an overflow or a crash loop by the \
        header `x-last-death-reason`, which came with 3.13. Older brokers give only the \
        first reason. Retries and parking work there. But a message that has been retried, \
        and then expires or crashes its consumer, is taken for a rejection, and can loop \
        or be stranded.",
    help: "upgrade the broker to 3.13 or later",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let (network, version) = (context.network, context.version());
    if version >= LAST_DEATH_SINCE {
        return Vec::new();
    }
    let dies_by_itself = |name: &str| {
        let outcomes = network
            .queue_id(name)
            .into_iter()
            .flat_map(|queue| &network.queues[queue].outcomes);
        outcomes
            .flat_map(Cause::possible)
            .any(|cause| cause != Cause::Rejected)
    };
    let exposed: Vec<_> = (context.parts.ladders.iter())
        .filter(|ladder| ladder.has_rungs && dies_by_itself(ladder.queue))
        .map(|ladder| ladder.queue)
        .filter(|queue| context.concerns(RULE.name, &ObjectName::Queue((*queue).to_owned())))
        .collect();
    let found = exposed.first().map(|first| {
        let message = format!(
            "on RabbitMQ {}, a retried message that then expires, overflows or crashes its consumer can loop or be stranded in the ladder of {}",
            version.series(),
            wording::list(&exposed),
        );
        Draft::queue(first, message)
    });
    found.into_iter().collect()
}
