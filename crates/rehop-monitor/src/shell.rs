//! Untrusted text as one word of a command that someone may paste.

use std::{borrow::Cow, fmt::Write};

use rehop_core::text::escape;

/// Quotes the text for a shell where that is needed. The word is safe to print as it is.
#[doc(hidden)]
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-/:".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return Cow::Borrowed(text);
    }
    if escape(text) == text {
        return format!("'{}'", text.replace('\'', r"'\''")).into();
    }
    // Only this form of quotes can spell a control character without holding one.
    let mut word = String::from("$'");
    for byte in text.bytes() {
        match byte.is_ascii() && is_plain(byte.into()) {
            true => word.push(byte.into()),
            false => drop(write!(word, "\\{byte:03o}")),
        }
    }
    (word + "'").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_quoted_as_far_as_it_needs() {
        for (text, word) in [
            ("a.b-c", "a.b-c"),
            ("", "''"),
            ("it's $(x)", r"'it'\''s $(x)'"),
            ("a\n'1", r"$'a\012\0471'"),
        ] {
            assert_eq!(shell_word(text), word);
        }
    }
}
