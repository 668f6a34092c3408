//! PHP: `Class: message in file:12`, then `Stack trace:`. What wraps it follows after `Next`.

use super::{Exception, heading};

pub(super) fn find(text: &str) -> Option<Exception<'_>> {
    let (mut found, mut pending) = (None, None);
    for line in text.lines().map(str::trim) {
        if line == "Stack trace:" {
            found = pending.take().or(found);
        } else if line.starts_with("Next ") {
            pending = found;
        } else if let Some((_, thrown)) = line.split_once("Uncaught ") {
            pending = heading::at_start(without_place(thrown));
        } else if pending.is_none() && without_place(line) != line {
            pending =
                heading::at_start(without_place(line)).or(heading::anywhere(without_place(line)));
        }
    }
    found
}

fn without_place(line: &str) -> &str {
    let is_place = |place: &str| {
        (place.rsplit_once(':')).is_some_and(|(_, number)| number.parse::<u32>().is_ok())
    };
    let split = line
        .rsplit_once(" in ")
        .filter(|(_, place)| is_place(place));
    split.map_or(line, |(said, _)| said)
}
