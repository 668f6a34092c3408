//! The body that Symfony's `PhpSerializer` writes: an `Envelope`, serialised and then escaped.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::php::{Document, Node};

const START: &[u8] = br#"O:36:\"Symfony\\Component\\Messenger\\Envelope\""#;
/// The same in Base64, which is used where the message is not UTF-8.
const START_IN_BASE64: &[u8] = b"TzozNjpcIlN5bWZvbnlcXENvbXBvbmVudFxcTWVzc2VuZ2VyXFxFbnZlbG9wZVwi";

pub(super) struct Envelope {
    /// `None` if it is damaged, or past the parser's limits.
    document: Option<Document>,
}

impl Envelope {
    /// `None` if the body is something else.
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let serialised = match body {
            _ if body.starts_with(START) => Some(unescape(body)),
            _ if body.starts_with(START_IN_BASE64) => {
                STANDARD.decode(body).ok().map(|it| unescape(&it))
            }
            _ => return None,
        };
        Some(Self {
            document: serialised.and_then(Document::parse),
        })
    }

    /// The stamps of each of these classes.
    pub(super) fn stamps<const N: usize>(&self, classes: [&str; N]) -> [Vec<Value>; N] {
        classes.map(|class| {
            let of_class = self.all_stamps().and_then(|(document, all)| {
                let stamps = document.field(all, class)?.entries.iter();
                Some(stamps.map(|(_, stamp)| document.to_json(stamp)).collect())
            });
            of_class.unwrap_or_default()
        })
    }

    /// The body without the stamps of these classes.
    pub(super) fn without(&self, classes: &[&str]) -> Option<Vec<u8>> {
        let (document, all) = self.all_stamps()?;
        let escaped = escape(&document.without(all, classes)?);
        Some(match str::from_utf8(&escaped) {
            Ok(_) => escaped,
            Err(_) => STANDARD.encode(escaped).into_bytes(),
        })
    }

    fn all_stamps(&self) -> Option<(&Document, &Node)> {
        let document = self.document.as_ref()?;
        Some((document, document.field(document.root(), "stamps")?))
    }
}

/// PHP's `addslashes`.
fn escape(plain: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(plain.len());
    for &byte in plain {
        match byte {
            0 => escaped.extend(b"\\0"),
            b'\\' | b'"' | b'\'' => escaped.extend([b'\\', byte]),
            _ => escaped.push(byte),
        }
    }
    escaped
}

fn unescape(escaped: &[u8]) -> Vec<u8> {
    let mut bytes = escaped.iter().copied();
    let plain = std::iter::from_fn(|| match bytes.next()? {
        b'\\' => bytes.next().map(|byte| if byte == b'0' { 0 } else { byte }),
        byte => Some(byte),
    });
    plain.collect()
}
