use super::{Context, Draft, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    name: "delayed-message-exchange",
    severity: Severity::Warning,
    summary: "An exchange needs the delayed-message plugin, which is archived.",
    explanation: "The plugin keeps waiting messages on one node, without replicas, and confirms a \
        message without knowing whether it can be routed. A broker without the plugin \
        refuses the exchange. [Delays and schedulers](delays.md) do the same job with \
        quorum queues and no plugin.",
    help: "use `delays:` or `schedulers:` in a topology file; see docs/delays.md",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let exchanges = context.objects().exchanges.iter();
    let found = exchanges
        .filter(|(_, exchange)| exchange.kind.name() == "x-delayed-message")
        .map(|(name, _)| {
            Draft::exchange(
                name,
                format!("exchange `{name}` needs the archived plugin for `x-delayed-message`"),
            )
        });
    found.collect()
}
