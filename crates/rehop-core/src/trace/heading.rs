//! The line `Class: message`, with which most languages start a trace.

use super::Exception;

const ENDINGS: [&str; 4] = ["Error", "Exception", "Throwable", "Fault"];
const LEAD_INS: [&str; 6] = [
    "Unhandled exception. ",
    "Unhandled Exception: ",
    "Caused by: ",
    "Uncaught ",
    "---> ",
    "[",
];

/// Whether the name ends as those of exceptions usually do.
pub fn is_named_like_exception(name: &str) -> bool {
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// A heading of any class, at the very start of the line.
pub(super) fn at_start(line: &str) -> Option<Exception<'_>> {
    let mut length = 0;
    loop {
        let rest = &line[length..];
        length += rest.find(|c| !is_in_class(c)).unwrap_or(rest.len());
        match line[length..].starts_with("::") {
            true => length += 2,
            false => break,
        }
    }
    let (class, rest) = line.split_at(length);
    // .NET adds a code as ` (0x80131904)`, and Node as ` [ERR_STREAM]`.
    let has_code = rest.starts_with(" (") || rest.starts_with(" [");
    let after_code = (rest.get(1..).and_then(|code| code.find([' ', ':'])))
        .filter(|_| has_code)
        .map_or(rest, |end| &rest[end + 1..]);
    let message = match after_code.trim_end() {
        "" | ":" => &after_code[after_code.len()..],
        text => text.strip_prefix(": ")?,
    };
    (class.starts_with(char::is_alphabetic) && !class.ends_with(['.', ':']))
        .then(|| Exception::new(class, message))
}

/// A heading whose class is surely one, behind whatever a logger has put before it.
pub(super) fn anywhere(line: &str) -> Option<Exception<'_>> {
    let line = innermost(line);
    let starts = line.match_indices([' ', '\t', '[']).map(|(at, _)| at + 1);
    let is_qualified = |class: &str| {
        (class.rsplit_once(['.', ':']))
            .is_some_and(|(_, name)| name.starts_with(char::is_uppercase))
    };
    // A logger's name is qualified too, and comes first.
    let all = || {
        [0].into_iter()
            .chain(starts.clone())
            .filter_map(|at| at_start(&line[at..]))
    };
    let is_whole = |it: &Exception<'_>| !it.message.is_empty() || it.class != "Error";
    (all().find(|it| is_named_like_exception(it.class) && is_whole(it)))
        .or_else(|| all().find(|it| is_qualified(it.class) && !it.message.is_empty()))
}

/// A heading that no frames follow, and that must therefore be unmistakable.
pub(super) fn alone(line: &str) -> Option<Exception<'_>> {
    let line = innermost(line).trim_start();
    let rest = LEAD_INS.iter().find_map(|lead| line.strip_prefix(lead));
    at_start(rest.unwrap_or(line))
        .filter(|it| is_named_like_exception(it.class) && !it.message.is_empty())
}

/// .NET Framework writes a whole chain on one line.
fn innermost(line: &str) -> &str {
    let line = line.trim_end().trim_end_matches("<---");
    line.rsplit_once(" ---> ").map_or(line, |(_, inner)| inner)
}

fn is_in_class(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '.' | '$' | '\\' | '+' | '`')
}
