use std::{fmt, sync::Arc};

use rehop_core::text::{escape, truncate};

use super::{Location, location::Source};

/// Why files made no topology. It displays every mistake, one a line.
#[derive(Clone, PartialEq, Eq)]
pub struct LoadError {
    mistakes: Vec<Mistake>,
}

/// One thing that is wrong with a topology file. Its texts are safe to print.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mistake {
    message: String,
    location: Option<Location>,
    help: Option<String>,
}

impl LoadError {
    /// All that is wrong, by file and line. There is at least one.
    pub fn mistakes(&self) -> &[Mistake] {
        &self.mistakes
    }

    pub(crate) fn new(mistakes: Vec<Mistake>) -> Self {
        Self { mistakes }
    }
}

impl Mistake {
    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Where. A file that could not be read has no place; the message names it.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    pub(crate) fn new(message: impl AsRef<str>) -> Self {
        Self {
            message: printable(message.as_ref()),
            location: None,
            help: None,
        }
    }

    pub(crate) fn at(location: &Location, message: impl AsRef<str>) -> Self {
        Self {
            location: Some(location.clone()),
            ..Self::new(message)
        }
    }

    pub(crate) fn at_byte(source: &Arc<Source>, at: usize, message: impl AsRef<str>) -> Self {
        Self::at(&Location::new(source, at..at + 1), message)
    }

    pub(crate) fn with_help(mut self, help: impl AsRef<str>) -> Self {
        self.help = Some(printable(help.as_ref()));
        self
    }
}

fn printable(text: &str) -> String {
    escape(&truncate(text, 1000)).into_owned()
}

impl From<Mistake> for LoadError {
    fn from(mistake: Mistake) -> Self {
        Self::new(vec![mistake])
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.mistakes.iter().map(Mistake::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

/// The same as `Display`, because this is what a `main` that returns the error prints.
impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for LoadError {}
