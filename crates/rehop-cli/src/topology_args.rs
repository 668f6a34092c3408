//! Loading the topology files that arguments name, and showing places in them.

use std::{
    io::{self, Read},
    path::PathBuf,
};

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError,
    MietteSpanContents, Severity, SourceCode, SourceSpan, SpanContents,
};
use rehop_core::text::escape;
use rehop_topology::{LoadError, Loader, Location, Topology};

use crate::{
    exit::{Error, Result},
    terminal::{self, note},
};

/// The longest line that is quoted. A file on one line would otherwise be repeated whole.
const QUOTED_LINE_BYTES: usize = 300;

/// A loader for these files and folders, where `-` is standard input.
pub(crate) fn loader(paths: &[PathBuf]) -> Result<Loader> {
    paths.iter().try_fold(Loader::new(), |loader, path| {
        if path.as_os_str() != "-" {
            return Ok(loader.path(path));
        }
        let mut text = Vec::new();
        io::stdin()
            .take(Loader::MAX_BYTES as u64 + 1)
            .read_to_end(&mut text)?;
        Ok(loader.text("<stdin>", text))
    })
}

/// One topology for each vhost. Mistakes are printed to standard error.
pub(crate) fn load_all(paths: &[PathBuf]) -> Result<Vec<Topology>> {
    loader(paths)?.load_all().map_err(|error| report(&error))
}

/// The topology of the one vhost. Mistakes are printed to standard error.
pub(crate) fn load_one(paths: &[PathBuf]) -> Result<Topology> {
    loader(paths)?.load().map_err(|error| report(&error))
}

/// Prints every mistake to standard error.
pub(crate) fn report(error: &LoadError) -> Error {
    let colour = terminal::wants_colour(&io::stderr());
    for mistake in error.mistakes() {
        note!(
            "{}",
            render(
                Severity::Error,
                None,
                mistake.message(),
                mistake.help(),
                mistake.location(),
                colour
            )
        );
    }
    match error.mistakes().len() {
        1 => Error::already_reported(),
        count => Error::new(format!("the topology has {count} mistakes")),
    }
}

/// A message with the line that it is about, for people. `message` and `help` must be escaped.
pub(crate) fn render(
    severity: Severity,
    code: Option<&str>,
    message: &str,
    help: Option<&str>,
    location: Option<&Location>,
    colour: bool,
) -> String {
    let quote = location.and_then(Quote::of);
    let message = match (location, &quote) {
        (Some(location), None) => format!("{location}: {message}"),
        _ => message.to_owned(),
    };
    let mut diagnostic = MietteDiagnostic::new(&message).with_severity(severity);
    diagnostic.code = code.map(str::to_owned);
    diagnostic.help = help.map(str::to_owned);
    let report = match quote {
        Some(quote) => {
            miette::Report::new(diagnostic.with_label(LabeledSpan::underline(quote.span)))
                .with_source_code(quote)
        }
        None => miette::Report::new(diagnostic),
    };
    let theme = if colour {
        GraphicalTheme::unicode()
    } else {
        GraphicalTheme::unicode_nocolor()
    };
    let handler = GraphicalReportHandler::new_themed(theme)
        .with_wrap_lines(false)
        .with_context_lines(0);
    let mut text = String::new();
    match handler.render_report(&mut text, report.as_ref()) {
        Ok(()) => text,
        Err(_) => message,
    }
}

/// One line of a file, made safe for a terminal.
struct Quote {
    file: String,
    line: String,
    span: SourceSpan,
    line_index: usize,
    column_index: usize,
}

impl Quote {
    fn of(location: &Location) -> Option<Self> {
        let (text, span) = (location.file_text(), location.span());
        let start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
        let end = text[span.start..]
            .find('\n')
            .map_or(text.len(), |at| span.start + at);
        // A URL may hold a password or a webhook's token.
        if start == end
            || end - start > QUOTED_LINE_BYTES
            || text[start..end].contains("://")
            || text[start..end].contains("password")
        {
            return None;
        }
        let marked_end = span.end.min(end);
        let [before, marked, after] = [start..span.start, span.start..marked_end, marked_end..end]
            .map(|part| escape(&text[part]));
        Some(Self {
            file: escape(location.file()).into_owned(),
            span: (before.len(), marked.len()).into(),
            line: [before, marked, after].concat(),
            line_index: location.line() - 1,
            column_index: location.column() - 1,
        })
    }
}

impl SourceCode for Quote {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let whole = (0, self.line.len()).into();
        Ok(Box::new(MietteSpanContents::new_named(
            self.file.clone(),
            self.line.as_bytes(),
            whole,
            self.line_index,
            self.column_index,
            1,
        )))
    }
}
