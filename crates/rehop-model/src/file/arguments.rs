//! The arguments that RabbitMQ knows. It accepts a misspelt one and ignores it, so rehop looks.

use super::report::{alternatives, folded};
use crate::objects::{
    QueueKind::{self, Classic, Quorum, Stream},
    Value,
};

/// The rule that an object's `allow` list names to keep an argument that looks wrong.
pub const SUSPECT_ARGUMENT: &str = "suspect-argument";

/// Why an argument will not do what its author meant.
#[derive(Debug, PartialEq, Eq)]
pub struct ArgumentFault {
    pub message: String,
    pub help: String,
}

#[derive(Clone, Copy)]
enum Expected {
    Whole { min: i64, max: i64 },
    Millis { min: i64 },
    Flag,
    Name,
    Age,
    OneOf(&'static [&'static str]),
}

const fn at_least(min: i64) -> Expected {
    Expected::Whole { min, max: i64::MAX }
}

const ALL: &[QueueKind] = &[Quorum, Classic, Stream];
const NOT_STREAMS: &[QueueKind] = &[Quorum, Classic];

const QUEUE: &[(&str, Expected, &[QueueKind])] = &[
    (
        "x-queue-type",
        Expected::OneOf(&["quorum", "classic", "stream"]),
        ALL,
    ),
    ("x-message-ttl", Expected::Millis { min: 0 }, NOT_STREAMS),
    ("x-expires", Expected::Millis { min: 1 }, NOT_STREAMS),
    ("x-max-length", at_least(0), NOT_STREAMS),
    ("x-max-length-bytes", at_least(0), ALL),
    (
        "x-overflow",
        Expected::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"]),
        NOT_STREAMS,
    ),
    ("x-dead-letter-exchange", Expected::Name, NOT_STREAMS),
    ("x-dead-letter-routing-key", Expected::Name, NOT_STREAMS),
    (
        "x-dead-letter-strategy",
        Expected::OneOf(&["at-most-once", "at-least-once"]),
        &[Quorum],
    ),
    ("x-delivery-limit", at_least(-1), &[Quorum]),
    ("x-single-active-consumer", Expected::Flag, NOT_STREAMS),
    ("x-consumer-timeout", at_least(0), ALL),
    (
        "x-max-priority",
        Expected::Whole { min: 0, max: 255 },
        &[Classic],
    ),
    (
        "x-queue-mode",
        Expected::OneOf(&["default", "lazy"]),
        &[Classic],
    ),
    (
        "x-queue-version",
        Expected::Whole { min: 1, max: 2 },
        &[Classic],
    ),
    ("x-queue-master-locator", Expected::Name, ALL),
    ("x-queue-leader-locator", Expected::Name, ALL),
    ("x-max-in-memory-length", at_least(0), NOT_STREAMS),
    ("x-max-in-memory-bytes", at_least(0), NOT_STREAMS),
    ("x-quorum-initial-group-size", at_least(1), &[Quorum]),
    ("x-quorum-target-group-size", at_least(1), &[Quorum]),
    ("x-max-age", Expected::Age, &[Stream]),
    ("x-initial-cluster-size", at_least(1), &[Stream]),
    ("x-stream-max-segment-size-bytes", at_least(0), &[Stream]),
    (
        "x-stream-filter-size-bytes",
        Expected::Whole { min: 16, max: 255 },
        &[Stream],
    ),
];

/// Those that came with RabbitMQ 4.3. A file loads whatever it says of them; `check` judges that.
const NEWER_QUEUE: &[(&str, Expected)] = &[
    ("x-consumer-disconnected-timeout", at_least(0)),
    (
        "x-delayed-retry-type",
        Expected::OneOf(&["all", "failed", "returned", "disabled"]),
    ),
    ("x-delayed-retry-min", at_least(1)),
    ("x-delayed-retry-max", at_least(1)),
];

const EXCHANGE: &[(&str, Expected)] = &[
    ("alternate-exchange", Expected::Name),
    ("x-delayed-type", Expected::Name),
];

const MATCH: Expected = Expected::OneOf(&["all", "any", "all-with-x", "any-with-x"]);

/// What is wrong with this argument on a queue of this type.
pub fn queue_fault(kind: QueueKind, name: &str, value: &Value) -> Option<ArgumentFault> {
    let Some((_, expected, _)) = QUEUE.iter().find(|(known, ..)| *known == name) else {
        return misspelling(name, QUEUE.iter().map(|(known, ..)| *known));
    };
    if !queue_supports(kind, name, value) {
        let setting = value
            .as_text()
            .filter(|_| name == "x-overflow")
            .map_or(name.to_owned(), |value| format!("{name}: {value}"));
        return Some(ArgumentFault {
            message: format!("a {} queue has no `{setting}`", kind.name()),
            help: "remove it, or change the queue's type".to_owned(),
        });
    }
    expected.fault(name, value)
}

