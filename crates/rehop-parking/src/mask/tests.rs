use lapin::types::AMQPValue;
use proptest::prelude::*;
use rehop_model::Topology;
use serde_json::json;

use super::*;
use crate::{
    Filter, Lot,
    message::{MessageReader, fixture::parked},
};

const IBAN: &str = "DE89370400440532013000";

fn mask(keys: &str) -> Mask {
    let topology: Topology = format!("queues: {{orders: {{mask: {keys}}}}}")
        .parse()
        .unwrap();
    topology.mask("orders")
}

fn shown(keys: &str, error: &str, body: &[u8]) -> ParkedMessage {
    let mut raw = parked("o-1", "Declined", error, 1).raw;
    let mut table = raw.headers().unwrap().clone();
    table.insert(
        "Authorization".into(),
        AMQPValue::LongString("Bearer s3cr3t".into()),
    );
    (raw.properties, raw.body) = (raw.properties.with_headers(table), body.into());
    let mut reader = MessageReader::new(&Lot::of("orders"), None);
    reader.mask = Some(mask(keys).into());
    reader.read(raw).into_shown()
}

fn body(keys: &str, body: &str) -> String {
    String::from_utf8(shown(keys, "", body.as_bytes()).body().into()).unwrap()
}

#[test]
fn a_value_is_hidden_wherever_it_recurs_and_no_filter_finds_it() {
    let keys = "{headers: [authorization], json: [/iban]}";
    let written = json!({"iban": IBAN, "note": format!("pay {IBAN} with s3cr3t")}).to_string();
    let message = shown(
        keys,
        &format!("token s3cr3t may not charge {IBAN}"),
        written.as_bytes(),
    );
    let all = json!(message.details());
    assert_eq!(all["error"], "token [masked] may not charge [masked]");
    assert_eq!(
        all["headers"],
        json!({"Authorization": "[masked]", "tenant": 7})
    );
    assert_eq!(
        all["body"],
        r#"{"iban":"[masked 1]","note":"pay [masked 2] with [masked 3]"}"#
    );
    assert_eq!(
        (&all["id"], &all["body_bytes"]),
        (&json!("o-1"), &json!(written.len()))
    );
    for filter in [
        json!({"search": "de8937"}),
        json!({"body": "s3cr"}),
        json!({"error": IBAN}),
        json!({"json": {"/iban": IBAN}}),
        json!({"headers": {"Authorization": "Bearer s3cr3t"}}),
    ] {
        let parsed: Filter = serde_json::from_value(filter.clone()).unwrap();
        assert!(!parsed.matches(&message), "{filter}");
    }
}

#[test]
fn a_field_is_found_however_the_json_is_written() {
    let keys = r"{json: [/to/*/iban, /pin], patterns: ['DE\d{4}']}";
    for (written, masked) in [
        (
            r#"{"to": [{"IBAN": 1}, {"iban": null}]}"#,
            r#"{"to": [{"IBAN": "[masked 1]"}, {"iban": null}]}"#,
        ),
        (
            r#"{"p\u0069n": 1, "pin": {"a": [2]}}"#,
            r#"{"p\u0069n": "[masked 1]", "pin": "[masked 2]"}"#,
        ),
        (
            r#"{"a": ["x \u0044E1234", "DE1234!"]}"#,
            r#"{"a": ["[masked 1]", "[masked 2]!"]}"#,
        ),
        (
            r#"{"to": "{\"a\":{\"iban\":1}}"}"#,
            r#"{"to": "[masked 1]"}"#,
        ),
        ("\u{feff}{\"pin\":1}", "\u{feff}{\"pin\":\"[masked 1]\"}"),
        (r#"{"pin": 1"#, HIDDEN_BODY),
    ] {
        assert_eq!(body(keys, written), masked);
    }
    assert_eq!(body("{patterns: [DE1]}", "pay DE1"), "pay [masked 1]");
    assert_eq!(body("{patterns: [DE1]}", "D\0E\x001\0"), HIDDEN_BODY);
    assert_eq!(
        shown("{patterns: [DE1]}", "", b"\xffDE1").body(),
        HIDDEN_BODY.as_bytes()
    );
}

#[test]
fn the_error_about_a_body_that_cannot_be_read_is_hidden_too() {
    let cut = format!(r#"{{"iban":"{IBAN}","#);
    let message = shown(
        "{json: [/iban]}",
        &format!("cannot parse {cut}"),
        cut.as_bytes(),
    );
    let all = json!(message.details());
    assert!(!all.to_string().contains(IBAN), "{all}");
    assert_eq!(
        (&all["id"], &all["class"]),
        (&json!("o-1"), &json!("Declined"))
    );
}

#[test]
fn an_exchange_is_masked_as_a_key_is() {
    let (mask, none) = (mask("{patterns: [DE1]}"), BasicProperties::default());
    let route = Masking::of_parts(&none, None, &mask).route(&Route::new("to.DE1", "DE1"));
    assert_eq!(route, Route::new("to.[masked]", "[masked]"));
}

#[test]
fn an_edit_keeps_what_the_markers_stand_for_and_cannot_move_it_into_view() {
    let original = format!(r#"{{"iban":"{IBAN}","pin":1234,"sku":"A"}}"#);
    let mask = mask("{json: [/iban, /pin]}");
    let edit = |text: &str| {
        unmask_edit(
            &BasicProperties::default(),
            original.as_bytes(),
            text,
            &mask,
        )
    };
    let kept = edit(r#"{"pin":"[masked 2]","iban":"[masked 1]","sku":"B"}"#);
    assert_eq!(
        kept.unwrap(),
        format!(r#"{{"pin":1234,"iban":"{IBAN}","sku":"B"}}"#)
    );
    assert_eq!(edit(r#"{"iban":"NEW"}"#).unwrap(), r#"{"iban":"NEW"}"#);
    for (text, why) in [
        (r#"{"iban":"[masked 1] "}"#, "a marker was changed"),
        (r#"{"iban":"[masked 7]"}"#, "a marker was changed"),
        (r#"{"sku":"[masked 1]"}"#, "was moved"),
        // A right guess is answered as a wrong one.
        (r#"{"pin":1234,"sku":"[masked 2]"}"#, "was moved"),
        (
            r#"{"pin":[1234,"[masked 1]"],"sku":"[masked 2]"}"#,
            "was moved",
        ),
        (r#"{"iban":"[masked 1]""#, "no longer JSON"),
    ] {
        assert!(edit(text).unwrap_err().contains(why), "{text}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn an_untouched_edit_gives_the_original(iban in "[A-Z\"\\\\ö]{4,9}", note in "[A-Z0-9\"\\\\ ]{0,30}") {
        let original = json!({"iban": iban, "note": format!("{note}{iban}{note}")}).to_string();
        let (mask, none) = (mask(r"{json: [/iban], patterns: ['\d\d']}"), BasicProperties::default());
        let masked = masked_for_edit(&none, original.as_bytes(), &mask).unwrap();
        let as_written = json!(iban).to_string();
        prop_assert!(!masked.contains(&as_written[1..as_written.len() - 1]));
        prop_assert_eq!(unmask_edit(&none, original.as_bytes(), &masked, &mask), Ok(original));
    }
}
