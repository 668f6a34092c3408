use rehop_model::{QueueSettings, routing::QueueNode};

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "policy-tie-decides-route",
    severity: Severity::Error,
    summary: "Policies of equal priority match an object, and disagree on where its messages go.",
    explanation: "Only one policy applies to a queue or exchange: the one of highest priority. Among \
        equals the broker may take any, and another after a restart or an upgrade. Here \
        that choice decides the dead-letter exchange, its key or the alternate exchange. \
        The other rules judge every way that the tie can fall.",
    help: "give the policy that is meant a higher priority, and repeat in it what it needs \
        from the other",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let queues = context.queues().filter(|(_, node)| decides_dead_letters(node)).map(|(_, node)| {
        let message = format!(
            "queue `{}` is matched by policies {} of equal priority, and the one that wins decides where its dead letters go",
            node.name,
            wording::tie(&node.settings().policy),
        );
        Draft::queue(node.name, message)
    });
    let exchanges = context.objects().exchanges.keys().filter(|name| decides_alternate(context, name)).map(|name| {
        let message = format!(
            "exchange `{name}` is matched by policies {} of equal priority, and the one that wins decides its alternate exchange",
            wording::tie(&context.network.policies.exchange_policy(name)),
        );
        Draft::exchange(name, message)
    });
    queues.chain(exchanges).collect()
}

pub(super) fn decides_dead_letters(node: &QueueNode<'_>) -> bool {
    fn route<'a>(settings: &QueueSettings<'a>) -> Option<(&'a str, Option<&'a str>)> {
        Some((
            settings.dead_letter_exchange?.value,
            settings.dead_letter_key.map(|key| key.value),
        ))
    }
    let first = node.settings();
    let in_tie = |name| first.policy.tied.contains(&name);
    (node.outcomes.iter())
        .any(|other| other.policy.applied.is_some_and(in_tie) && route(other) != route(first))
}

pub(super) fn decides_alternate(context: &Context<'_, '_>, exchange: &str) -> bool {
    const KEY: &str = "alternate-exchange";
    let objects = context.objects();
    let choice = context.network.policies.exchange_policy(exchange);
    let alternate = |policy: &str| objects.policies.get(policy)?.definition.get(KEY);
    choice
        .tied
        .iter()
        .any(|other| alternate(other) != choice.applied.and_then(alternate))
        && objects
            .exchanges
            .get(exchange)
            .is_some_and(|own| !own.arguments.contains_key(KEY))
}
