//! Finding what a mask covers in a text, and putting markers in its place.

use std::{borrow::Cow, collections::BTreeSet, fmt, ops::Range};

use rehop_core::json;
use rehop_model::Mask;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

pub(super) const MARKER: &str = "[masked]";
/// What every marker starts with. Those in a body are numbered, so that an edit can keep them.
pub(super) const MARKER_START: &str = "[masked";
/// A shorter value is hidden only in its own place, since it would match all over.
const MIN_SECRET_BYTES: usize = 4;
/// Past these, a text is hidden whole.
const MAX_SECRETS: usize = 256;
const MAX_DEPTH: usize = 64;

/// A mask, with the values that it has covered in one message. Those are hidden wherever they recur.
pub(crate) struct Secrets<'a> {
    pub(super) mask: &'a Mask,
    values: BTreeSet<String>,
}

/// A body with markers, and what each stands for.
pub(super) struct MaskedBody {
    pub(super) text: String,
    pub(super) hidden: Vec<(String, String)>,
    /// Where those values stand in the body that was masked.
    pub(super) places: Vec<Range<usize>>,
}

/// A stretch of text to hide.
struct Span {
    bytes: Range<usize>,
    /// A whole JSON value, whose marker needs quotes.
    is_value: bool,
}

/// The parts of a JSON text that cannot be found by searching it.
#[derive(Default)]
pub(super) struct Fields<'t> {
    masked: Vec<&'t RawValue>,
    escaped: Vec<&'t RawValue>,
}

impl Fields<'_> {
    /// Where the values at the mask's pointers stand in the body that they were found in.
    pub(super) fn places(&self, body: &str) -> Vec<Range<usize>> {
        self.masked
            .iter()
            .map(|value| place_in(body, value))
            .collect()
    }
}

fn place_in(body: &str, value: &RawValue) -> Range<usize> {
    let start = value.get().as_ptr().addr() - body.as_ptr().addr();
    start..start + value.get().len()
}

impl<'a> Secrets<'a> {
    pub(super) fn new(mask: &'a Mask) -> Self {
        Self {
            mask,
            values: BTreeSet::new(),
        }
    }

    pub(super) fn add(&mut self, value: &str) {
        if value.len() >= MIN_SECRET_BYTES && self.values.len() <= MAX_SECRETS {
            self.values.insert(value.to_owned());
        }
    }

