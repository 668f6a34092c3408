//! The rules of `check`, one to a file.

mod at_least_once_fallback;
mod broken_ladder;
mod broken_triage_rule;
mod dangling_binding;
mod dead_letter_cycle;
mod delayed_message_exchange;
mod delayed_retry_on_dead_letter_queue;
mod delivery_limit_on_dead_letter_queue;
mod endless_retry;
mod expiring_dead_letter_queue;
mod far_reaching_defaults;
mod federated_ladder;
mod full_queue_drops_retries;
mod full_queue_refuses_dead_letters;
mod guess;
mod ignored_queue_type;
mod incomplete_delayed_retry;
mod ladder_on_old_broker;
mod length_limits;
mod missing_alternate_exchange;
mod missing_dead_letter_exchange;
mod order_outlasts_consumer_timeout;
mod order_skips_despite_halt;
mod partly_routable_dead_letter;
mod policy_choices;
mod policy_tie;
mod policy_tie_decides_route;
mod removed_feature;
mod retry_reaches_other_queues;
mod shadowed_policy;
mod silent_delivery_limit;
mod silent_expiry;
mod silent_overflow;
mod skipped_policy;
mod suspect_argument;
mod suspect_triage_rule;
#[cfg(test)]
pub(crate) mod tests;
mod unknown_policy_key;
mod unknown_rule;
mod unproven_route;
mod unroutable_dead_letter;
mod unsupported_feature;
mod unusable_policy_pattern;
mod wording;

use rehop_model::{
    QueueSettings, Role,
    objects::{Policy, QueueKind},
    routing::QueueNode,
};

use crate::rule::{Context, Draft, Rule, Severity};

/// In the order in which they run and are reported. The last tells what the others gave up on.
static ALL: &[Rule] = &[
    missing_dead_letter_exchange::RULE,
    unroutable_dead_letter::RULE,
    partly_routable_dead_letter::RULE,
    dead_letter_cycle::RULE,
    broken_ladder::RULE,
    federated_ladder::RULE,
    full_queue_drops_retries::RULE,
    policy_tie_decides_route::RULE,
    dangling_binding::RULE,
    unsupported_feature::RULE,
    removed_feature::RULE,
    suspect_argument::RULE,
    broken_triage_rule::RULE,
    order_outlasts_consumer_timeout::RULE,
    unknown_rule::RULE,
    ignored_queue_type::RULE,
    silent_expiry::RULE,
    silent_overflow::RULE,
    silent_delivery_limit::RULE,
    delivery_limit_on_dead_letter_queue::RULE,
    delayed_retry_on_dead_letter_queue::RULE,
    expiring_dead_letter_queue::RULE,
    full_queue_refuses_dead_letters::RULE,
    at_least_once_fallback::RULE,
    retry_reaches_other_queues::RULE,
    endless_retry::RULE,
    order_skips_despite_halt::RULE,
    incomplete_delayed_retry::RULE,
    suspect_triage_rule::RULE,
    far_reaching_defaults::RULE,
    missing_alternate_exchange::RULE,
    policy_tie::RULE,
    shadowed_policy::RULE,
    skipped_policy::RULE,
    unknown_policy_key::RULE,
    unusable_policy_pattern::RULE,
    delayed_message_exchange::RULE,
    ladder_on_old_broker::RULE,
    unproven_route::RULE,
];

impl Rule {
    /// Every rule.
    pub fn all() -> &'static [Self] {
        ALL
    }

    /// The rule of this name.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|rule| rule.name == name)
    }
}

fn all_policies<'a>(context: &Context<'_, 'a>) -> impl Iterator<Item = (&'a String, &'a Policy)> {
    let objects = context.objects();
    objects.policies.iter().chain(&objects.operator_policies)
}

/// All queues but parking lots. What leaves a lot is meant to go, so a dead-letter exchange that
/// a policy gives it loses nothing by leading nowhere.
fn queues_to_prove<'c, 'a>(
    context: &Context<'c, 'a>,
) -> impl Iterator<Item = (usize, &'c QueueNode<'a>)> {
    (context.queues()).filter(move |(queue, _)| !context.role(*queue).keeps())
}

/// The queues that may have no dead-letter exchange while `pick` finds something in their settings.
/// rehop's own queues are left to the rule about ladders, and a stream is meant to forget.
fn without_dead_lettering<'a, T>(
    context: &Context<'_, 'a>,
    pick: impl Fn(&QueueSettings<'a>) -> Option<T>,
) -> impl Iterator<Item = (usize, &'a str, T)> {
    context.queues().filter_map(move |(queue, node)| {
        let outcomes = node.outcomes.iter();
        let picked = outcomes
            .filter(|s| s.dead_letter_exchange.is_none())
            .find_map(&pick)?;
        let is_log = node.queue.kind == QueueKind::Stream;
        (context.role(queue) == Role::Declared && !is_log).then_some((queue, node.name, picked))
    })
}

/// Whether the queue is where failed messages end up, and not where work or a timer's messages do.
fn is_dead_letter_queue(context: &Context<'_, '_>, queue: usize) -> bool {
    let flow = context.flow;
    let fed_by = flow.fed_by(queue).map(|edge| flow.source(edge));
    !flow.queues[queue].published_to && fed_by.is_some_and(|source| !context.only_waits(source))
}
