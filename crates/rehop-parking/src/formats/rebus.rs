//! Rebus copies a message to one error queue for all endpoints, with every attempt in one header.

use super::{Format, Report, Source, edit::remove_headers};

const DETAILS: &str = "rbs2-error-details";
const QUEUE: &str = "rbs2-source-queue";
/// With a high `rbs2-delivery-count`, the message would go back to the error queue unhandled.
const MARKS: [&str; 4] = [DETAILS, QUEUE, "rbs2-delivery-count", "rbs2-defer-count"];

pub(super) static FORMAT: Format = Format {
    name: "Rebus",
    read,
    clear: |table, _, _| remove_headers(table, |name| MARKS.contains(&name)),
};

fn read(source: &Source<'_>) -> Option<Report> {
    let details = source.owned(DETAILS)?;
    let counted = details.split_once(" unhandled exceptions: ");
    let counted = counted.and_then(|(count, all)| Some((count.parse().ok()?, all)));
    let all = counted.map_or(&*details, |(_, all)| all);
    Some(Report {
        queue: source.owned(QUEUE),
        attempts: counted.map(|(count, _)| count),
        stack: Some(last_attempt(all).to_owned()),
        ..Report::default()
    })
}

/// Each attempt starts a line with its time, whose day and month are in the order of an unknown locale.
fn last_attempt(all: &str) -> &str {
    let (mut last, mut at) = (all, 0);
    for line in all.split_inclusive('\n') {
        if let Some((time, _)) = line.split_once(": ")
            && time.starts_with(|c: char| c.is_ascii_digit())
            && matches!(time.as_bytes(), [.., b'+' | b'-', _, _, b':', _, _])
        {
            last = &all[at + time.len() + 2..];
        }
        at += line.len();
    }
    last
}
