//! Where the entries of a JSON document's top-level lists start. serde_json does not say.

use std::{collections::HashMap, ops::Range};

/// For each top-level key, the place of each object in its list: its `"name"`, or else its
/// opening brace. The text is valid JSON.
pub(super) fn of_entries(text: &str) -> HashMap<&str, Vec<Range<usize>>> {
    let mut places = HashMap::<_, Vec<_>>::new();
    let (mut depth, mut key, mut in_list) = (0_usize, "", false);
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => {
                let mut escaped = false;
                let end = bytes.find(|&(_, byte)| {
                    let closes = byte == b'"' && !escaped;
                    escaped = byte == b'\\' && !escaped;
                    closes
                });
                let Some((end, _)) = end else { break };
                match (depth, &text[at + 1..end]) {
                    (1, top_level) => key = top_level,
                    (3, "name") if in_list && text[end + 1..].trim_start().starts_with(':') => {
                        if let Some(place) = places.get_mut(key).and_then(|all| all.last_mut()) {
                            *place = at..end + 1;
                        }
                    }
                    _ => {}
                }
            }
            b'{' | b'[' => {
                match (depth, byte) {
                    (1, _) => in_list = byte == b'[',
                    (2, b'{') if in_list => places.entry(key).or_default().push(at..at + 1),
                    _ => {}
                }
                depth += 1;
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    places
}

#[cfg(test)]
mod tests {
    #[test]
    fn brackets_and_quotes_in_strings_are_passed_over() {
        let text = r#"{"a":"[{","b":[{"x":"\\"},{"name":[{"name":"\"}"}]}],"c":{"d":{}}}"#;
        assert_eq!(
            super::of_entries(text),
            [("b", vec![15..16, 27..33])].into()
        );
    }
}
