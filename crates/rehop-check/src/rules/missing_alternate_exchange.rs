use super::{Context, Draft, Rule, Severity, guess, wording};

pub(super) const RULE: Rule = Rule {
    name: "missing-alternate-exchange",
    severity: Severity::Warning,
    summary: "An alternate exchange does not exist.",
    explanation: "The broker accepts any name as an alternate exchange. While there is none of that \
        name, a message that matches no binding is dropped, or returned if it was \
        published as mandatory.",
    help: "declare the exchange; if someone else declares it, list it with `external: true`",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let network = context.network;
    let mut guesses = guess::Guesses::default();
    let declared = network
        .exchanges
        .iter()
        .filter(|node| context.objects().exchanges.contains_key(node.name));
    let found = declared.filter_map(|node| {
        let alternate = node
            .alternate
            .filter(|alternate| !network.has_exchange(alternate.value))?;
        let message = format!(
            "exchange `{}` sends what it cannot route{} to `{}`, which does not exist",
            node.name,
            wording::by(alternate.set_by),
            alternate.value,
        );
        let names = network.exchanges.iter().map(|node| node.name);
        Some(Draft::exchange(node.name, message).help(guesses.help(alternate.value, names)))
    });
    found.collect()
}
