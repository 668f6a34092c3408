//! What a program's exit status and its result file say of the message.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    process::ExitStatus,
    time::Duration,
};

use rehop_core::{duration, encoding::decode, trace};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Failure, HandlerError,
    external::answer::{Named, failure},
    handling::Outcome,
};

pub(super) const VARIABLE: &str = "REHOP_RESULT";
/// `EX_DATAERR` of sysexits.h: the input is wrong.
const PARK_CODE: i32 = 65;
const MAX_BYTES: u64 = 64 << 10;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ResultFile {
    outcome: Option<String>,
    class: Option<String>,
    error: Option<String>,
    after: Option<Value>,
}

pub(super) fn judge(status: ExitStatus, last_words: &[u8], file: Option<&Path>) -> Outcome {
    let words = String::from_utf8_lossy(last_words);
    let words = trace::excerpt(&words, Failure::MAX_TEXT_BYTES).trim();
    let ending = format!("the program ended with {status}");
    let text = if words.is_empty() { &ending } else { words };
    // Whatever a program that was killed has written, it has not finished.
    let code = status.code().ok_or_else(|| failure("Killed", text))?;
    let file = file
        .map(read)
        .transpose()
        .map_err(|error| error.to_string());
    let outcome = file.and_then(|file| file.unwrap_or_default().outcome(code, text));
    outcome.map_err(|why| failure("BadResult", &format!("${VARIABLE} cannot be used: {why}")))?
}

fn read(path: &Path) -> io::Result<ResultFile> {
    let bytes = match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(ResultFile::default()),
        metadata => Some(metadata?).filter(|it| it.is_file()).map(|it| it.len()),
    };
    if bytes.is_none_or(|bytes| bytes > MAX_BYTES) {
        return Err(io::Error::other(format!(
            "it must be a file of at most {} KiB",
            MAX_BYTES >> 10
        )));
    }
    // An empty one may be a result that a full disk has cut off.
    Ok(serde_json::from_reader(io::BufReader::new(
        decode(File::open(path)?).take(MAX_BYTES * 2),
    ))?)
}

impl ResultFile {
    fn outcome(self, code: i32, text: &str) -> Result<Outcome, String> {
        let class = self.class.clone().unwrap_or(format!("Exit{code}"));
        let error = || failure(&class, self.error.as_deref().unwrap_or(text));
        let named = match (
            self.outcome.as_deref(),
            self.after.as_ref().map(wait).transpose()?,
        ) {
            (Some("defer"), Some(wait)) => return Ok(Err(HandlerError::defer(wait, error()))),
            (Some("retry"), Some(wait)) => return Ok(Err(HandlerError::not_before(wait, error()))),
            (Some("defer"), None) => return Err("`defer` needs `after`".to_owned()),
            (_, Some(_)) => {
                return Err("`after` goes with the outcome `defer` or `retry`".to_owned());
            }
            (Some(name), None) => Named::parse(name)
                .ok_or("the outcome is one of ack, retry, defer, park and discard")?,
            (None, None) if code == PARK_CODE => Named::Park,
            (None, None) if code != 0 => Named::Retry,
            (None, None) if self.class.is_some() || self.error.is_some() => {
                return Err(
                    "it names an error, but no outcome, and the program exited with 0".to_owned(),
                );
            }
            (None, None) => Named::Ack,
        };
        Ok(named.outcome(error))
    }
}

fn wait(after: &Value) -> Result<Duration, &'static str> {
    let seconds = after
        .as_f64()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let wait = seconds.or_else(|| duration::parse(after.as_str()?).ok());
    wait.ok_or("`after` is a number of seconds, or a duration such as \"5m\"")
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use rehop_core::FailureKind::*;

    use super::*;
    use crate::handler_error::Kind;

    fn judged(status: i32, file: impl AsRef<[u8]>) -> Option<(Kind, String)> {
        let path = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&path, file).unwrap();
        let error = judge(ExitStatus::from_raw(status), b"", Some(path.path())).err()?;
        Some((error.kind(), error.failure.class))
    }

    #[test]
    fn the_file_overrides_the_exit_code_but_not_a_kill() {
        let is = |kind, class: &str| Some((Kind::Failure(kind), class.to_owned()));
        let (exit, seconds) = (|code: i32| code << 8, Duration::from_secs);
        assert_eq!(judged(0, "{}"), None);
        assert_eq!(judged(exit(1), r#"{"outcome": "ack"}"#), None);
        assert_eq!(
            judged(exit(65), "\u{feff}{\"class\": \"Stock\"}\r\n"),
            is(Permanent, "Stock")
        );
        assert_eq!(
            judged(0, r#"{"outcome": "defer", "after": "2m"}"#),
            is(Defer(seconds(120)), "Exit0")
        );
        assert_eq!(
            judged(exit(2), r#"{"outcome": "retry", "after": 9}"#),
            is(NotBefore(seconds(9)), "Exit2")
        );
        assert_eq!(
            judged(0, r#"{"outcome": "discard"}"#).unwrap().0,
            Kind::Discard
        );
        assert_eq!(
            judged(9, r#"{"outcome": "discard"}"#),
            is(Transient, "Killed")
        );
    }

    #[test]
    fn a_file_that_is_not_understood_acks_nothing() {
        let large = format!("{{}}{}", " ".repeat(MAX_BYTES as usize));
        for file in [
            "",
            "{\"outc",
            r#"{"outcom": "park"}"#,
            r#"{"outcome": "prak"}"#,
            r#"{"outcome": "defer"}"#,
            r#"{"after": -1}"#,
            r#"{"error": "no"}"#,
            &large,
        ] {
            assert_eq!(
                judged(0, file),
                Some((Kind::Failure(Transient), "BadResult".to_owned()))
            );
        }
    }
}
