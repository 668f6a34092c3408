use rehop_core::{Names, duration};
use rehop_model::{QueueSettings, Role, SetBy, Setting};

use super::{
    Context, Draft, Rule, Severity, expiring_dead_letter_queue::is_hosts_clean_up, length_limits,
};

pub(super) const RULE: Rule = Rule {
    name: "broken-ladder",
    severity: Severity::Error,
    summary: "A policy changes one of rehop's ladders, parking lots, delays or schedulers.",
    explanation: "Policies match by name, so one that was written for other queues, such as `.*`, \
        also reaches the queues that rehop adds. A dead-letter routing key on a work queue \
        sends every rejection to the first rung, without end. A lower TTL releases retries \
        and delayed messages early, or deletes parked ones. A length limit pushes out \
        what should wait, `expires` deletes the queue with its messages, and a \
        delivery limit on a parking lot deletes messages that are only looked at. A queue \
        with `attach: policy` loses its ladder to any policy of higher priority. A limit \
        with `reject-publish` counts here only where a refused dead letter is lost, as from a \
        classic queue, and the limit is below a million messages or a gibibyte.",
    help: "narrow the policy's pattern, or cover these queues with a policy of higher \
        priority",
    find,
};

/// What a queue suffers, completing "queue Q ...", and from what.
type Fault<'a> = (String, SetBy<'a>);

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let fed_at_most_once = length_limits::fed_at_most_once(context);
    let found = context.queues().filter_map(|(queue, node)| {
        let part = context.parts.queue(node.name)?;
        let holding_fault = |settings| {
            expiry_fault(settings)
                .or_else(|| length_fault(settings, fed_at_most_once.contains(&queue)))
        };
        let (fault, set_by) = node.outcomes.iter().find_map(|settings| match part.role {
            Role::WorkQueue => work_queue_fault(context.parts.names(node.name), settings),
            role if role.waits() => waiting_fault(settings).or_else(|| holding_fault(settings)),
            _ => lot_fault(settings).or_else(|| holding_fault(settings)),
        })?;
        let is_cut_off =
            part.role == Role::WorkQueue && node.settings().dead_letter_exchange.is_none();
        let help = skipped_ladder_policy(node.name, node.settings())
            .filter(|_| is_cut_off)
            .map(|key| {
                format!(
                    "remove `{key}` from that policy; where the broker's host adds it, remove \
                 `attach: policy` and run `apply --migrate`"
                )
            });
        let help = help.or_else(|| match set_by {
            SetBy::Policy(policy) if part.role != Role::WorkQueue => {
                super::federated_ladder::pattern_advice(context, policy, &Default::default())
            }
            _ => None,
        });
        let message = format!("queue `{}` {fault}", node.name);
        Some(
            Draft::queue(node.name, message)
                .help(help)
                .caused_by(set_by),
        )
    });
    found.collect()
}

fn work_queue_fault<'a>(names: Names<'_>, settings: &QueueSettings<'a>) -> Option<Fault<'a>> {
    let (name, own) = (names.queue(), names.dead_letter_exchange());
    match (settings.dead_letter_exchange, settings.dead_letter_key) {
        (None, _) => {
            let why = match (
                skipped_ladder_policy(name, settings),
                settings.policy.applied,
            ) {
                (Some(key), _) => format!(
                    "its ladder's policy has `{key}`, which this type of queue lacks, so the broker skips it"
                ),
                (None, Some(policy)) => {
                    format!("policy `{policy}` applies, and sets no dead-letter exchange")
                }
                (None, None) => "nothing gives it a dead-letter exchange".to_owned(),
            };
            Some((format!("is cut off from its ladder: {why}"), SetBy::Default))
        }
        (Some(exchange), _) if exchange.value != own => fault(exchange, |to, by| {
            format!("is cut off from its ladder: {by} dead-letters it to `{to}`")
        }),
        (_, key) => fault(key?, |key, by| {
            format!(
                "gets the dead-letter key `{key}` from {by}, so its retries never reach the next rung or the parking lot"
            )
        }),
    }
}

/// The key for which the broker skips the policy of a queue with `attach: policy`.
fn skipped_ladder_policy<'a>(queue: &str, settings: &QueueSettings<'a>) -> Option<&'a str> {
    let mut skipped = settings.policy.skipped.iter();
    let (_, key) = skipped.find(|(policy, _)| *policy == Names::of(queue).ladder_policy())?;
    Some(key)
}

fn waiting_fault<'a>(settings: &QueueSettings<'a>) -> Option<Fault<'a>> {
    if let Some(ttl) = by_policy(settings.message_ttl) {
        return fault(ttl, |ttl, by| {
            let time = duration::format(ttl);
            format!("gets a TTL of {time} from {by}, so its messages leave early")
        });
    }
    fault(by_policy(settings.dead_letter_key)?, |key, by| {
        format!("gets the dead-letter key `{key}` from {by}, so its messages lose their own")
    })
}

fn lot_fault<'a>(settings: &QueueSettings<'a>) -> Option<Fault<'a>> {
    if let Some(ttl) = by_policy(settings.message_ttl) {
        return fault(ttl, |ttl, by| {
            let time = duration::format(ttl);
            format!("gets a TTL of {time} from {by}, so the messages that it keeps expire")
        });
    }
    let limit = by_policy(settings.reachable_delivery_limit())?;
    fault(limit, |limit, by| {
        format!(
            "gets a delivery limit of {limit} from {by}, so looking at its messages removes them"
        )
    })
}

fn expiry_fault<'a>(settings: &QueueSettings<'a>) -> Option<Fault<'a>> {
    let expires = by_policy(settings.expires).filter(|expires| !is_hosts_clean_up(*expires));
    fault(expires?, |expires, by| {
        let time = duration::format(expires);
        format!("is deleted with its messages by {by}, after {time} without a consumer")
    })
}

/// A limit that only refuses loses nothing while the sender keeps what is refused.
fn length_fault<'a>(settings: &QueueSettings<'a>, is_fed_at_most_once: bool) -> Option<Fault<'a>> {
    let limit = by_policy(settings.max_length).or(by_policy(settings.max_length_bytes))?;
    let harm = match length_limits::refusing(settings) {
        None => "it pushes out messages that it should hold",
        Some(_) if is_fed_at_most_once && !length_limits::only_guards(settings) => {
            "what is dead-lettered to it while it is full is lost"
        }
        Some(_) => return None,
    };
    fault(limit, |_, by| {
        format!("gets a length limit from {by}, so {harm}")
    })
}

fn fault<'a, T>(
    setting: Setting<'a, T>,
    word: impl FnOnce(T, SetBy<'a>) -> String,
) -> Option<Fault<'a>> {
    Some((word(setting.value, setting.set_by), setting.set_by))
}

fn by_policy<T>(setting: Option<Setting<'_, T>>) -> Option<Setting<'_, T>> {
    setting.filter(|setting| matches!(setting.set_by, SetBy::Policy(_) | SetBy::OperatorPolicy(_)))
}
