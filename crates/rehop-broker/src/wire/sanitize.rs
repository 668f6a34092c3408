//! Makes a message readable that lapin would end the connection over.
//!
//! AMQP's short strings are bytes, but lapin insists on UTF-8, and on tables nested at most 64
//! deep. One message that breaks either rule would stop every consumer of its queue. So the parts
//! at fault move, byte for byte, into one header that lapin can read.

use lapin::types::MAX_FIELD_NESTING;
use rehop_core::headers::UNREADABLE;

/// The class, the weight and the body's size, which come before the flags.
const HEADER_HEAD: usize = 12;
const HEADERS_FLAG: u16 = 1 << 13;

#[derive(Clone, Copy)]
enum Kind {
    Text(&'static str),
    Table,
    Fixed(usize),
}

/// In the order of their flags, from the highest bit down.
const PROPERTIES: [Kind; 14] = [
    Kind::Text("content_type"),
    Kind::Text("content_encoding"),
    Kind::Table,
    Kind::Fixed(1),
    Kind::Fixed(1),
    Kind::Text("correlation_id"),
    Kind::Text("reply_to"),
    Kind::Text("expiration"),
    Kind::Text("message_id"),
    Kind::Fixed(8),
    Kind::Text("type"),
    Kind::Text("user_id"),
    Kind::Text("app_id"),
    Kind::Text("cluster_id"),
];

/// If this method delivers a message with a routing key that is not UTF-8, puts `?` for each byte
/// that is NUL or outside ASCII, and returns the key as it was.
pub(super) fn routing_key(method: &mut [u8]) -> Option<Vec<u8>> {
    const TAG_AND_FLAG: usize = 9;
    let mut rest = Reader(method);
    match rest.take(4)? {
        [0, 60, 0, 60] => rest.short().and_then(|_| rest.take(TAG_AND_FLAG))?,
        [0, 60, 0, 71] => rest.take(TAG_AND_FLAG)?,
        _ => return None,
    };
    rest.short()?;
    let key = Some(rest.short()?).filter(|key| !is_text(key))?.to_vec();
    let end = method.len() - rest.0.len();
    method[end - key.len()..end]
        .iter_mut()
        .filter(|byte| !(1..128).contains(&**byte))
        .for_each(|byte| *byte = b'?');
    Some(key)
}

/// A readable form of a content header; `None` if it needs none, or is past sanitizing.
pub(super) fn content_header(header: &[u8], routing_key: Option<&[u8]>) -> Option<Vec<u8>> {
    let mut is_readable = routing_key.is_none();
    each_property(header, |_, kind, value| {
        is_readable &= match kind {
            Kind::Text(_) => is_text(&value[1..]),
            Kind::Table => is_readable_table(&value[4..], 0),
            Kind::Fixed(_) => true,
        }
    })?;
    if is_readable {
        return None;
    }

    let (mut flags, mut before, mut entries, mut after, mut moved) =
        (HEADERS_FLAG, Vec::new(), Vec::new(), Vec::new(), Vec::new());
    if let Some(key) = routing_key {
        put_entry(&mut moved, "routing_key", b'x', key);
    }
    each_property(header, |flag, kind, value| match kind {
        Kind::Text(name) if !is_text(&value[1..]) => put_entry(&mut moved, name, b'x', &value[1..]),
        Kind::Table => {
            let unreadable = sift(&value[4..], &mut entries);
            if !unreadable.is_empty() {
                put_entry(&mut moved, "headers", b'x', &unreadable);
            }
        }
        _ => {
            flags |= flag;
            if flag > HEADERS_FLAG {
                &mut before
            } else {
                &mut after
            }
            .extend_from_slice(value);
        }
    })?;
    put_entry(&mut entries, UNREADABLE, b'F', &moved);
    let length = (entries.len() as u32).to_be_bytes();
    Some(
        [
            &header[..HEADER_HEAD],
            &flags.to_be_bytes(),
            &before,
            &length,
            &entries,
            &after,
        ]
        .concat(),
    )
}

/// Visits each property that is present, with its length prefix.
fn each_property(header: &[u8], mut visit: impl FnMut(u16, Kind, &[u8])) -> Option<()> {
    let mut rest = Reader(header.get(HEADER_HEAD..)?);
    let flags = u16::from_be_bytes(rest.take(2)?.try_into().ok()?);
    for (index, kind) in PROPERTIES.into_iter().enumerate() {
        let flag = 0x8000 >> index;
        if flags & flag != 0 {
            let start = rest.0;
            match kind {
                Kind::Text(_) => rest.short()?,
                Kind::Table => rest.long()?,
                Kind::Fixed(bytes) => rest.take(bytes)?,
            };
            visit(flag, kind, &start[..start.len() - rest.0.len()]);
        }
    }
    Some(())
}

/// Adds a table's readable entries to `readable`, and returns the others.
fn sift(table: &[u8], readable: &mut Vec<u8>) -> Vec<u8> {
    let (mut rest, mut unreadable) = (Reader(table), Vec::new());
    while !rest.0.is_empty() {
        let start = rest.0;
        let Some(is_readable) = rest.entry(0) else {
            return [&unreadable, start].concat();
        };
        if is_readable {
            &mut *readable
        } else {
            &mut unreadable
        }
        .extend_from_slice(&start[..start.len() - rest.0.len()]);
    }
    unreadable
}

fn is_readable_table(table: &[u8], depth: usize) -> bool {
    Reader(table).all(|rest| rest.entry(depth))
}

fn put_entry(table: &mut Vec<u8>, name: &str, kind: u8, value: &[u8]) {
    table.push(name.len() as u8);
    table.extend_from_slice(name.as_bytes());
    table.push(kind);
    table.extend_from_slice(&(value.len() as u32).to_be_bytes());
    table.extend_from_slice(value);
}

/// lapin reads a NUL but will not write one, so no copy of such a message could be made.
fn is_text(bytes: &[u8]) -> bool {
    std::str::from_utf8(bytes).is_ok() && !bytes.contains(&0)
}

/// Each method gives `None` where the bytes end early or make no sense.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, bytes: usize) -> Option<&'a [u8]> {
        self.0.split_off(..bytes)
    }

    fn short(&mut self) -> Option<&'a [u8]> {
        let length = self.take(1)?[0];
        self.take(length.into())
    }

    fn long(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_be_bytes(self.take(4)?.try_into().ok()?);
        self.take(length as usize)
    }

    fn all(mut self, mut is_readable: impl FnMut(&mut Self) -> Option<bool>) -> bool {
        std::iter::from_fn(|| (!self.0.is_empty()).then(|| is_readable(&mut self)))
            .all(|item| item == Some(true))
    }

    /// Passes over one entry of a table at this depth, and says whether lapin can read it.
    fn entry(&mut self, depth: usize) -> Option<bool> {
        let name = self.short()?;
        Some(self.value(depth + 1)? && is_text(name))
    }

    fn value(&mut self, depth: usize) -> Option<bool> {
        let bytes = match self.take(1)?[0] {
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'U' | b'u' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            b'S' | b'x' => return self.long().map(|_| true),
            b'F' => {
                return self
                    .long()
                    .map(|table| depth < MAX_FIELD_NESTING && is_readable_table(table, depth));
            }
            b'A' => {
                return self.long().map(|list| {
                    depth < MAX_FIELD_NESTING && Reader(list).all(|rest| rest.value(depth + 1))
                });
            }
            _ => return None,
        };
        self.take(bytes).map(|_| true)
    }
}

