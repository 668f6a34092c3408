use super::{Context, Draft, Rule, Severity, guess, wording};

pub(super) const RULE: Rule = Rule {
    name: "missing-dead-letter-exchange",
    severity: Severity::Error,
    summary: "A queue dead-letters to an exchange that does not exist.",
    explanation: "The broker accepts any name as a dead-letter exchange, and looks for it only when \
        a message dies. If it is not there, the message is dropped. A quorum queue that \
        dead-letters at least once keeps it, out of every consumer's reach.",
    help: "declare the exchange and bind a queue to it; if someone else declares it, list it \
        with `external: true`",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let network = context.network;
    let mut guesses = guess::Guesses::default();
    let mut found = Vec::new();
    for (_, node) in super::queues_to_prove(context) {
        let missing = node.outcomes.iter().find_map(|settings| {
            let exchange = settings.dead_letter_exchange?;
            (!network.has_exchange(exchange.value)).then_some((settings, exchange))
        });
        let Some((settings, exchange)) = missing else {
            continue;
        };
        let message = format!(
            "queue `{}` dead-letters{} to `{}`, which does not exist, so its dead letters are {}",
            node.name,
            wording::by(exchange.set_by),
            exchange.value,
            wording::fate(settings),
        );
        let names = network.exchanges.iter().map(|node| node.name);
        found.push(Draft::queue(node.name, message).help(guesses.help(exchange.value, names)));
    }
    found
}
