//! How an application's error types say what follows them, and what they are called.

use std::{
    error::Error,
    fmt::{self, Write},
    time::Duration,
};

/// The most of an error's `Debug` text in which its name is looked for.
const NAME_BYTES: usize = 100;

/// What follows an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Treatment {
    /// Retry after the next delay, and park after the last attempt.
    Retry,
    /// The same, but wait at least this long.
    NotBefore(Duration),
    /// Wait at least this long, and spend no attempt.
    Defer(Duration),
    /// Park at once.
    Park,
    /// Ack, and keep the message nowhere.
    Discard,
}

/// Says how the variants of an error type are treated and classed.
///
/// Name the type with [`Queue::classify`](crate::Queue::classify). It is then also found among the
/// sources of another error, in an `anyhow::Error`, and in tower's boxes.
pub trait Classify: Error + 'static {
    /// What follows this error.
    fn treatment(&self) -> Treatment;

    /// The class by which parked messages and metrics are grouped. By default it is the name of the
    /// type and the variant, such as `PaymentError::Declined`.
    fn class(&self) -> String {
        let kind = type_class(std::any::type_name::<Self>());
        match debug_name(&self) {
            Some(variant) if !kind.ends_with(&variant) => format!("{kind}::{variant}"),
            _ => kind,
        }
    }
}

/// Knows one type of error.
pub(crate) type Classifier = fn(&(dyn Error + 'static)) -> Option<(Treatment, String)>;

pub(crate) fn classifier<E: Classify>() -> Classifier {
    |error| {
        error
            .downcast_ref::<E>()
            .map(|it| (it.treatment(), it.class()))
    }
}

/// The error and its sources. The bound is for one that names itself as its source.
pub(crate) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&it| it.source()).take(32)
}

/// The type's name as code would write it: `ParseIntError`, `io::Error`.
pub(crate) fn type_class(type_name: &str) -> String {
    let path = type_name.split('<').next().unwrap_or_default();
    let mut parts = path.rsplit("::");
    match parts.next().unwrap_or_default() {
        "Box" | "String" | "Cow" | "&str" => "Error".to_owned(),
        "Error" => parts
            .find(|part| !matches!(*part, "error" | "errors"))
            .map_or_else(|| "Error".to_owned(), |module| format!("{module}::Error")),
        name => name.to_owned(),
    }
}

/// The class of an error whose type is hidden in a box.
pub(crate) fn boxed_class(error: &(dyn Error + 'static)) -> Option<String> {
    if error.is::<std::io::Error>() {
        Some("io::Error".to_owned())
    } else if error.is::<serde_json::Error>() {
        Some("serde_json::Error".to_owned())
    } else {
        debug_name(&error).filter(|name| name != "Error")
    }
}

/// The type or variant with which a derived `Debug` begins.
fn debug_name(error: &dyn fmt::Debug) -> Option<String> {
    struct Start(String);

    impl Write for Start {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0
                .extend(text.chars().take(NAME_BYTES.saturating_sub(self.0.len())));
            Ok(())
        }
    }

    let mut start = Start(String::new());
    write!(start, "{error:?}").ok()?;
    let is_path = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | ':');
    let rest = start.0.trim_start_matches(is_path);
    let name = &start.0[..start.0.len() - rest.len()];
    let is_type = name
        .rsplit("::")
        .next()?
        .starts_with(|c: char| c.is_ascii_uppercase());
    let is_whole = rest.is_empty() || rest.starts_with('(') || rest.starts_with(" {");
    (is_type && is_whole).then(|| name.to_owned())
}