#[cfg(test)]
mod tests {
    use lapin::{BasicProperties, protocol::basic::parse_properties, types::AMQPValue};

    use super::*;

    /// A content type, these header entries, and this correlation id.
    fn header(entries: &[u8], correlation_id: &[u8]) -> Vec<u8> {
        let flags: u16 = 0x8000 | HEADERS_FLAG | 1 << 10;
        let length = (entries.len() as u32).to_be_bytes();
        [
            &[0; HEADER_HEAD][..],
            &flags.to_be_bytes(),
            b"\x04text",
            &length,
            entries,
            &[correlation_id.len() as u8],
            correlation_id,
        ]
        .concat()
    }

    fn nested(levels: usize) -> Vec<u8> {
        (0..levels).fold(Vec::new(), |inner, _| {
            let mut outer = Vec::new();
            put_entry(&mut outer, "deeper", b'F', &inner);
            outer
        })
    }

    fn parse(header: &[u8]) -> Option<BasicProperties> {
        Some(parse_properties(&header[HEADER_HEAD..]).ok()?.1)
    }

    #[test]
    fn the_parts_at_fault_move_and_the_rest_stays() {
        let (good, bad) = (b"\x02okt\x01", b"\x01\xfft\x01");
        let sanitized = parse(
            &content_header(&header(&[&bad[..], good].concat(), b"\xfe"), Some(b"\xfd")).unwrap(),
        )
        .unwrap();
        let table = sanitized.headers().as_ref().unwrap().inner();
        let moved = table[UNREADABLE].as_field_table().unwrap().inner();
        assert_eq!(
            (
                sanitized.content_type().as_ref().unwrap().as_str(),
                sanitized.correlation_id()
            ),
            ("text", &None)
        );
        assert_eq!(table["ok"], AMQPValue::Boolean(true));
        for (name, bytes) in [
            ("headers", &bad[..]),
            ("correlation_id", b"\xfe"),
            ("routing_key", b"\xfd"),
        ] {
            assert_eq!(moved[name], AMQPValue::ByteArray(bytes.into()));
        }
    }

    #[test]
    fn nesting_is_sanitized_exactly_where_lapin_gives_up() {
        for levels in [1, 62, 63, 64, 65, 3000] {
            let original = header(&nested(levels), b"id");
            let sanitized = content_header(&original, None);
            assert_eq!(sanitized.is_some(), parse(&original).is_none(), "{levels}");
            assert!(parse(&sanitized.unwrap_or(original)).is_some(), "{levels}");
        }
    }

    #[test]
    fn any_entries_come_out_readable() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sound = nested(3);
        put_entry(&mut sound, "list", b'A', b"t\x01VS\0\0\0\x01a");
        for _ in 0..5000 {
            let mut entries = sound.clone();
            for _ in 0..random.usize(..4) {
                let at = random.usize(..entries.len());
                entries[at] = random.u8(..);
            }
            let original = header(&entries, b"id");
            assert!(
                parse(&content_header(&original, None).unwrap_or(original)).is_some(),
                "{entries:?}"
            );
        }
    }
}
