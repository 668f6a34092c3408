//! Go: `panic: message`, then the goroutines.

use super::Exception;

pub(super) fn find(text: &str) -> Option<Exception<'_>> {
    let before_stack = &text[..text.rfind(" [running").unwrap_or(text.len())];
    let has_stack = before_stack.len() < text.len();
    before_stack.lines().rev().find_map(|line| {
        let (class, message) = match line.split_once(": ")? {
            (class @ "panic", message) => (class, message),
            (class @ "fatal error", message) if has_stack => (class, message),
            // net/http recovers, and names the client before the message.
            _ => {
                let rest = &line[line.find("panic serving ")?..];
                (&rest[.."panic".len()], rest.split_once(": ")?.1)
            }
        };
        let message = message.split_once(" [recovered").map_or(message, |it| it.0);
        Some(Exception::new(class, message))
    })
}
