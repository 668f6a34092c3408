use rehop_model::DeadLetterStrategy;

use super::{Context, Draft, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    name: "at-least-once-fallback",
    severity: Severity::Warning,
    summary: "A queue asks for at-least-once dead-lettering, and does not get it.",
    explanation: "At-least-once takes a dead-letter exchange and the overflow `reject-publish`, even \
        with no length limit. Without them the broker logs a line and dead-letters at most \
        once, which loses messages when a node fails or a target is away. On a quorum \
        queue a policy's `overflow` beats the queue's own argument.",
    help: "set the overflow to `reject-publish`, in the policy too if it sets one",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let found = context.queues().filter_map(|(_, node)| {
        let settings = node.outcomes.iter().find(|settings| {
            settings.dead_letter_strategy.value == DeadLetterStrategy::AtLeastOnce
                && !settings.dead_letters_at_least_once()
        })?;
        let (name, set_by) = (node.name, settings.overflow.set_by);
        let in_vain = format!("queue `{name}` asks for at-least-once dead-lettering in vain");
        let draft = |why: &str| Draft::queue(name, format!("{in_vain}: {why}"));
        Some(match settings.dead_letter_exchange {
            None => draft("it has no dead-letter exchange").help("give it one".to_owned()),
            Some(_) => draft(&format!("{set_by} makes its overflow `drop-head`")).caused_by(set_by),
        })
    });
    found.collect()
}
