//! Python: the frames, then the exception. Its cause comes before it.

use super::{Exception, heading};

#[derive(Clone, Copy)]
enum Link {
    /// `raise ... from`: the later exception only wraps the earlier.
    Cause,
    /// The later one was raised by the handler of the earlier, and may be another failure.
    Context,
}

pub(super) fn find(text: &str) -> Option<Exception<'_>> {
    let (mut found, mut link, mut frame_indent) = (None::<Exception<'_>>, None, None);
    for whole in text.lines() {
        // An exception group draws a margin.
        let line = whole.trim_start_matches([' ', '\t', '|']);
        let indent = whole.len() - line.len();
        if line.starts_with("File \"") && line.contains("\", line ") {
            frame_indent = Some(indent);
        } else if line.starts_with("The above exception was the direct cause") {
            link = Some(Link::Cause);
        } else if line.starts_with("During handling of the above exception") {
            link = Some(Link::Context);
        } else if !line.trim_end().is_empty()
            && frame_indent.take_if(|frames| indent < *frames).is_some()
            && let Some(raised) = heading::at_start(line)
        {
            found = Some(match (found, link.take()) {
                // A `KeyError` gives only the key, and its wrapper says what was missing.
                (Some(cause), Some(Link::Cause)) if cause.class != "KeyError" => cause,
                (Some(earlier), Some(_)) => Exception {
                    context: earlier.context.or(Some(earlier.class)),
                    ..raised
                },
                _ => raised,
            });
        }
    }
    found
}
