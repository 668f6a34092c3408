//! Phrases that several rules use.

use rehop_model::{
    PolicyChoice, QueueSettings, SetBy,
    flow::{Edge, Flow},
    routing::Key,
};

pub(super) use crate::listing::list;

pub(super) fn tie(choice: &PolicyChoice<'_>) -> String {
    list(&[choice.applied.as_slice(), &choice.tied].concat())
}

/// Says what set a value, where that is not plain from the object itself.
pub(super) fn by(set_by: SetBy<'_>) -> String {
    match set_by {
        SetBy::Argument => String::new(),
        SetBy::Default => format!(" ({set_by})"),
        _ => format!(" (by {set_by})"),
    }
}

/// What becomes of a dead letter that this queue cannot deliver.
pub(super) fn fate(settings: &QueueSettings<'_>) -> &'static str {
    if settings.dead_letters_at_least_once() {
        "stuck"
    } else {
        "dropped"
    }
}

/// Why a dead letter reaches no queue. `fails` says what its exchange does.
pub(super) fn dead_end(flow: &Flow<'_, '_>, edge: &Edge, fails: &str) -> String {
    let (network, settings) = (flow.network, flow.settings(edge));
    let key = match (flow.key(edge), settings.dead_letter_key) {
        (Key::Exact(key), Some(fixed)) => format!("the key `{key}`{}", by(fixed.set_by)),
        (Key::Exact(key), None) => format!("the inherited key `{key}`"),
        (Key::Sample { pattern: "#", .. }, _) => "an inherited key, which can be any".to_owned(),
        (Key::Sample { pattern, .. }, _) => format!("an inherited key like `{pattern}`"),
    };
    let name = flow.exchange(edge);
    let set_by = settings
        .dead_letter_exchange
        .map(|exchange| by(exchange.set_by))
        .unwrap_or_default();
    match network.exchange_id(name).map(|id| &network.exchanges[id]) {
        None => format!("the default exchange{set_by} finds no queue for {key}"),
        Some(node) if node.bindings.is_empty() && node.alternate.is_none() => {
            format!("its dead-letter exchange `{name}`{set_by} has no bindings")
        }
        Some(_) => format!("its dead-letter exchange `{name}`{set_by} {fails} with {key}"),
    }
}