    /// Takes the values at the mask's pointers. `None` if it has some, and the body is not JSON.
    pub(super) fn add_fields<'t>(&mut self, body: &'t str) -> Option<Fields<'t>> {
        let pointers: Vec<_> = self.mask.pointers().collect();
        let mut fields = Fields::default();
        match serde_json::from_str(body.trim_start_matches('\u{feff}')) {
            Ok(root) => self.walk(root, &pointers, false, 0, &mut fields),
            Err(_) if pointers.is_empty() => {}
            Err(_) => return None,
        }
        Some(fields)
    }

    pub(crate) fn hide<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match merged(self.spans(text)) {
            spans if spans.is_empty() => text.into(),
            spans => replace(text, &spans, |_| MARKER.to_owned()).into(),
        }
    }

    pub(super) fn hide_in_body(&self, body: &str, fields: &Fields<'_>) -> MaskedBody {
        let hides = |value: &&&RawValue| !self.spans(&json::text(value)).is_empty();
        let values = fields
            .masked
            .iter()
            .chain(fields.escaped.iter().filter(hides));
        let mut spans = self.spans(body);
        spans.extend(values.map(|value| Span {
            bytes: place_in(body, value),
            is_value: true,
        }));
        let (spans, mut hidden) = (merged(spans), Vec::new());
        let text = replace(body, &spans, |span| {
            let quote = if span.is_value { "\"" } else { "" };
            let marker = format!("{quote}{MARKER_START} {}]{quote}", hidden.len() + 1);
            hidden.push((marker.clone(), body[span.bytes.clone()].to_owned()));
            marker
        });
        let places = spans.into_iter().map(|span| span.bytes).collect();
        MaskedBody {
            text,
            hidden,
            places,
        }
    }

    fn spans(&self, text: &str) -> Vec<Span> {
        let span = |bytes| Span {
            bytes,
            is_value: false,
        };
        if self.values.len() > MAX_SECRETS && !text.is_empty() {
            return vec![span(0..text.len())];
        }
        let found = self
            .values
            .iter()
            .flat_map(|value| text.match_indices(value.as_str()));
        let found = found.map(|(at, value)| at..at + value.len());
        found.chain(self.mask.matches(text)).map(span).collect()
    }

    /// `pointers` are the rests of those that lead here.
    fn walk<'t>(
        &mut self,
        value: &'t RawValue,
        pointers: &[&str],
        is_within_masked: bool,
        depth: usize,
        fields: &mut Fields<'t>,
    ) {
        let written = value.get();
        let children = (depth < MAX_DEPTH).then(|| children(written)).flatten();
        let is_nested = written.starts_with(['{', '[']);
        let is_unread = is_nested && children.is_none();
        // A pointer that goes on into a string may mean JSON inside it.
        let leads_inside =
            !pointers.is_empty() && (written.starts_with("\"{") || written.starts_with("\"["));
        let is_masked = is_within_masked || is_unread || leads_inside || pointers.contains(&"");
        if is_masked && !is_within_masked && written != "null" {
            fields.masked.push(value);
        }
        if is_masked && !is_nested && !["null", "true", "false"].contains(&written) {
            self.add(&json::text(value));
        } else if !is_nested && written.contains('\\') {
            fields.escaped.push(value);
        }
        for (key, child) in children.unwrap_or_default() {
            let rests: Vec<_> = pointers
                .iter()
                .filter_map(|it| after_step(it, &key))
                .collect();
            if is_masked || !rests.is_empty() || child.get().contains('\\') {
                self.walk(child, &rests, is_masked, depth + 1, fields);
            }
        }
    }
}

/// The rest of a pointer whose first step takes this key. Services differ in the case of keys.
fn after_step<'p>(pointer: &'p str, key: &str) -> Option<&'p str> {
    let steps = pointer.strip_prefix('/')?;
    let (step, rest) = steps.split_at(steps.find('/').unwrap_or(steps.len()));
    let name = step.replace("~1", "/").replace("~0", "~");
    (step == "*" || name.eq_ignore_ascii_case(key)).then_some(rest)
}

/// The entries of an object or an array, with every repeat of a key.
fn children(written: &str) -> Option<Vec<(String, &RawValue)>> {
    if written.starts_with('[') {
        let items: Vec<_> = serde_json::from_str(written).ok()?;
        return Some(
            (0..)
                .map(|index: usize| index.to_string())
                .zip(items)
                .collect(),
        );
    }
    let entries = written
        .starts_with('{')
        .then(|| serde_json::from_str::<Entries<'_>>(written));
    Some(entries?.ok()?.0)
}

struct Entries<'t>(Vec<(String, &'t RawValue)>);

impl<'t> Deserialize<'t> for Entries<'t> {
    fn deserialize<D: Deserializer<'t>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'t> Visitor<'t> for Entries<'t> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'t>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

/// In order, and with none overlapping.
fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| (span.bytes.start, !span.is_value));
    spans.dedup_by(|next, last| {
        let overlaps = next.bytes.start < last.bytes.end;
        if overlaps {
            last.bytes.end = last.bytes.end.max(next.bytes.end);
        }
        overlaps
    });
    spans
}

fn replace(text: &str, spans: &[Span], mut marker: impl FnMut(&Span) -> String) -> String {
    let (mut replaced, mut from) = (String::with_capacity(text.len()), 0);
    for span in spans {
        replaced += &text[from..span.bytes.start];
        replaced += &marker(span);
        from = span.bytes.end;
    }
    replaced + &text[from..]
}
