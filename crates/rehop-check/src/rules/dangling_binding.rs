use rehop_model::objects::Destination;

use super::{Context, Draft, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    name: "dangling-binding",
    severity: Severity::Error,
    summary: "A binding names an exchange or queue that is not there.",
    explanation: "The broker cannot make such a binding. Depending on its version, an import of the \
        definitions fails halfway or goes on without it.",
    help: "add what is missing, or remove the binding",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let network = context.network;
    let found = context.objects().bindings.iter().filter_map(|binding| {
        let source = &binding.source;
        let object = binding.destination.object();
        let (kind, name) = (object.kind(), binding.destination.name());
        let exists = match &binding.destination {
            Destination::Queue(name) => network.queue_id(name).is_some(),
            Destination::Exchange(name) => network.has_exchange(name),
        };
        match (network.has_exchange(source), exists) {
            (true, true) => None,
            (false, _) => Some(Draft::new(
                object,
                format!("{kind} `{name}` is bound to exchange `{source}`, which does not exist"),
            )),
            (true, false) => Some(Draft::exchange(
                source,
                format!("exchange `{source}` routes to {kind} `{name}`, which does not exist"),
            )),
        }
    });
    found.collect()
}
