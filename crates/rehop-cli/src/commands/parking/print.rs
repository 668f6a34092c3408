//! Parked messages as text for people. Everything that comes from a message is escaped.

use std::{
    borrow::Borrow,
    io::{self, Write},
    iter::once,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use rehop_core::{
    text::{escape, truncate},
    trace::Exception,
};
use rehop_parking::{Body, Details, Group, ParkingLot, Preview, Summary};
use serde::Serialize;

use crate::table;

const TEXT_BYTES: usize = 120;
const TITLE_BYTES: usize = 200;
const BINARY_BYTES_SHOWN: usize = 512;
const GROUPS_IN_PREVIEW: usize = 10;

pub(super) fn list(
    to: &mut dyn Write,
    messages: impl Iterator<Item: Borrow<Summary>>,
) -> io::Result<()> {
    let row = |message: &Summary| {
        [
            message.id.clone(),
            age(message.parked_at),
            message.attempts.map_or("?".to_owned(), |it| it.to_string()),
            message.reason.clone(),
            message.routing_key.clone(),
            error(&message.class, &message.error),
        ]
    };
    let head = ["ID", "AGE", "TRIES", "REASON", "KEY", "ERROR"].map(String::from);
    table::write(
        to,
        &[],
        once(head).chain(messages.map(|it| row(it.borrow()))),
    )
}

pub(super) fn groups(to: &mut dyn Write, groups: &[Group]) -> io::Result<()> {
    let row = |group: &Group| {
        [
            group.id.to_string(),
            group.count.to_string(),
            age(group.oldest),
            age(group.newest),
            group.example_id.clone(),
            truncate(&group.title, TITLE_BYTES).into_owned(),
        ]
    };
    let head = ["GROUP", "COUNT", "OLDEST", "NEWEST", "EXAMPLE", "ERROR"].map(String::from);
    table::write(to, &[], once(head).chain(groups.iter().map(row)))
}

pub(super) fn preview(to: &mut dyn Write, preview: &Preview) -> io::Result<()> {
    writeln!(
        to,
        "\n{} of {} parked message(s) match.",
        preview.matched, preview.depth
    )?;
    matches(to, preview)
}

/// The preview of one rung.
pub(super) fn waiting(to: &mut dyn Write, rung: &ParkingLot, preview: &Preview) -> io::Result<()> {
    writeln!(to, "{}", count(rung, preview.matched, preview.depth))?;
    matches(to, preview)
}

pub(super) fn count(lot: &ParkingLot, matched: u64, depth: u64) -> String {
    match lot.lot().as_rung() {
        Some(_) => format!(
            "{matched} of {depth} message(s) waiting in {}",
            escape(lot.lot().queue())
        ),
        None => format!("{matched} of {depth} parked message(s)"),
    }
}

/// As JSON, with the field `rung` if the lot is one.
pub(super) fn with_rung<'a, T: Serialize>(
    lot: &'a ParkingLot,
    value: T,
) -> impl Serialize + use<'a, T> {
    #[derive(Serialize)]
    struct WithRung<'a, T> {
        #[serde(skip_serializing_if = "Option::is_none")]
        rung: Option<&'a str>,
        #[serde(flatten)]
        value: T,
    }
    let rung = lot.lot().as_rung().map(|_| lot.lot().queue());
    WithRung { rung, value }
}

fn matches(to: &mut dyn Write, preview: &Preview) -> io::Result<()> {
    if preview.matched == 0 {
        return Ok(());
    }
    let and_more = |to: &mut dyn Write, all: u64, shown: usize| match all - shown as u64 {
        0 => writeln!(to),
        more => writeln!(to, "and {more} more\n"),
    };
    writeln!(to)?;
    let shown = preview.groups.len().min(GROUPS_IN_PREVIEW);
    groups(to, &preview.groups[..shown])?;
    and_more(to, preview.groups.len() as u64, shown)?;
    list(to, preview.first.iter())?;
    and_more(to, preview.matched, preview.first.len())
}

