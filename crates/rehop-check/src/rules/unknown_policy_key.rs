use rehop_model::policy::keys;

use super::{Context, Draft, Rule, Severity, guess};

pub(super) const RULE: Rule = Rule {
    name: "unknown-policy-key",
    severity: Severity::Warning,
    summary: "A policy has a key that RabbitMQ and its bundled plugins do not know.",
    explanation: "The broker refuses the whole policy, unless some other plugin brings the key. A \
        policy's keys have no `x-` in front, as arguments do.",
    help: "correct the key, or allow this rule if a plugin brings it",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let mut guesses = guess::Guesses::default();
    let mut found = Vec::new();
    for (name, policy) in super::all_policies(context) {
        for key in policy.definition.keys() {
            if !keys::known().any(|known| known == key) {
                let message = format!("policy `{name}` has the unknown key `{key}`");
                found.push(Draft::policy(name, message).help(guesses.help(key, keys::known())));
            }
        }
    }
    found
}
