//! What the broker sends, through the sanitizer that stands before lapin.
#![no_main]

use std::num::NonZeroUsize;

use rehop_broker::{
    fuzzing::receive,
    lapin::{
        BasicProperties,
        protocol::basic::{gen_properties, parse_properties},
    },
};
use rehop_core::headers::UNREADABLE;
use rehop_fuzz::wire::sendable;

const METHOD: u8 = 1;
const CONTENT_HEADER: u8 = 2;
const FRAME_HEAD: usize = 7;
/// The class, the weight and the body's size.
const HEADER_HEAD: [u8; 12] = [0, 60, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1];
/// The header for what has moved, and its entries' names and lengths.
const MAX_GROWTH: usize = 64;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [choice, rest @ ..] = bytes else { return };
    match choice % 3 {
        0 => assert_cuts_make_no_difference(rest, choice / 3),
        1 => assert_entries_come_out_readable(rest),
        _ => assert_key_is_kept(&rest[..rest.len().min(255)]),
    }
});

fn assert_cuts_make_no_difference(stream: &[u8], extra: u8) {
    let chunk = NonZeroUsize::MIN.saturating_add(extra.into());
    let whole = receive(stream, NonZeroUsize::MAX);
    assert_eq!(receive(stream, chunk), whole);
    assert_eq!(receive(&whole, chunk), whole, "sanitizing again changes it");
}

/// Any bytes as the headers of a message: sanitized exactly if lapin could not read and copy them.
fn assert_entries_come_out_readable(entries: &[u8]) {
    let length = (entries.len() as u32).to_be_bytes();
    let sent = [b"\xa0\x80\x04text", &length[..], entries, b"\x02id"].concat();
    let output = receive(&content_header(&sent), NonZeroUsize::MAX);
    let (received, properties) = properties_of(&output);
    sendable(&properties);
    assert_eq!(properties.content_type(), &Some("text".into()));
    assert_eq!(properties.message_id(), &Some("id".into()));
    assert!((sent.len()..=sent.len() + MAX_GROWTH).contains(&received.len()));

    // A later entry of the same name hides a NUL from lapin, but not from the sanitizer.
    let is_copyable = parse_properties(sent.as_slice())
        .is_ok_and(|(_, read)| gen_properties(&read)(Vec::new().into()).is_ok());
    if received != sent {
        let unreadable = moved(&properties, "headers").expect("what is taken out is kept");
        assert!(!is_copyable || unreadable.contains(&0));
    }
}

fn assert_key_is_kept(key: &[u8]) {
    let deliver = [b"\0\x3c\0\x3c\x01c", &[0; 10][..], &[key.len() as u8], key].concat();
    let method = frame(METHOD, &deliver);
    let stream = [method.as_slice(), &content_header(&[0, 0])].concat();
    let output = receive(&stream, NonZeroUsize::MAX);
    let (method, header) = output.split_at(method.len());
    let shown = &method[method.len() - 1 - key.len()..method.len() - 1];
    assert!(str::from_utf8(shown).is_ok_and(|shown| !shown.contains('\0')));
    let (_, properties) = properties_of(header);
    assert_eq!(moved(&properties, "routing_key").unwrap_or(shown), key);
}

fn moved<'a>(properties: &'a BasicProperties, name: &str) -> Option<&'a [u8]> {
    let all = properties.headers().as_ref()?.inner().get(UNREADABLE)?;
    let part = all.as_field_table()?.inner().get(name)?;
    Some(part.as_byte_array()?.as_slice())
}

fn properties_of(output: &[u8]) -> (&[u8], BasicProperties) {
    let bytes = &output[FRAME_HEAD + HEADER_HEAD.len()..output.len() - 1];
    assert_eq!(output, content_header(bytes));
    let (rest, properties) = parse_properties(bytes).expect("lapin can read it");
    assert!(rest.is_empty());
    (bytes, properties)
}

fn content_header(properties: &[u8]) -> Vec<u8> {
    frame(CONTENT_HEADER, &[&HEADER_HEAD, properties].concat())
}

fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
    let size = (payload.len() as u32).to_be_bytes();
    [&[kind, 0, 1], &size[..], payload, &[0xce]].concat()
}
