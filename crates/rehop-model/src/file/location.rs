use std::{fmt, ops::Range, sync::Arc};

use rehop_core::text::escape;

/// A place in a topology file. It displays as `file:line:column`.
#[derive(Clone)]
pub struct Location {
    source: Arc<Source>,
    start: u32,
    end: u32,
}

/// One file's name and text, with its lines indexed.
pub(crate) struct Source {
    name: String,
    text: String,
    line_starts: Vec<usize>,
}

impl Location {
    /// The file's name, as it was given to the loader.
    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// The line, from 1.
    pub fn line(&self) -> usize {
        let start = self.span().start;
        self.source.line_starts.partition_point(|&at| at <= start)
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> usize {
        let line_start = self.source.line_starts[self.line() - 1];
        self.source.text[line_start..self.span().start]
            .chars()
            .count()
            + 1
    }

    /// The whole file as UTF-8 with `\n` line ends, before variables were filled in.
    pub fn file_text(&self) -> &str {
        &self.source.text
    }

    /// The bytes of [`file_text`](Self::file_text) that this place covers.
    pub fn span(&self) -> Range<usize> {
        let text = &self.source.text;
        text.floor_char_boundary(self.start as usize)..text.floor_char_boundary(self.end as usize)
    }

    pub(crate) fn new(source: &Arc<Source>, span: Range<usize>) -> Self {
        let narrow = |offset| u32::try_from(offset).unwrap_or(u32::MAX);
        Self {
            source: Arc::clone(source),
            start: narrow(span.start),
            end: narrow(span.end.max(span.start)),
        }
    }
}

impl Source {
    pub(crate) fn new(name: String, text: String) -> Arc<Self> {
        let after_breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = std::iter::once(0).chain(after_breaks).collect();
        Arc::new(Self {
            name,
            text,
            line_starts,
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}:{}",
            escape(self.file()),
            self.line(),
            self.column()
        )
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        (self.start, self.end, self.file()) == (other.start, other.end, other.file())
    }
}

impl Eq for Location {}
