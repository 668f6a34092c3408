//! Reading an archive as people save it: also indented, joined, with CRLF, a BOM, or as UTF-16.

use std::io::Read;

use rehop_core::encoding::{self, Lines};
use serde_json::Value;

use super::record::{Record, VERSION};
use crate::{
    error::{ArchiveFault, Result},
    message::RawMessage,
};

/// Holds the largest body that a broker takes by default, as Base64.
pub(super) const MAX_RECORD_BYTES: usize = 256 << 20;

pub(crate) fn read(from: impl Read, mut take: impl FnMut(RawMessage) -> Result<()>) -> Result<()> {
    let mut records = Records {
        from: Lines::new(from).map_err(ArchiveFault::Io)?,
        lines_read: 0,
    };
    let (mut messages, mut has_ended) = (0, false);
    loop {
        let (line, value) = match records.next()? {
            Next::Record(line, value) => (line, value),
            Next::End if has_ended => return Ok(()),
            Next::End | Next::Cut => return Err(ArchiveFault::Truncated { messages }.into()),
        };
        let invalid = |why| ArchiveFault::Invalid { line, why };
        let record = record(value).map_err(invalid)?;
        has_ended = record.end;
        if has_ended && record.has_body() {
            return Err(invalid("it is both a message and an end mark".to_owned()).into());
        }
        if !has_ended {
            take(record.into_message().map_err(invalid)?)?;
            messages += 1;
        }
    }
}

fn record(value: Value) -> Result<Record, String> {
    match value.get("version").and_then(Value::as_u64) {
        Some(VERSION) => serde_json::from_value(value).map_err(|error| error.to_string()),
        Some(other) => Err(format!(
            "it is of version {other}, and this rehop reads version {VERSION}"
        )),
        None => Err("it has no `version`, so `rehop parked export` did not write it".to_owned()),
    }
}

struct Records<R> {
    from: Lines<R>,
    lines_read: u64,
}

enum Next {
    Record(u64, Value),
    Cut,
    End,
}

impl<R: Read> Records<R> {
    /// A record is one line, or, as `jq` indents it, the lines up to one that starts with `}`.
    fn next(&mut self) -> Result<Next, ArchiveFault> {
        let mut text = Vec::new();
        let mut line = self.lines_read + 1;
        loop {
            let start = text.len();
            let length = self.from.read(MAX_RECORD_BYTES - start, &mut text)?;
            self.lines_read += 1;
            if text.len() == MAX_RECORD_BYTES {
                let why = "a record is at most 256 MiB long".to_owned();
                return Err(ArchiveFault::Invalid { line, why });
            }
            // A cut can leave half a character.
            if text.ends_with("\u{fffd}".as_bytes()) {
                return Ok(Next::Cut);
            }
            if self.from.is_garbled(&text[start..]) || text[start..].contains(&0) {
                let why = format!("it cannot be read as text; {}", encoding::CONVERT);
                let line = self.lines_read;
                return Err(ArchiveFault::Invalid { line, why });
            }
            if start == 0 && text.trim_ascii().is_empty() {
                if length == 0 {
                    return Ok(Next::End);
                }
                text.clear();
                line += 1;
                continue;
            }
            if start > 0 && length > 0 && text[start] != b'}' {
                continue;
            }
            let is_last = !text.ends_with(b"\n") || length == 0;
            match serde_json::from_slice(&text) {
                Ok(value) => return Ok(Next::Record(line, value)),
                Err(error) if error.is_eof() && is_last => return Ok(Next::Cut),
                Err(error) if error.is_eof() && start == 0 && text.trim_ascii() == b"{" => {}
                Err(error) => {
                    let whole = error.to_string();
                    let cause = whole.rsplit_once(" at line ").map_or(&*whole, |it| it.0);
                    let last_line = (error.line() as u64).clamp(1, self.lines_read - line + 1);
                    return Err(ArchiveFault::Invalid {
                        line: line + last_line - 1,
                        why: format!("it is not JSON: {cause}"),
                    });
                }
            }
        }
    }
}
