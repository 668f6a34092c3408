//! What a message's failure has in common with others of its cause.

use rehop_core::{
    Failure,
    group::{self, GroupId, Template},
    trace::{Exception, is_named_like_exception},
};

use crate::message::hash;

#[derive(Debug, Clone)]
pub(crate) struct Signature {
    /// Of the messages with this class and this very pattern.
    pub(crate) id: GroupId,
    pub(super) class: String,
    pub(super) pattern: String,
    /// Where the exception's message starts in the pattern, after its class.
    message_start: usize,
    wording: Wording,
}

/// Whose words an error's text is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wording {
    Application,
    /// No error is on record, so no word of it is a value.
    Rehop,
}

impl Signature {
    /// `may_keep_id` says that the failure is read as 0.1.0 read it, as is every other of its text.
    /// A group then keeps its id of that release, unless that id also selects other groups.
    pub(crate) fn new(failure: &Failure, wording: Wording, may_keep_id: bool) -> Self {
        let exception = Exception::find(&failure.text);
        let folded = group::fold(exception.map_or(&failure.text, |it| it.message));
        let (mut class, mut pattern) = (&*failure.class, folded.pattern);
        let mut message_start = 0;
        if let Some(exception) = exception {
            if let Some(context) = exception.context {
                pattern = format!("{pattern} (while handling {context})");
            }
            // An exit code or a status stays in the signature, and an exception's wrapper does not.
            if is_named_like_exception(class) || failure.text.contains(class) {
                class = exception.class;
            } else {
                let message_length = pattern.len();
                pattern = title(exception.class, &pattern);
                message_start = pattern.len() - message_length;
            }
        }
        let parts = match may_keep_id && folded.is_plain && exception.is_none() {
            true => &[class, &pattern][..],
            false => &[class, &pattern, "by cause"],
        };
        Self {
            id: GroupId::from_hash(hash(parts)),
            class: rehop_core::text::truncate(class, Failure::MAX_CLASS_BYTES).into_owned(),
            pattern,
            message_start,
            wording,
        }
    }

    /// The id that 0.1.0 gave the group of this failure.
    pub(crate) fn first_id(failure: &Failure) -> GroupId {
        GroupId::from_hash(hash(&[&failure.class, &group::pattern(&failure.text)]))
    }

    /// Whether this is its id, or that of a group which it would be merged into.
    pub(crate) fn is_in(&self, group: GroupId) -> bool {
        group == self.id || self.templates().any(|(id, _)| id == group)
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = (GroupId, Template<'_>)> {
        let start = match self.wording {
            Wording::Application => self.message_start,
            Wording::Rehop => self.pattern.len(),
        };
        Template::all_of(&self.pattern, start).map(|template| (template.id(&self.class), template))
    }

    /// The title of a group with this pattern, or with a template of it.
    pub(super) fn title(&self, pattern: &str) -> String {
        match self.message_start {
            0 => title(&self.class, pattern),
            _ => pattern.to_owned(),
        }
    }
}

fn title(class: &str, message: &str) -> String {
    let class = rehop_core::text::truncate(class, Failure::MAX_CLASS_BYTES);
    match message {
        "" => class.into_owned(),
        _ => format!("{class}: {message}"),
    }
}
