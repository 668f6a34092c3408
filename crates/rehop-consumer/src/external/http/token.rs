use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use hyper::header::HeaderValue;
use rehop_core::encoding::decode;

const MAX_BYTES: usize = 16 << 10;
const FRESH: Duration = Duration::from_secs(1);

/// A bearer token in a file that something else may renew.
#[derive(Debug)]
pub(super) struct Token {
    path: PathBuf,
    last: Mutex<Reading>,
}

#[derive(Debug)]
struct Reading {
    at: Instant,
    header: HeaderValue,
    has_failed: bool,
}

impl Token {
    pub(super) fn open(path: &Path) -> Result<Self, String> {
        let header = read(path)
            .map_err(|error| format!("cannot read a token from {}: {error}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            last: Mutex::new(Reading {
                at: Instant::now(),
                header,
                has_failed: false,
            }),
        })
    }

    /// While the file is missing or empty, as in the middle of a renewal, the last token stands.
    pub(super) fn header(&self) -> HeaderValue {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.at.elapsed() > FRESH {
            let outcome = read(&self.path).map(|header| last.header = header);
            if let (Err(error), false) = (&outcome, last.has_failed) {
                tracing::warn!(file = %self.path.display(), %error, "cannot read a token, so the last one is sent");
            }
            (last.at, last.has_failed) = (Instant::now(), outcome.is_err());
        }
        last.header.clone()
    }
}

fn read(path: &Path) -> io::Result<HeaderValue> {
    let text = io::read_to_string(decode(File::open(path)?).take(MAX_BYTES as u64 + 1))?;
    let token = Some(text.trim()).filter(|token| {
        !token.is_empty()
            && text.len() <= MAX_BYTES
            && token.bytes().all(|byte| byte.is_ascii_graphic())
    });
    let token = token.ok_or_else(|| {
        io::Error::other(format!(
            "it must hold one word of at most {} KiB",
            MAX_BYTES >> 10
        ))
    })?;
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(io::Error::other)?;
    header.set_sensitive(true);
    Ok(header)
}
