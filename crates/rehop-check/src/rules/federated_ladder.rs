use std::collections::{BTreeMap, BTreeSet};

use rehop_model::{
    Role,
    lookup::bindings_from,
    names::{self, ADDED_WORDS, TimerNames},
    objects::{Destination, ExchangeKind, ObjectName, Policy},
};

use super::{
    Context, Draft, Rule, Severity,
    policy_choices::{Choice, choices},
};

pub(super) const RULE: Rule = Rule {
    name: "federated-ladder",
    severity: Severity::Error,
    summary: "Federation reaches one of rehop's ladders, parking lots, delays or schedulers.",
    explanation: "A federated exchange gets a copy of all that passes its namesake upstream, dead \
        letters included. So each retry, parked message and due message of one site also \
        turns up at the other, even where it has succeeded there. A federated parking lot \
        takes the upstream site's messages whenever someone looks at it. The work queue \
        itself and the exchanges that feed it may be federated. So may the exchange of a \
        delay or scheduler, unless its target is too, which would deliver each message \
        twice. Upstream, the rule goes by the bindings that the link leaves.",
    help: "narrow the policy's pattern to your own exchanges and work queues",
    find,
};

/// A longer one would be cut when it is printed.
const MAX_PATTERN_BYTES: usize = 1_500;

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let federated: Vec<_> = choices(context)
        .filter_map(|choice| Some((choice.object_name(), federating_policy(context, &choice)?)))
        .collect();
    let exchanges: BTreeSet<_> = (federated.iter())
        .filter_map(|(object, _)| match object {
            ObjectName::Exchange(name) => Some(name.as_str()),
            _ => None,
        })
        .collect();
    let doubled: BTreeSet<_> = (context.parts.timers.iter())
        .map(|timer| timer.name)
        .filter(|timer| {
            let due = TimerNames(timer).due_exchange();
            bindings_from(&context.objects().bindings, &due).any(|binding| {
                matches!(&binding.destination, Destination::Exchange(target)
                    if exchanges.contains(target.as_str()) && !is_added(context, target))
            })
        })
        .collect();

    let (mut reported, mut advice) = (BTreeSet::new(), BTreeMap::new());
    let mut found = Vec::new();
    for (object, policy) in &federated {
        let Some(part) = context.parts.get(object) else {
            continue;
        };
        let (kind, name) = (object.kind(), object.name());
        let harm = match part.role {
            Role::WorkQueue => continue,
            Role::TimerEntrance if !doubled.contains(name) => continue,
            Role::TimerEntrance => "and its target too, so each message arrives twice",
            role if role.waits() || role.keeps() => {
                "so whoever reads it takes another site's messages"
            }
            _ => "so it gets a copy of another site's retried, parked or due messages",
        };
        if context.concerns(RULE.name, object) && reported.insert((part.parent, *policy)) {
            let help = advice
                .entry(policy)
                .or_insert_with(|| pattern_advice(context, policy, &doubled));
            let message = format!("policy `{policy}` federates {kind} `{name}`, {harm}");
            found.push(Draft::new(object.clone(), message).help(help.clone()));
        }
    }
    found.extend(upstream_links(context));
    found
}

/// The policy is on the other broker. All that shows here is the exchange that its link binds.
fn upstream_links(context: &Context<'_, '_>) -> Vec<Draft> {
    let objects = context.objects();
    let mut reported = BTreeSet::new();
    let found = objects.bindings.iter().filter_map(|binding| {
        let (source, link) = (&binding.source, binding.destination.name());
        let part = context.parts.exchange(source)?;
        let is_link = matches!(&objects.exchanges.get(link)?.kind,
            ExchangeKind::Plugin(kind) if kind == "x-federation-upstream");
        let object = ObjectName::Exchange(source.clone());
        let is_new = is_link
            && part.role != Role::TimerEntrance
            && context.concerns(RULE.name, &object)
            && reported.insert(part.parent);
        is_new.then(|| {
            let message = format!(
                "another site federates exchange `{source}`, and gets a copy of its retried, parked or due messages"
            );
            Draft::new(object, message).help(format!(
                "narrow the federation policy of that site, for which `rehop plan` there gives a \
                 pattern; if the site is gone, delete exchange `{link}`"
            ))
        })
    });
    found.collect()
}

