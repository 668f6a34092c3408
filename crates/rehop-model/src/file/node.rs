//! A YAML document as a tree in which every value knows its place.

use std::rc::Rc;

use super::Location;

/// A value. Cloning one, as an alias does, shares its content.
#[derive(Clone)]
pub(super) struct Node {
    pub(super) at: Location,
    pub(super) content: Content,
    /// Its size with aliases filled in, as the limits count it.
    pub(super) size: usize,
    /// How many lists and maps deep it is.
    pub(super) depth: usize,
}

#[derive(Clone)]
pub(super) enum Content {
    Null,
    /// Written without quotes, so its form decides its type.
    Plain(Rc<str>),
    Quoted(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[(Node, Node)]>),
    /// Unusable, for this reason and with this way out. Whoever reads it reports that.
    Faulty(Rc<(String, String)>),
}

impl Node {
    pub(super) fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Plain(text) | Content::Quoted(text) => Some(text),
            _ => None,
        }
    }

    /// The value of this key, if this is a map that has it.
    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        let Content::Map(entries) = &self.content else {
            return None;
        };
        entries
            .iter()
            .find(|(name, _)| name.text() == Some(key))
            .map(|(_, value)| value)
    }

    /// What this is, for "expected ..., found ...".
    pub(super) fn describe(&self) -> String {
        match &self.content {
            Content::Null | Content::Faulty(_) => "no value".to_owned(),
            // It may hold a password.
            Content::Plain(text) | Content::Quoted(text) if text.contains("://") => {
                "text with a URL".to_owned()
            }
            Content::Plain(text) | Content::Quoted(text) if text.is_empty() => {
                "empty text".to_owned()
            }
            Content::Plain(text) | Content::Quoted(text) => {
                format!("`{}`", rehop_core::text::truncate(text, 60))
            }
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a map".to_owned(),
        }
    }
}
