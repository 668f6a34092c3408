//! Java, .NET, Node and Ruby's loggers: a heading, then its frames, then its cause in the same form.

use super::{Exception, heading, indent};

const CAUSES: [&str; 4] = ["Caused by: ", "---> ", "[cause]: ", "cause: "];
/// These start what happened beside the failure.
const ASIDES: [&str; 2] = ["Suppressed: ", "---> (Inner Exception #"];

pub(super) fn find(text: &str) -> Option<Exception<'_>> {
    let is_named = |exception: &Exception<'_>| heading::is_named_like_exception(exception.class);
    let mut found = None;
    // The best heading since the last frame, and whether its class is surely one.
    let mut pending: Option<(Exception<'_>, bool)> = None;
    let mut aside_indent = None;
    for whole in text.lines() {
        let line = whole.trim();
        if aside_indent.is_some_and(|least| indent(whole) >= least) {
            continue;
        }
        aside_indent = None;
        if ASIDES.iter().any(|start| line.starts_with(start)) {
            aside_indent = Some(indent(whole).max(1));
        } else if is_frame(line) {
            found = pending.take().map(|(exception, _)| exception).or(found);
        } else if let Some(cause) = cause(line) {
            (found, pending) = (Some(cause), None);
        } else if let Some(exception) = heading::anywhere(line)
            && (is_named(&exception) || !pending.is_some_and(|(earlier, _)| is_named(&earlier)))
        {
            pending = Some((exception, true));
        } else if let Some((exception, true)) = &mut pending {
            if exception.message.is_empty() {
                exception.message = line;
            }
        } else if pending.is_none() && whole.starts_with(char::is_uppercase) {
            pending = heading::at_start(line).map(|exception| (exception, false));
        }
    }
    found
}

fn is_frame(line: &str) -> bool {
    line.starts_with("at ") && line.contains(['(', ':']) || line.contains(":in ")
}

fn cause(line: &str) -> Option<Exception<'_>> {
    let (lead, rest) = (CAUSES.iter()).find_map(|lead| Some((lead, line.strip_prefix(lead)?)))?;
    // Node also prints causes that are plain values.
    let is_sure = !lead.contains("cause");
    heading::anywhere(rest).or_else(|| heading::at_start(rest).filter(|_| is_sure))
}
