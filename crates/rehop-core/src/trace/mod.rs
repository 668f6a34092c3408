//! Finding the exception in a stack trace, or in what a program wrote before it died.

mod frames;
mod go;
mod heading;
mod php;
mod python;
mod ruby;

pub use self::heading::is_named_like_exception;

/// The exception that caused the others in a trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exception<'a> {
    pub class: &'a str,
    /// The first line of what it says.
    pub message: &'a str,
    /// The class of the one that was being handled when this one was raised.
    pub context: Option<&'a str>,
}

impl<'a> Exception<'a> {
    /// That of the last trace in the text. Without frames, a line such as `KeyError: 'sku'` will do.
    pub fn find(text: &'a str) -> Option<Self> {
        if !text.contains(':') {
            return None;
        }
        let traces = [frames::find, go::find, php::find, python::find, ruby::find];
        (traces.into_iter().filter_map(|find| find(text)))
            .max_by_key(|exception| offset(text, exception.class))
            .or_else(|| text.lines().rev().find_map(heading::alone))
    }

    fn new(class: &'a str, message: &'a str) -> Self {
        Self {
            class,
            message: message.trim(),
            context: None,
        }
    }
}

/// The end of a program's output, or else the part with its exception, which a long stack would
/// push out of `max_bytes`.
pub fn excerpt(text: &str, max_bytes: usize) -> &str {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..];
    match Exception::find(text).map(|exception| offset(text, exception.class)) {
        Some(at) if at < offset(text, end) => {
            let line = text[..at].rfind('\n').map_or(0, |end| end + 1);
            let rest = &text[text.ceil_char_boundary(line.max(at.saturating_sub(max_bytes / 2)))..];
            &rest[..rest.floor_char_boundary(max_bytes)]
        }
        _ => end,
    }
}

/// Where a part of the text starts in it.
fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

#[cfg(test)]
mod tests;
