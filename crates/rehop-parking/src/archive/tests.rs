use lapin::types::{AMQPValue, DecimalValue, FieldTable};
use proptest::{collection, prelude::*};

use super::*;
use crate::{
    ArchiveFault,
    message::{RawMessage, fixture::parked},
};

fn write(messages: &[ParkedMessage]) -> String {
    let mut writer = ArchiveWriter::new(Vec::new(), "memory".as_ref());
    messages.iter().for_each(|it| writer.add(it).unwrap());
    String::from_utf8(writer.finish().unwrap()).unwrap()
}

fn read_all(bytes: &[u8]) -> Result<Vec<RawMessage>> {
    let mut messages = Vec::new();
    read(bytes, |message| {
        messages.push(message);
        Ok(())
    })?;
    Ok(messages)
}

fn fault(text: &str) -> String {
    match read_all(text.as_bytes()) {
        Err(Error::Archive(fault)) => fault.to_string(),
        _ => panic!("{text} was accepted"),
    }
}

fn holding(value: AMQPValue, body: Vec<u8>) -> ParkedMessage {
    let mut message = parked("ö", "Timeout", "slow", 1);
    let mut table = FieldTable::default();
    table.insert("value".into(), value);
    message.raw.properties = message.raw.properties.with_headers(table);
    message.raw.body = body;
    message
}

fn nested(value: AMQPValue) -> AMQPValue {
    AMQPValue::FieldTable(std::collections::BTreeMap::from([("i8".into(), value)]).into())
}

fn any_value() -> impl Strategy<Value = AMQPValue> {
    let bytes = || collection::vec(any::<u8>(), 0..8);
    let leaf = prop_oneof![
        Just(AMQPValue::Void),
        any::<bool>().prop_map(AMQPValue::Boolean),
        any::<i8>().prop_map(AMQPValue::ShortShortInt),
        any::<u8>().prop_map(AMQPValue::ShortShortUInt),
        any::<i16>().prop_map(AMQPValue::ShortInt),
        any::<u16>().prop_map(AMQPValue::ShortUInt),
        any::<i32>().prop_map(AMQPValue::LongInt),
        any::<u32>().prop_map(AMQPValue::LongUInt),
        any::<i64>().prop_map(AMQPValue::LongLongInt),
        any::<u64>().prop_map(AMQPValue::Timestamp),
        any::<f32>().prop_map(AMQPValue::Float),
        any::<f64>().prop_map(AMQPValue::Double),
        any::<(u8, u32)>()
            .prop_map(|(scale, value)| AMQPValue::DecimalValue(DecimalValue { scale, value })),
        bytes().prop_map(|bytes| AMQPValue::LongString(bytes.into())),
        bytes().prop_map(|bytes| AMQPValue::ByteArray(bytes.into())),
    ];
    leaf.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..4).prop_map(|all| AMQPValue::FieldArray(all.into())),
            inner.prop_map(nested),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn every_value_and_body_reads_back(value in any_value(), body: Vec<u8>) {
        let message = holding(value, body);
        let text = write(std::slice::from_ref(&message));
        prop_assert!(read_all(text.as_bytes()).unwrap() == [message.raw]);
    }

    #[test]
    fn a_damaged_archive_never_panics(at: prop::sample::Index, byte: u8) {
        let mut bytes = write(&[parked("a", "Timeout", "slow", 1)]).into_bytes();
        *at.get_mut(&mut bytes) = byte;
        prop_assert!(read_all(&bytes).map_or(true, |messages| messages.len() == 1));
    }
}

#[test]
fn the_deepest_header_that_the_client_reads_is_kept() {
    let deep = (0..62).fold(AMQPValue::Void, |inner, _| nested(inner));
    let message = holding(deep, Vec::new());
    let text = write(std::slice::from_ref(&message));
    assert!(read_all(text.as_bytes()).unwrap() == [message.raw]);
}

#[test]
fn a_cut_at_any_byte_is_noticed() {
    let text = write(&[parked("ö", "A", "x", 1), parked("b", "B", "y", 2)]);
    for length in 0..text.len() - 1 {
        let read = read_all(&text.as_bytes()[..length]);
        let is_cut = matches!(read, Err(Error::Archive(ArchiveFault::Truncated { .. })));
        assert!(is_cut, "at {length}: {:?}", read.err());
    }
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    let text = write(&[parked("ö🦀", "A", "x", 1), parked("b", "B", "y", 2)]);
    let indent = |line| {
        format!(
            "{:#}\n",
            serde_json::from_str::<serde_json::Value>(line).unwrap()
        )
    };
    let with_bom = format!("\u{feff}{text}");
    let clean = read_all(text.as_bytes()).unwrap();
    for saved in [
        with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        with_bom.into_bytes(),
        text.replace('\n', "\r\n\r\n").into_bytes(),
        text.trim_end().into(),
        text.lines().map(indent).collect::<String>().into_bytes(),
    ] {
        assert!(read_all(&saved).unwrap() == clean);
    }
    assert_eq!(read_all(text.repeat(2).as_bytes()).unwrap().len(), 4);
}

