//! Filters, the folding of error texts, and the parked messages that both look at.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use rehop_core::{
    group::{Template, fold, pattern},
    trace,
};
use rehop_fuzz::messages;
use rehop_parking::{Filter, GroupId, ParkedMessage};

const MAX_PATTERN_BYTES: usize = 300;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match bytes {
        [b'{', ..] => assert_json_round_trip(bytes),
        [b'"', text @ ..] => assert_folds(&String::from_utf8_lossy(text)),
        _ => drop(assert_found_by_what_it_shows(&mut Unstructured::new(bytes))),
    }
});

/// The dashboard sends filters as JSON, and the audit log keeps them so.
fn assert_json_round_trip(bytes: &[u8]) {
    if let Ok(filter) = serde_json::from_slice::<Filter>(bytes) {
        let written = serde_json::to_string(&filter).expect("a filter can be written");
        assert_eq!(serde_json::from_str(&written).ok(), Some(filter));
    }
}

fn assert_folds(text: &str) {
    let folded = pattern(text);
    assert!(folded.len() <= MAX_PATTERN_BYTES);
    assert!(!folded.contains(|c: char| c.is_ascii_digit() || (c.is_whitespace() && c != ' ')));
    let other_numbers = text.replace(|c: char| c.is_ascii_digit(), "42");
    assert_eq!(pattern(&other_numbers), folded);
    let with_codes = fold(text);
    assert!(!with_codes.is_plain || with_codes.pattern == folded);
    assert!(Template::all_of(&with_codes.pattern, 0).all(|it| it.overlaps(&it)));
    assert!(trace::excerpt(text, 64).len() <= 64);
    if let Ok(id) = text.parse::<GroupId>() {
        assert_eq!(id.to_string(), text.to_ascii_lowercase());
    }
}

fn assert_found_by_what_it_shows(bytes: &mut Unstructured) -> Result<()> {
    let (skip, take): (u8, u8) = bytes.arbitrary()?;
    let message = messages::parked(bytes)?;
    let part = |text: &str| {
        let part: String = text.chars().skip(skip.into()).take(take.into()).collect();
        Some(part).filter(|part| !part.is_empty())
    };
    let details = message.details();
    serde_json::to_string(&details).expect("a message can be shown");

    let (summary, mut filter) = (details.summary, Filter::default());
    filter.ids = [summary.id].into();
    filter.error = part(&summary.error);
    filter.search = part(&summary.routing_key);
    filter.body = part(&String::from_utf8_lossy(message.body()));
    filter.class = Some(summary.class);
    filter.reason = Some(summary.reason);
    filter.key = Some(summary.routing_key);
    filter.group = summary.group.to_string().parse().ok();
    (filter.since, filter.until) = (summary.parked_at, summary.parked_at);
    for (name, value) in details.headers {
        let typed = value.as_str().map_or_else(|| value.to_string(), Into::into);
        filter.headers.insert(name, typed);
    }
    assert_takes_only_it(filter, &message);
    Ok(())
}

fn assert_takes_only_it(mut filter: Filter, message: &ParkedMessage) {
    assert!(filter.matches(message), "{filter:?}");
    filter.ids = [format!("{}x", message.id())].into();
    assert!(!filter.matches(message));
}
