//! The messages of a run, with awkward properties.

use fastrand::Rng;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use rehop_tests::{table, text};

use crate::bindings::Value;

pub(crate) const BODY_BYTES: usize = 1000;
/// Where the messages that are published with `x-death` say that they failed.
pub(crate) const ELSEWHERE: &str = "elsewhere";

/// The handler of `rehop consume`. It reads a body's first line, and notes each call and each success.
pub(crate) const PROGRAM: &str = r#"
read -r id fate
echo "$id" >>calls
case $fate in
    Flaky) [ "$REHOP_ATTEMPT" -gt 1 ] || exit 1 ;;
    Failing) exit 1 ;;
    Invalid) exit 65 ;;
esac
echo "$id" >>handled
"#;

#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(crate) exchange: String,
    pub(crate) key: String,
    pub(crate) headers: FieldTable,
}

/// What a handler makes of a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Good,
    Flaky,
    Failing,
    Invalid,
}

#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub(crate) id: String,
    pub(crate) fate: Fate,
    pub(crate) route: Route,
    pub(crate) properties: BasicProperties,
    pub(crate) body: Vec<u8>,
}

impl Route {
    pub(crate) fn new(exchange: &str, key: &str) -> Self {
        Self {
            exchange: exchange.into(),
            key: key.into(),
            headers: FieldTable::default(),
        }
    }
}

impl Message {
    pub(crate) fn plain(id: String, fate: Fate, route: &Route) -> Self {
        Self {
            properties: BasicProperties::default()
                .with_message_id(id.as_str().into())
                .with_headers(route.headers.clone()),
            body: format!("{id} {fate:?}\n").into(),
            route: route.clone(),
            fate,
            id,
        }
    }

    /// Fills the body, and adds properties that a careless copy would change or trip over.
    pub(crate) fn awkward(mut self, rng: &mut Rng, user: Option<&str>) -> Self {
        self.body.resize_with(BODY_BYTES, || rng.u8(..));
        let mut headers = self.route.headers.clone();
        let value = Value::ALL[rng.usize(..Value::ALL.len())];
        headers.insert("detail".into(), value.amqp());
        let mut properties = self.properties.with_timestamp(1_700_000_000);
        let priority = rng.u8(..10);
        let mut sometimes = || rng.u8(..5) == 0;
        if !sometimes() {
            properties = properties.with_delivery_mode(if sometimes() { 1 } else { 2 });
        }
        if sometimes() {
            properties = properties.with_priority(priority);
        }
        if sometimes() {
            properties = properties.with_expiration("3600000".into());
        }
        if sometimes() {
            properties = properties
                .with_correlation_id("request".into())
                .with_reply_to("replies".into())
                .with_content_type("application/octet-stream".into());
        }
        if let Some(user) = user.filter(|_| sometimes()) {
            properties = properties.with_user_id(user.into());
        }
        // A second key changes where a hash exchange sends a message.
        if sometimes() && self.route.key.starts_with("order.") {
            headers.insert("CC".into(), array(text("nobody")));
        }
        if sometimes() {
            headers.insert("x-death".into(), earlier_death());
        }
        self.properties = properties.with_headers(headers);
        self
    }
}

/// The id that a body begins with.
pub(crate) fn id_in(body: &[u8]) -> String {
    let word = body.split(|byte| *byte == b' ').next();
    String::from_utf8_lossy(word.unwrap_or_default()).into_owned()
}

fn earlier_death() -> AMQPValue {
    array(AMQPValue::FieldTable(table([
        ("count", AMQPValue::LongLongInt(2)),
        ("reason", text("rejected")),
        ("queue", text(ELSEWHERE)),
        ("time", AMQPValue::Timestamp(1_700_000_000)),
        ("exchange", text(ELSEWHERE)),
        ("routing-keys", array(text(ELSEWHERE))),
    ])))
}

fn array(only: AMQPValue) -> AMQPValue {
    AMQPValue::FieldArray(vec![only].into())
}