#[test]
fn a_fault_names_its_line_and_cause() {
    let good = r#"{"version":1,"body":""}"#;
    for (line, said) in [
        (r#"{"version":2}"#, "version 2"),
        (r#"{"id":"a"}"#, "no `version`"),
        (
            r#"{"version":1,"body":"","bdoy":1}"#,
            "unknown field `bdoy`",
        ),
        (
            r#"{"version":1,"body":"","headers":{"n":{"u8":256}}}"#,
            "header \"n\"",
        ),
        (r#"{"version":1,"body":"","end":true}"#, "both"),
        (r#"{"version":1}"#, "one of `body`"),
        (r#"{"version":1,"#, "not JSON"),
    ] {
        let fault = fault(&format!("{good}\n\n{line}\n{good}\n"));
        assert!(
            fault.starts_with("line 3: ") && fault.contains(said),
            "{fault}"
        );
    }
}

#[test]
fn terminal_controls_are_escaped_and_come_back() {
    let body = "\x7f\u{9b}2J";
    let archive = write(&[holding(AMQPValue::Void, body.into())]);
    assert!(
        archive.contains(r#""body":"\u007f\u009b2J""#),
        "{archive:?}"
    );
    assert_eq!(
        read_all(archive.as_bytes()).unwrap()[0].body,
        body.as_bytes()
    );
}

#[test]
fn a_body_whose_escapes_could_outgrow_a_record_is_base64() {
    let archive = write(&[holding(
        AMQPValue::Void,
        vec![0; record::MAX_TEXT_BYTES + 1],
    )]);
    assert!(archive.len() < 2 * record::MAX_TEXT_BYTES);
}

#[test]
fn what_could_not_be_sent_is_a_fault_of_its_line() {
    use base64::{Engine, engine::general_purpose::STANDARD};
    let wire = |bytes: &[u8]| format!(r#"{{"wire":"{}"}}"#, STANDARD.encode(bytes));
    let lists = |levels| {
        (0..levels).fold(b"V".to_vec(), |inner, _| {
            [b"A", &(inner.len() as u32).to_be_bytes()[..], &inner].concat()
        })
    };
    let header = |value: String| format!(r#""headers":{{"a":{value}}}"#);
    for (fields, said) in [
        (r#""routing_key":"\u0000""#.to_owned(), "NUL"),
        (r#""properties":{"type":"\u0000"}"#.to_owned(), "NUL"),
        (header(r#"{"table":{"\u0000":1}}"#.to_owned()), "NUL"),
        (header(wire(b"F\0\0\0\x03\x01\0V")), "wire"),
        (header(wire(b"VV")), "wire"),
        (header(wire(&lists(64))), "wire"),
        (header(format!("[{}]", wire(&lists(63)))), "wire"),
    ] {
        let fault = fault(&format!(r#"{{"version":1,"body":"",{fields}}}"#));
        assert!(
            fault.starts_with("line 1: ") && fault.contains(said),
            "{fault}"
        );
    }
    let deepest = format!(r#"{{"version":1,"body":"",{}}}"#, header(wire(&lists(63))));
    assert!(fault(&deepest).contains("1 whole message"));
}

#[test]
fn utf16_that_is_cut_or_unreadable_says_which() {
    struct Broken;
    impl std::io::Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Err(std::io::Error::other("the disk failed"))
        }
    }
    let text = format!("\u{feff}{}", write(&[parked("🦀", "A", "x", 1)]));
    let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for length in 2..bytes.len() - 2 {
        let read = read_all(&bytes[..length]);
        let is_cut = matches!(read, Err(Error::Archive(ArchiveFault::Truncated { .. })));
        assert!(is_cut, "at {length}: {:?}", read.err());
    }
    let failed = read(std::io::Read::chain(&bytes[..], Broken), |_| Ok(()));
    assert!(matches!(failed, Err(Error::Archive(ArchiveFault::Io(_)))));
}

#[test]
fn no_invalid_byte_becomes_a_replacement_character() {
    let text = write(&[holding(AMQPValue::Void, "a\u{fffd}".into())]);
    let marked = format!("\u{feff}{text}");
    for saved in [&text, &marked] {
        assert_eq!(
            read_all(saved.as_bytes()).unwrap()[0].body,
            "a\u{fffd}".as_bytes()
        );
    }
    let halved = |unit| if unit == 0xfffd { 0xd83e } else { unit };
    let spoilt = |byte| if byte == 0xbd { 0xff } else { byte };
    let saved: [(Vec<u8>, _); 4] = [
        (
            marked
                .encode_utf16()
                .map(halved)
                .flat_map(u16::to_le_bytes)
                .collect(),
            "iconv",
        ),
        (
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "iconv",
        ),
        (
            marked
                .chars()
                .map(u32::from)
                .flat_map(u32::to_le_bytes)
                .collect(),
            "iconv",
        ),
        (
            "\u{feff}".bytes().chain(text.bytes().map(spoilt)).collect(),
            "not JSON",
        ),
    ];
    for (bytes, why) in saved {
        let Err(Error::Archive(fault)) = read_all(&bytes) else {
            panic!("{bytes:?} was accepted")
        };
        let said = fault.to_string();
        assert!(said.starts_with("line 1: ") && said.contains(why), "{said}");
    }
}

#[test]
fn a_byte_order_mark_may_come_in_pieces() {
    let text = format!("\u{feff}{}", write(&[parked("a", "A", "x", 1)]));
    let (first, rest) = text.as_bytes().split_at(1);
    let mut count = 0;
    let counting = |_| {
        count += 1;
        Ok(())
    };
    read(std::io::Read::chain(first, rest), counting).unwrap();
    assert_eq!(count, 1);
}