/// What is wrong with this argument, if it is or resembles one that came with RabbitMQ 4.3.
pub fn newer_queue_fault(name: &str, value: &Value) -> Option<ArgumentFault> {
    // Every queue has several of these, and the search for a misspelling is slow.
    if QUEUE.iter().any(|(known, ..)| *known == name) {
        return None;
    }
    fault_among(NEWER_QUEUE, name, value)
}

/// What is wrong with this argument on an exchange.
pub fn exchange_fault(name: &str, value: &Value) -> Option<ArgumentFault> {
    fault_among(EXCHANGE, name, value)
}

fn fault_among(table: &[(&str, Expected)], name: &str, value: &Value) -> Option<ArgumentFault> {
    match table.iter().find(|(known, _)| *known == name) {
        Some((_, expected)) => expected.fault(name, value),
        None => misspelling(name, table.iter().map(|(known, _)| *known)),
    }
}

/// What is wrong with this argument on a binding. Any other name may be a header to match.
pub fn binding_fault(name: &str, value: &Value) -> Option<ArgumentFault> {
    match name {
        "x-match" => MATCH.fault(name, value),
        _ if folded(name) == "xmatch" || name == "x-macth" => misspelling(name, ["x-match"]),
        _ => None,
    }
}

/// Whether a queue of this type can have this argument. An unknown one may be a plugin's.
pub(super) fn queue_supports(kind: QueueKind, name: &str, value: &Value) -> bool {
    let classic_only = name == "x-overflow" && value.as_text() == Some("reject-publish-dlx");
    QUEUE
        .iter()
        .all(|(known, _, kinds)| *known != name || kinds.contains(&kind))
        && (!classic_only || kind == Classic)
}

/// Only a near miss counts, because plugins and applications have arguments of their own.
fn misspelling<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<ArgumentFault> {
    let bare = |name: &str| folded(name).trim_start_matches('x').to_owned();
    let written = match bare(name) {
        short if short == "ttl" => "messagettl".to_owned(),
        short if short == "deadletterkey" => "deadletterroutingkey".to_owned(),
        other => other,
    };
    let tolerated = if written.len() < 8 { 1 } else { 2 };
    let distances = known
        .into_iter()
        .map(|known| (strsim::osa_distance(&written, &bare(known)), known));
    let (_, meant) = distances
        .filter(|(distance, _)| *distance <= tolerated)
        .min()?;
    Some(ArgumentFault {
        message: format!("the broker would ignore the argument `{name}`"),
        help: format!("did you mean `{meant}`?"),
    })
}

impl Expected {
    fn fault(self, name: &str, value: &Value) -> Option<ArgumentFault> {
        let longest_ttl = rehop_core::duration::MAX_TTL.as_millis() as i64;
        let within = |min, max| {
            value
                .as_integer()
                .is_some_and(|number| (min..=max).contains(&number))
        };
        let text = value.as_text();
        let expected = match self {
            Self::Whole { min, max } if within(min, max) => return None,
            Self::Whole { min, max: i64::MAX } => format!("a whole number from {min} up"),
            Self::Whole { min, max } => format!("a whole number from {min} to {max}"),
            Self::Millis { min } if within(min, longest_ttl) => return None,
            Self::Millis { min } => format!("whole milliseconds from {min} to {longest_ttl}"),
            Self::Flag if matches!(value, Value::Bool(_)) => return None,
            Self::Flag => "`true` or `false`".to_owned(),
            Self::Name if text.is_some_and(|text| text.len() <= rehop_core::MAX_NAME_BYTES) => {
                return None;
            }
            Self::Name => format!("text of at most {} bytes", rehop_core::MAX_NAME_BYTES),
            Self::Age
                if text
                    .and_then(|text| text.strip_suffix(['Y', 'M', 'D', 'h', 'm', 's']))
                    .is_some_and(|digits| digits.parse::<u64>().is_ok()) =>
            {
                return None;
            }
            Self::Age => "a whole number with the unit Y, M, D, h, m or s".to_owned(),
            Self::OneOf(words) if text.is_some_and(|text| words.contains(&text)) => return None,
            Self::OneOf(words) => alternatives(words),
        };
        let quoted =
            text.is_some_and(|text| text.parse::<i64>().is_ok() || text.parse::<bool>().is_ok());
        let help = match self {
            Self::Whole { .. } | Self::Millis { .. } | Self::Flag if quoted => {
                "remove the quotes".to_owned()
            }
            _ => format!("write {expected}"),
        };
        let found = value.to_string();
        Some(ArgumentFault {
            message: format!(
                "`{name}` takes {expected}, not {}",
                rehop_core::text::truncate(&found, 60)
            ),
            help,
        })
    }
}