/// `rung` is where it waits, if it is not parked.
pub(super) fn details(to: &mut dyn Write, message: &Details, rung: Option<&str>) -> io::Result<()> {
    let main = &message.summary;
    let when = |time: Option<Timestamp>| time.map(|at| format!("{at:.0} ({} ago)", age(time)));
    let by = serde_json::to_value(main.parked_by)?;
    let by = by.as_str().unwrap_or_default();
    for (label, value) in [
        ("id", Some(main.id.clone())),
        ("queue", main.queue.clone()),
        ("waits in", rung.map(str::to_owned)),
        ("parked", when(main.parked_at).filter(|_| rung.is_none())),
        ("first failed", when(message.first_failed_at)),
        (
            "reason",
            Some(format!("{} (parked by the {by})", main.reason)).filter(|_| rung.is_none()),
        ),
        ("attempts", main.attempts.map(|it| it.to_string())),
        ("replays", Some(main.replays.to_string())),
        (
            "edited",
            main.edited
                .then(|| "yes; `rehop audit` says by whom".to_owned()),
        ),
        ("framework", message.framework.clone()),
        ("consumer", message.consumer.clone()),
        (
            "route",
            Some(format!(
                "exchange {:?}, key {:?}",
                main.exchange, main.routing_key
            )),
        ),
        ("group", Some(main.group.to_string())),
        ("class", Some(main.class.clone())),
        ("no replay", message.stays_because.clone()),
    ] {
        if let Some(value) = value {
            writeln!(to, "{label:13} {}", escape(&value))?;
        }
    }
    section(to, "error", main.error.lines())?;
    let stack = message.stack.as_deref();
    section(to, "stack", stack.unwrap_or_default().lines())?;
    let history = message.history.iter().map(|entry| {
        let first = entry
            .first_at
            .map(|at| format!(", first at {at}"))
            .unwrap_or_default();
        format!(
            "{} from {} ({}x{first})",
            entry.reason, entry.queue, entry.count
        )
    });
    section(to, "history", history)?;
    for (title, values) in [
        ("properties", &message.properties),
        ("headers", &message.headers),
    ] {
        section(
            to,
            title,
            values
                .iter()
                .filter(|(_, value)| stack.is_none() || value.as_str() != stack)
                .map(|(name, value)| format!("{name}: {value}")),
        )?;
    }
    let mut title = format!("body ({} bytes)", main.body_bytes);
    if let Some(decoded) = &message.decoded {
        title += &format!(", decoded from {}", decoded.from);
        title.extend(decoded.problem.iter().map(|it| format!("; {}", escape(it))));
    }
    let body = match &message.decoded {
        Some(decoded) if decoded.body != Body::Text(String::new()) => &decoded.body,
        _ => &message.body,
    };
    match body {
        Body::Text(text) => section(
            to,
            &title,
            indent_json(text).as_ref().unwrap_or(text).lines(),
        ),
        Body::Base64(text) => section(
            to,
            &title,
            hex_dump(&STANDARD.decode(text).unwrap_or_default()),
        ),
    }
}

/// Every line is indented, so that no content can pass for one of rehop's own lines.
fn section(
    to: &mut dyn Write,
    title: &str,
    lines: impl Iterator<Item: AsRef<str>>,
) -> io::Result<()> {
    for (index, line) in lines.enumerate() {
        if index == 0 {
            writeln!(to, "{title}")?;
        }
        writeln!(to, "  {}", escape(line.as_ref()))?;
    }
    Ok(())
}

/// Changes only the space between tokens: parsing would round numbers and sort keys.
pub(super) fn indent_json(text: &str) -> Option<String> {
    serde_json::from_str::<serde_json::Value>(text).ok()?;
    let mut pretty = String::with_capacity(text.len() * 2);
    let (mut depth, mut is_in_string, mut is_escaped) = (0, false, false);
    for c in text.chars() {
        if is_in_string {
            is_in_string = is_escaped || c != '"';
            is_escaped = !is_escaped && c == '\\';
            pretty.push(c);
        } else if !c.is_whitespace() {
            let (follows_opening, closes) = (pretty.ends_with(['{', '[']), matches!(c, '}' | ']'));
            depth -= usize::from(closes);
            if follows_opening != closes || pretty.ends_with(',') {
                pretty.push('\n');
                pretty.extend(std::iter::repeat_n("  ", depth));
            }
            pretty.push(c);
            pretty.extend((c == ':').then_some(' '));
            depth += usize::from(matches!(c, '{' | '['));
            is_in_string = c == '"';
        }
    }
    Some(pretty)
}

fn hex_dump(body: &[u8]) -> impl Iterator<Item = String> {
    let shown = &body[..body.len().min(BINARY_BYTES_SHOWN)];
    let line = |(index, bytes): (usize, &[u8])| {
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
        let plain = |byte: &u8| {
            if byte.is_ascii_graphic() {
                char::from(*byte)
            } else {
                '.'
            }
        };
        format!(
            "{:04x}  {hex:48} {}",
            index * 16,
            bytes.iter().map(plain).collect::<String>()
        )
    };
    let rest = (shown.len() < body.len()).then(|| "… --json gives all of it".to_owned());
    shown.chunks(16).enumerate().map(line).chain(rest)
}

fn error(class: &str, text: &str) -> String {
    let (class, text) = match Exception::find(text) {
        Some(exception) => (exception.class, exception.message),
        None => (class, text),
    };
    format!(
        "{}: {}",
        truncate(class, TEXT_BYTES),
        truncate(text, TEXT_BYTES)
    )
}

fn age(time: Option<Timestamp>) -> String {
    let seconds = |time: Timestamp| (Timestamp::now().as_second() - time.as_second()).max(0);
    time.map_or("?".to_owned(), |time| {
        table::age(seconds(time).cast_unsigned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indenting_keeps_numbers_and_the_order_of_keys() {
        let pretty = indent_json(r#"{"z":1.10, "a":["\",{",{}],"n":12345678901234567890123}"#);
        let expected = r#"{
  "z": 1.10,
  "a": [
    "\",{",
    {}
  ],
  "n": 12345678901234567890123
}"#;
        assert_eq!(pretty.as_deref(), Some(expected));
        assert_eq!(indent_json("{oops"), None);
    }
}
