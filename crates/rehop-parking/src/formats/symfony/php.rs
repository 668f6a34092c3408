//! The output of PHP's `serialize`, read far enough to look into it and to take entries out.

use std::ops::Range;

use serde_json::{Map, Value};

const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 200_000;

pub(super) struct Document {
    bytes: Vec<u8>,
    root: Node,
    references: Vec<Reference>,
    /// Whether it has an object in a format of its own, which hides its values and references.
    has_opaque_object: bool,
}

#[derive(Default)]
pub(super) struct Node {
    /// From its type letter on.
    bytes: Range<usize>,
    /// A scalar's text, or the digits of the number of entries.
    text: Range<usize>,
    /// PHP numbers values from 1 as it reads them. These are the node's and those inside it.
    numbers: Range<usize>,
    /// The keys and values of an array or an object.
    pub(super) entries: Vec<(Node, Node)>,
}

/// The digits by which a value names an earlier one, and their number.
struct Reference(Range<usize>, usize);

struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    next_number: usize,
    references: Vec<Reference>,
    has_opaque_object: bool,
}

impl Document {
    pub(super) fn parse(bytes: Vec<u8>) -> Option<Self> {
        let mut parser = Parser {
            bytes: &bytes,
            at: 0,
            next_number: 1,
            references: Vec::new(),
            has_opaque_object: false,
        };
        let root = parser.value(0).filter(|_| parser.at == bytes.len())?;
        Some(Self {
            references: parser.references,
            has_opaque_object: parser.has_opaque_object,
            root,
            bytes,
        })
    }

    pub(super) fn root(&self) -> &Node {
        &self.root
    }

    pub(super) fn field<'a>(&self, node: &'a Node, name: &str) -> Option<&'a Node> {
        let found = (node.entries.iter()).find(|(key, _)| self.name(key) == name.as_bytes());
        found.map(|(_, value)| value)
    }

    /// Text, integers, arrays and objects. All else is null.
    pub(super) fn to_json(&self, node: &Node) -> Value {
        let text = String::from_utf8_lossy(&self.bytes[node.text.clone()]);
        let entry = |(key, value): &(Node, Node)| {
            (
                String::from_utf8_lossy(self.name(key)).into_owned(),
                self.to_json(value),
            )
        };
        match self.bytes[node.bytes.start] {
            b's' => text.into(),
            b'i' => text.parse::<i64>().ok().into(),
            b'a' | b'O' => node.entries.iter().map(entry).collect::<Map<_, _>>().into(),
            _ => Value::Null,
        }
    }

    /// The document without these keys of this array. `None` if what stays may refer to what goes.
    pub(super) fn without(&self, array: &Node, keys: &[&str]) -> Option<Vec<u8>> {
        let goes = |key: &Node| keys.iter().any(|it| it.as_bytes() == self.name(key));
        let removed: Vec<_> = array.entries.iter().filter(|(key, _)| goes(key)).collect();
        let spans = removed
            .iter()
            .map(|(key, value)| key.bytes.start..value.bytes.end);
        if self.bytes[array.bytes.start] != b'a'
            || removed.len() > keys.len()
            || self.has_opaque_object && !removed.is_empty()
        {
            return None;
        }
        let left = array.entries.len() - removed.len();
        let mut edits = vec![(array.text.clone(), left.to_string())];
        edits.extend(spans.clone().map(|span| (span, String::new())));
        for Reference(digits, number) in &self.references {
            if spans.clone().any(|span| span.contains(&digits.start)) {
                continue;
            }
            let numbers = removed.iter().map(|(_, value)| &value.numbers);
            if numbers.clone().any(|gone| gone.contains(number)) {
                return None;
            }
            let earlier: usize = numbers
                .filter(|gone| gone.end <= *number)
                .map(Range::len)
                .sum();
            edits.push((digits.clone(), (number - earlier).to_string()));
        }
        edits.sort_by_key(|(span, _)| span.start);
        let (mut edited, mut from) = (Vec::new(), 0);
        for (span, text) in edits {
            edited.extend_from_slice(self.bytes.get(from..span.start)?);
            edited.extend_from_slice(text.as_bytes());
            from = span.end;
        }
        edited.extend_from_slice(&self.bytes[from..]);
        Some(edited)
    }

    /// A private property's name has its class before it, between NUL bytes.
    fn name(&self, key: &Node) -> &[u8] {
        let mut parts = self.bytes[key.text.clone()].rsplit(|byte| *byte == 0);
        parts.next().unwrap_or_default()
    }
}

impl Parser<'_> {
    fn value(&mut self, depth: usize) -> Option<Node> {
        let (start, first_number) = (self.at, self.next_number);
        let kind = *self.bytes.get(start)?;
        if depth > MAX_DEPTH || first_number + self.references.len() > MAX_VALUES {
            return None;
        }
        // A reference by `R` is the earlier value itself.
        self.next_number += usize::from(kind != b'R');
        let mut node = Node::default();
        self.at += 1;
        self.expect(if kind == b'N' { b";" } else { b":" })?;
        match kind {
            b'N' => {}
            b'b' | b'i' | b'd' => node.text = self.up_to(b';')?,
            b'r' | b'R' => {
                let (digits, number) = self.number(b';')?;
                self.references.push(Reference(digits, number));
            }
            b's' | b'E' => node.text = self.sized(b"\"", b"\";")?,
            b'C' => {
                self.sized(b"\"", b"\":")?;
                self.sized(b"{", b"}")?;
                self.has_opaque_object = true;
            }
            b'a' => self.entries(&mut node, depth)?,
            b'O' => {
                self.sized(b"\"", b"\":")?;
                self.entries(&mut node, depth)?;
            }
            _ => return None,
        }
        (node.bytes, node.numbers) = (start..self.at, first_number..self.next_number);
        Some(node)
    }

    fn entries(&mut self, node: &mut Node, depth: usize) -> Option<()> {
        let count;
        (node.text, count) = self.number(b':')?;
        self.expect(b"{")?;
        for _ in 0..count {
            // A key gets no number.
            let number = self.next_number;
            (self.bytes.get(self.at)).filter(|kind| matches!(kind, b's' | b'i'))?;
            let key = self.value(depth)?;
            self.next_number = number;
            node.entries.push((key, self.value(depth + 1)?));
        }
        self.expect(b"}")
    }

    /// A length, and that many bytes between the two marks.
    fn sized(&mut self, open: &[u8], close: &[u8]) -> Option<Range<usize>> {
        let (_, length) = self.number(b':')?;
        self.expect(open)?;
        let content = self.at..self.at.checked_add(length)?;
        self.at = content.end;
        self.expect(close).map(|()| content)
    }

    fn number(&mut self, end: u8) -> Option<(Range<usize>, usize)> {
        let digits = self.up_to(end)?;
        let number = str::from_utf8(&self.bytes[digits.clone()])
            .ok()?
            .parse()
            .ok()?;
        Some((digits, number))
    }

    fn up_to(&mut self, end: u8) -> Option<Range<usize>> {
        let start = self.at;
        self.at += self.bytes[start..].iter().position(|byte| *byte == end)? + 1;
        Some(start..self.at - 1)
    }

    fn expect(&mut self, text: &[u8]) -> Option<()> {
        let is_next = self.bytes.get(self.at..)?.starts_with(text);
        is_next.then(|| self.at += text.len())
    }
}
