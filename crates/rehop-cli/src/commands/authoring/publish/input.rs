use std::io::IsTerminal;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Stdin};

use crate::{
    exit::{Error, Result},
    terminal::note,
};

/// The largest body that any RabbitMQ takes by default.
const MAX_BODY_BYTES: usize = 128 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The bodies on standard input: all of it as one, or each line.
pub(super) struct Input {
    stdin: BufReader<Stdin>,
    by_line: bool,
    read: u64,
}

impl Input {
    pub(super) fn new(by_line: bool) -> Self {
        if std::io::stdin().is_terminal() {
            note!("reading the message from standard input; end it with Ctrl-D");
        }
        Self {
            stdin: BufReader::with_capacity(64 << 10, tokio::io::stdin()),
            by_line,
            read: 0,
        }
    }

    /// The next body, and its line.
    pub(super) async fn next(&mut self) -> Result<Option<(u64, Vec<u8>)>> {
        loop {
            let mut body = Vec::new();
            let mut limited = (&mut self.stdin).take(MAX_BODY_BYTES as u64 + 1);
            match (self.by_line, self.read) {
                (false, 0) => drop(limited.read_to_end(&mut body).await?),
                (true, _) if limited.read_until(b'\n', &mut body).await? > 0 => {}
                _ => return Ok(None),
            }
            self.read += 1;
            if body.len() > MAX_BODY_BYTES {
                return Err(Error::new(format!(
                    "a body is larger than {} MiB",
                    MAX_BODY_BYTES >> 20
                ))
                .help("store it elsewhere, and publish a reference to it"));
            }
            if !self.by_line {
                return Ok(Some((1, body)));
            }
            if self.read == 1 && (body.starts_with(b"\xff\xfe") || body.starts_with(b"\xfe\xff")) {
                return Err(Error::new(
                    "standard input is UTF-16, which cannot be split into lines as it is",
                )
                .help("convert it, as with `iconv -f UTF-16 -t UTF-8`"));
            }
            if self.read == 1 && body.starts_with(BYTE_ORDER_MARK) {
                body.drain(..BYTE_ORDER_MARK.len());
            }
            body.pop_if(|last| *last == b'\n');
            body.pop_if(|last| *last == b'\r');
            if !body.is_empty() {
                return Ok(Some((self.read, body)));
            }
        }
    }
}
