//! Where the entries of a JSON document's top-level lists start.

use std::{collections::HashMap, ops::Range};

use serde::Deserialize;
use serde_json::value::RawValue;

const NAME: &str = "\"name\"";

#[derive(Deserialize)]
struct Named<'a> {
    #[serde(borrow)]
    name: &'a RawValue,
}

/// For each top-level list, the place of each item: its `"name"`, or else its opening brace.
pub(super) fn of_entries(text: &str) -> HashMap<String, Vec<Range<usize>>> {
    let start = |value: &RawValue| value.get().as_ptr().addr() - text.as_ptr().addr();
    let place = |item: &RawValue| {
        let (at, named) = (start(item), serde_json::from_str::<Named<'_>>(item.get()));
        match (named.ok()).and_then(|named| text[at..start(named.name)].rfind(NAME)) {
            Some(key) => at + key..at + key + NAME.len(),
            None => at..at + 1,
        }
    };
    let root: HashMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
    let lists = root.into_iter().filter_map(|(key, list)| {
        let items: Vec<&RawValue> = serde_json::from_str(list.get()).ok()?;
        Some((key, items.into_iter().map(place).collect()))
    });
    lists.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn brackets_and_quotes_in_strings_are_passed_over() {
        let text = r#"{"a":"[{","b":[{"x":"\\"},{"name":[{"name":"\"}"}]}],"c":{"d":{}}}"#;
        assert_eq!(
            super::of_entries(text),
            [("b".to_owned(), vec![15..16, 27..33])].into()
        );
    }
}
