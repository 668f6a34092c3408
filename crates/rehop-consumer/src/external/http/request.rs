//! The request for a message. Nothing that a publisher writes can break it, or add a header.

use std::{borrow::Cow, fmt::Write, sync::Arc};

use http_body_util::Full;
use hyper::{
    Method, Request,
    body::Bytes,
    header::{
        AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HOST, HeaderMap, HeaderName, HeaderValue,
    },
};
use lapin::types::ShortString;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rehop_core::MAX_NAME_BYTES;
use serde_json::Value;

use super::address::Address;
use crate::{Message, external::headers_json};

/// Common servers take 8 KiB for the request line and all headers.
const HEAD_BYTES: usize = 7500;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ');

struct SharedBody(Arc<Vec<u8>>);

pub(super) fn of(
    message: &Message,
    address: &Address,
    token: Option<HeaderValue>,
) -> Request<Full<Bytes>> {
    let mut headers = HeaderMap::with_capacity(16);
    headers.insert(HOST, address.host.clone());
    headers.extend(token.map(|token| (AUTHORIZATION, token)));
    let properties = message.properties();
    for (name, value) in [
        (CONTENT_TYPE, properties.content_type()),
        (CONTENT_ENCODING, properties.content_encoding()),
    ] {
        let value = text(value)
            .map(str::trim)
            .filter(|it| !it.is_empty() && it.is_ascii());
        headers.extend(value.and_then(|value| Some((name, value.parse().ok()?))));
    }
    headers.insert(
        HeaderName::from_static("rehop-attempt"),
        message.attempt().into(),
    );
    for (name, value) in [
        ("traceparent", message.traceparent()),
        ("rehop-queue", Some(message.queue())),
        (
            "rehop-last-attempt",
            Some(if message.is_last_attempt() {
                "true"
            } else {
                "false"
            }),
        ),
        ("rehop-exchange", Some(message.exchange())),
        ("rehop-routing-key", Some(message.routing_key())),
        (
            "rehop-message-id",
            message.id().filter(|id| id.len() <= MAX_NAME_BYTES),
        ),
        ("rehop-correlation-id", text(properties.correlation_id())),
        ("rehop-type", text(properties.kind())),
        ("rehop-reply-to", text(properties.reply_to())),
    ] {
        let value = value.map(|value| Cow::from(utf8_percent_encode(value, ESCAPED)));
        headers.extend(
            value.and_then(|value| Some((HeaderName::from_static(name), value.parse().ok()?))),
        );
    }
    let used: usize = headers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len() + 4)
        .sum();
    let line = address
        .target
        .path_and_query()
        .map_or(0, |it| it.as_str().len());
    let (own, omitted) =
        headers_json::within(message, HEAD_BYTES.saturating_sub(used + line), |json| {
            ascii(json).len()
        });
    let own = ascii(&Value::Object(own).to_string()).parse().ok();
    headers.extend(own.map(|own| (HeaderName::from_static("rehop-headers"), own)));
    headers.extend((omitted > 0).then(|| {
        (
            HeaderName::from_static("rehop-headers-omitted"),
            omitted.into(),
        )
    }));

    let mut request = Request::new(Full::new(Bytes::from_owner(SharedBody(
        message.shared_body(),
    ))));
    (
        *request.method_mut(),
        *request.uri_mut(),
        *request.headers_mut(),
    ) = (Method::POST, address.target.clone(), headers);
    request
}

fn text(property: &Option<ShortString>) -> Option<&str> {
    property.as_ref().map(ShortString::as_str)
}

/// The same JSON, in the characters that every server reads alike.
fn ascii(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => ascii.push(byte.into()),
            _ => drop(write!(ascii, "\\u{unit:04x}")),
        }
    }
    ascii
}

impl AsRef<[u8]> for SharedBody {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use lapin::{
        BasicProperties,
        message::Delivery,
        types::{AMQPValue, FieldTable},
    };
    use percent_encoding::percent_decode;

    use super::*;
    use crate::{Queue, RetryPolicy, testing::accept_all};

    #[test]
    fn any_message_makes_a_small_request_of_plain_text_that_reads_back() {
        let address = Address::parse("http://app/{queue}", "orders").unwrap();
        let source = Queue::new("orders", RetryPolicy::none()).source(accept_all());
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = |most: usize| {
                let length = random.usize(..=most);
                String::from_iter((0..length).filter_map(|_| {
                    random.choice(['a', ' ', '%', '\r', '\n', '\0', '\x7f', '"', 'ö', '😀'])
                }))
            };
            let mut short = || ShortString::truncated(text(200));
            let mut delivery = Delivery::mock(1, short(), short(), false, Vec::new());
            let properties = (BasicProperties::default()
                .with_content_type(short())
                .with_content_encoding(short()))
            .with_message_id(short())
            .with_correlation_id(short())
            .with_type(short())
            .with_reply_to(short());
            let mut table = FieldTable::default();
            for name in ["authorization", "traceparent", "host", "x"] {
                table.insert(
                    name.into(),
                    AMQPValue::LongString(text(800).as_str().into()),
                );
            }
            delivery.properties = properties.with_headers(table);
            let message = Message::new(&source, delivery);
            let request = of(&message, &address, None);
            let headers = request.headers();
            let size: usize = headers
                .iter()
                .map(|(name, value)| name.as_str().len() + value.to_str().unwrap().len() + 4)
                .sum();
            assert!(
                size < 8000 && headers[HOST] == "app" && !headers.contains_key(AUTHORIZATION),
                "seed {seed}"
            );
            assert_eq!(
                percent_decode(headers["rehop-routing-key"].as_bytes())
                    .decode_utf8()
                    .unwrap(),
                message.routing_key()
            );
            let own: serde_json::Map<_, _> =
                serde_json::from_slice(headers["rehop-headers"].as_bytes()).unwrap();
            assert!(
                own.iter()
                    .all(|(name, value)| value.as_str() == message.header_text(name))
            );
            let omitted = headers
                .get("rehop-headers-omitted")
                .map_or(0, |it| it.to_str().unwrap().parse().unwrap());
            assert_eq!(own.len() + omitted, 4);
        }
    }
}
