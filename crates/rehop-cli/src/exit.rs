//! How a command ends: its exit code, and its error with the way out.

use std::{io, process::ExitCode};

use rehop_broker::Chain;
use rehop_core::text::escape;

pub(crate) type Result<T = Exit, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    /// It failed, or has findings.
    Failed = 1,
    Usage = 2,
    /// `plan --exit-code` found changes.
    Changes = 3,
}

/// Any error converts into this with `?`.
#[derive(Debug)]
pub(crate) struct Error {
    /// `None` where the command has already printed its own diagnostics.
    message: Option<String>,
    help: Option<String>,
    exit: Exit,
}

impl Exit {
    pub(crate) fn failed_if(has_failed: bool) -> Self {
        if has_failed { Self::Failed } else { Self::Done }
    }
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: Some(message.into()),
            help: None,
            exit: Exit::Failed,
        }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self {
            exit: Exit::Usage,
            ..Self::new(message)
        }
    }

    /// Exits 1 and prints nothing more.
    pub(crate) fn already_reported() -> Self {
        Self {
            message: None,
            help: None,
            exit: Exit::Failed,
        }
    }

    /// Says what to do next.
    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let any: &(dyn std::error::Error + 'static) = &error;
        // Whoever read the output, such as `head`, has seen enough.
        if any
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return Self::already_reported();
        }
        Self::new(Chain(any).to_string())
    }
}

pub(crate) fn finish(outcome: Result) -> ExitCode {
    let exit = outcome.unwrap_or_else(|error| {
        for (label, text) in [("error:", error.message), ("help:", error.help)] {
            for (index, line) in text.iter().flat_map(|text| text.lines()).enumerate() {
                let label = if index == 0 { label } else { "" };
                crate::terminal::note!("{label:>6} {}", escape(line));
            }
        }
        error.exit
    });
    crate::log::flush();
    ExitCode::from(exit as u8)
}