/// A policy that federates the object, however ties and undecided patterns fall.
fn federating_policy<'a>(context: &Context<'_, 'a>, choice: &Choice<'_, 'a>) -> Option<&'a str> {
    let exchange = context.objects().exchanges.get(choice.object);
    if choice.queue.is_none() && exchange.is_some_and(|exchange| exchange.internal) {
        return None;
    }
    let federates = |name: &&str| choice.policies.get(*name).is_some_and(Policy::federates);
    choice.choice.candidates().find(federates)
}

pub(super) fn pattern_advice(
    context: &Context<'_, '_>,
    policy: &str,
    entrances: &BTreeSet<&str>,
) -> Option<String> {
    let pattern = narrowed(context, policy, entrances)?;
    Some(format!(
        "give policy `{policy}` this pattern, which leaves out only what rehop adds: `{pattern}`"
    ))
}

/// The policy's pattern less what rehop adds, also for ladders that are yet to come.
///
/// It has `[.]` for a dot, so that it is the same in a shell, in JSON and in YAML.
fn narrowed(context: &Context<'_, '_>, policy: &str, entrances: &BTreeSet<&str>) -> Option<String> {
    let objects = context.objects();
    let either = |names: &BTreeSet<&str>| {
        let names = names.iter().map(|name| fancy_regex::escape(name));
        Vec::from_iter(names).join("|").replace(r"\.", "[.]")
    };
    let mut pattern = format!("(?!rehop[.]|.*[.](?:{})(?:[.]|$)", ADDED_WORDS.join("|"));
    if !entrances.is_empty() {
        pattern += &format!("|(?:{})$", either(entrances));
    }
    pattern.push(')');
    match objects.policies.get(policy)?.pattern.as_str() {
        "" | "^" | ".*" | "^.*" | "^.*$" => {}
        own => pattern += &format!(".*(?:{own})"),
    }
    // The user's own `payment.due` stays federated.
    let lookalikes: BTreeSet<_> = choices(context)
        .filter(|choice| choice.choice.candidates().any(|name| name == policy))
        .map(|choice| choice.object)
        .filter(|name| name.starts_with("rehop.") || words(name).next().is_some())
        .filter(|name| !is_added(context, name) && !entrances.contains(name))
        .collect();
    let pattern = match lookalikes.is_empty() {
        true => format!("^{pattern}"),
        false => format!("^(?:(?:{})$|{pattern})", either(&lookalikes)),
    };
    (pattern.len() <= MAX_PATTERN_BYTES).then_some(pattern)
}

/// Whether rehop or federation made an object of this name, if only for the time of one run.
fn is_added(context: &Context<'_, '_>, name: &str) -> bool {
    let parts = context.parts;

    match parts.queue(name).or(parts.exchange(name)) {
        Some(part) => part.parent != name,
        None => {
            let is_ladder = |parent| context.parts.queue_role(parent) == Role::WorkQueue;
            names::is_of_apply(name)
                || name.starts_with("federation: ")
                || words(name).any(|(parent, word)| {
                    matches!(word, "parked" | "receipts" | "halted") && is_ladder(parent)
                })
        }
    }
}

/// Each of `ADDED_WORDS` that follows a dot in the name, with all that is before the dot.
fn words(name: &str) -> impl Iterator<Item = (&str, &str)> {
    name.match_indices('.').filter_map(|(at, _)| {
        let word = name[at + 1..].split('.').next()?;
        ADDED_WORDS.contains(&word).then_some((&name[..at], word))
    })
}
