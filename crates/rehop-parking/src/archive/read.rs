//! Reading an archive as people save it: also indented, joined, with CRLF, a BOM, or as UTF-16.

use std::io::{self, BufRead, BufReader, Read};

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
        from: as_utf8(BufReader::new(from)).map_err(ArchiveFault::Io)?,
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

fn record(value: Value) -> std::result::Result<Record, String> {
    match value.get("version").and_then(Value::as_u64) {
        Some(VERSION) => serde_json::from_value(value).map_err(|error| error.to_string()),
        Some(other) => Err(format!(
            "it is of version {other}, and this rehop reads version {VERSION}"
        )),
        None => Err("it has no `version`, so `rehop parked export` did not write it".to_owned()),
    }
}

struct Records<'a> {
    from: Box<dyn BufRead + 'a>,
    lines_read: u64,
}

enum Next {
    Record(u64, Value),
    Cut,
    End,
}

impl Records<'_> {
    /// A record is one line, or, as `jq` indents it, the lines up to one that starts with `}`.
    fn next(&mut self) -> std::result::Result<Next, ArchiveFault> {
        let mut text = Vec::new();
        let mut line = self.lines_read + 1;
        loop {
            let start = text.len();
            let room = (MAX_RECORD_BYTES - start) as u64;
            let length = (&mut self.from).take(room).read_until(b'\n', &mut text)?;
            self.lines_read += 1;
            if text.len() == MAX_RECORD_BYTES {
                let why = "a record is at most 256 MiB long".to_owned();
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

fn as_utf8<'a>(mut from: impl BufRead + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    // A pipe may give the mark a byte at a time.
    let mut start = Vec::new();
    from.by_ref().take(3).read_to_end(&mut start)?;
    let (skip, unit): (usize, Option<ReadUnit>) = match start[..] {
        [0xef, 0xbb, 0xbf] => (3, None),
        [0xff, 0xfe, ..] => (2, Some(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => (2, Some(u16::from_be_bytes)),
        _ => (0, None),
    };
    let from = io::Cursor::new(start.split_off(skip)).chain(from);
    Ok(match unit {
        Some(unit) => Box::new(BufReader::new(Utf16 { from, unit })),
        None => Box::new(from),
    })
}

type ReadUnit = fn([u8; 2]) -> u16;

/// What PowerShell's `>` writes. It is read through a buffer, so there is room for a character.
struct Utf16<R> {
    from: R,
    unit: ReadUnit,
}

impl<R: Read> Utf16<R> {
    /// `None` at the end, also where that cuts a character in two.
    fn character(&mut self) -> io::Result<Option<char>> {
        let mut failure = None;
        let units = std::iter::from_fn(|| {
            let mut bytes = [0; 2];
            failure = self.from.read_exact(&mut bytes).err();
            failure.is_none().then(|| (self.unit)(bytes))
        });
        let character = char::decode_utf16(units).next();
        match failure {
            Some(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Some(error) => Err(error),
            None => character.transpose().map_err(io::Error::other),
        }
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while buffer.len() - filled >= 4
            && let Some(character) = self.character()?
        {
            filled += character.encode_utf8(&mut buffer[filled..]).len();
        }
        Ok(filled)
    }
}
