//! Whether a message that was found is the message that was sent.

use std::collections::{BTreeMap, BTreeSet};

use lapin::BasicProperties;
use lapin::types::AMQPValue;
use rehop_tests::text;

use crate::message::{ELSEWHERE, Message};

/// The broker's own counts of deliveries.
const COUNTERS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];
/// Only a message that has failed or expired has one of these.
const SIGNS_OF_FAILURE: [&str; 4] = [
    "x-first-death-queue",
    "rehop-history",
    "rehop-first-failed-at",
    "rehop-reason",
];

pub(crate) struct Found<'a> {
    pub(crate) key: &'a str,
    pub(crate) properties: &'a BasicProperties,
    pub(crate) body: &'a [u8],
    /// It was in a work queue or a rung, where a move adds the first route and the attempts.
    pub(crate) in_ladder: bool,
}

/// The first difference that the manual does not allow. A message `in_motion` may have reached its
/// queue too late for a migration to refuse it.
pub(crate) fn difference(sent: &Message, found: &Found<'_>, in_motion: bool) -> Option<String> {
    if sent.body != found.body {
        return Some("the body differs".into());
    }
    let before = parts(&sent.route.key, &sent.properties);
    let mut after = parts(found.key, found.properties);
    let persistent = *found.properties.delivery_mode() == Some(2);
    if after.contains_key("rehop-parked-at") && !persistent {
        return Some("the parked copy is not persistent".into());
    }
    let signs = SIGNS_OF_FAILURE.iter().any(|s| after.contains_key(*s));
    let failed = signs || after.get("x-death").is_some_and(has_new_death);
    // The broker refuses a copy that names another user.
    if let Some(user) = after
        .remove("rehop-user-id")
        .filter(|_| failed || in_motion)
    {
        after.entry("user_id".into()).or_insert(user);
    }
    let may_differ = |name: &str| match name {
        _ if COUNTERS.contains(&name) => true,
        "routing key" | "expiration" | "CC" => failed,
        "delivery_mode" => failed && persistent,
        _ if name.starts_with("rehop-") => failed || found.in_ladder,
        _ => failed && name.starts_with("x-") && name.contains("death"),
    };
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let mut strict = names.into_iter().filter(|name| !may_differ(name));
    let name = strict.find(|name| before.get(*name) != after.get(*name))?;
    let (was, is) = (before.get(name), after.get(name));
    Some(format!("{name} was {was:?}, and is {is:?}"))
}

/// RabbitMQ 3 adds no `x-first-death-queue` to a message that was published with `x-death`.
fn has_new_death(deaths: &AMQPValue) -> bool {
    let deaths = deaths.as_array().into_iter().flat_map(|all| all.as_slice());
    let mut queues = deaths.filter_map(|death| death.as_field_table()?.inner().get("queue"));
    queues.any(|queue| *queue != text(ELSEWHERE))
}

/// The routing key, the properties and the headers, by name.
fn parts(key: &str, all: &BasicProperties) -> BTreeMap<String, AMQPValue> {
    let texts = [
        ("content_type", all.content_type()),
        ("content_encoding", all.content_encoding()),
        ("correlation_id", all.correlation_id()),
        ("reply_to", all.reply_to()),
        ("expiration", all.expiration()),
        ("message_id", all.message_id()),
        ("type", all.kind()),
        ("user_id", all.user_id()),
        ("app_id", all.app_id()),
    ];
    let texts = texts.map(|(name, value)| (name, value.as_ref().map(|v| text(v.as_str()))));
    let others = [
        ("routing key", Some(text(key))),
        ("delivery_mode", all.delivery_mode().map(AMQPValue::from)),
        ("priority", all.priority().map(AMQPValue::from)),
        ("timestamp", all.timestamp().map(AMQPValue::Timestamp)),
    ];
    let properties = texts.into_iter().chain(others);
    let properties = properties.filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let headers = all.headers().iter().flat_map(|headers| headers.inner());
    let headers = headers.map(|(name, value)| (name.to_string(), value.clone()));
    properties.chain(headers).collect()
}

#[cfg(test)]
mod tests {
    use rehop_tests::table;

    use super::*;
    use crate::message::{Fate, Route};

    fn compare(expiration: Option<&str>, headers: &[(&str, AMQPValue)]) -> Option<String> {
        let mut route = Route::new("events", "key");
        route.headers = table([("n", AMQPValue::ShortInt(7))]);
        let mut sent = Message::plain("m1".into(), Fate::Good, &route);
        let headers = [("n", AMQPValue::ShortInt(7))]
            .into_iter()
            .chain(headers.to_vec());
        let mut properties = sent.properties.clone().with_headers(table(headers));
        if let Some(expiration) = expiration {
            properties = properties.with_expiration(expiration.into());
        }
        sent.properties = sent.properties.with_expiration("9".into());
        let found = Found {
            key: "key",
            properties: &properties,
            body: &sent.body,
            in_ladder: false,
        };
        difference(&sent, &found, false)
    }

    #[test]
    fn a_move_may_change_only_the_brokers_counters() {
        assert_eq!(compare(Some("9"), &[("x-delivery-count", 1.into())]), None);
        assert!(compare(None, &[]).unwrap().starts_with("expiration"));
        assert!(compare(Some("9"), &[("n", AMQPValue::LongInt(7))]).is_some());
        assert!(compare(Some("9"), &[("rehop-exchange", text("events"))]).is_some());
    }

    #[test]
    fn a_failure_may_take_the_expiration_and_must_park_a_persistent_copy() {
        assert_eq!(compare(None, &[("x-first-death-queue", text("q"))]), None);
        let parked = [("rehop-reason", text("x")), ("rehop-parked-at", 1.into())];
        assert!(compare(None, &parked).unwrap().contains("not persistent"));
    }
}
