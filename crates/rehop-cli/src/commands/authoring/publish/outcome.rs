use rehop_broker::{Chain, PublishError, RefusalKind, SendError};
use rehop_core::text::escape;
use serde::Serialize;

use crate::{
    exit::{Error, Exit, Result},
    terminal::{self, counted, say},
};

/// What became of the messages. It is also the JSON result.
#[derive(Default, Serialize)]
pub(super) struct Outcome {
    published: usize,
    /// The id of the one message, without `--lines`.
    message_id: Option<String>,
    failed: Vec<Failure>,
    /// The last line that was sent or tried. A new run can start after it.
    last_line: Option<u64>,
    #[serde(skip)]
    by_line: bool,
    #[serde(skip)]
    first_error: Option<SendError>,
}

#[derive(Serialize)]
struct Failure {
    line: u64,
    error: String,
    /// A queue may have the message after all.
    in_doubt: bool,
}

impl Outcome {
    pub(super) fn new(by_line: bool) -> Self {
        Self {
            by_line,
            ..Self::default()
        }
    }

    /// Notes one message's result, and says whether it succeeded.
    pub(super) fn record(&mut self, line: u64, result: Result<String, SendError>) -> bool {
        self.last_line = self.by_line.then_some(line);
        match result {
            Ok(id) => {
                self.published += 1;
                self.message_id = (!self.by_line).then_some(id);
                true
            }
            Err(error) => {
                self.failed.push(Failure {
                    line,
                    error: Chain(&error).to_string(),
                    in_doubt: error.is_in_doubt(),
                });
                self.first_error.get_or_insert(error);
                false
            }
        }
    }

    /// Prints the result. `read` is how the input ended; `None` where it was not read to its end.
    pub(super) fn finish(self, json: bool, read: Option<Result<()>>) -> Result {
        match &self.message_id {
            _ if json => terminal::print_json(&self)?,
            Some(id) => say!("published {}", escape(id))?,
            None if self.by_line => say!("published {}", counted(self.published, "message"))?,
            None => {}
        }
        let stopped = self
            .last_line
            .map(|line| format!("nothing after line {line} was sent"));
        match (&self.first_error, read) {
            (Some(error), _) => {
                let mut lines = vec![Chain(error).to_string()];
                lines.extend(stopped.map(|stopped| {
                    format!("not confirmed: line {}; {stopped}", self.failed_lines())
                }));
                let failure = Error::new(lines.join("\n"));
                Err(help(error).into_iter().fold(failure, Error::help))
            }
            (None, Some(read)) => read.map(|()| Exit::Done),
            (None, None) => Err(Error::new(format!(
                "interrupted; {}",
                stopped.as_deref().unwrap_or("nothing was sent")
            ))),
        }
    }

    /// The failed lines as ranges, such as `3, 7-9`.
    fn failed_lines(&self) -> String {
        let runs = self
            .failed
            .chunk_by(|a, b| a.line + 1 == b.line)
            .filter_map(|run| match run {
                [only] => Some(only.line.to_string()),
                [first, .., last] => Some(format!("{}-{}", first.line, last.line)),
                [] => None,
            });
        runs.collect::<Vec<_>>().join(", ")
    }
}

fn help(error: &SendError) -> Option<&'static str> {
    match error {
        SendError::Publish(PublishError::Refused(refusal))
            if refusal.kind == RefusalKind::NotFound =>
        {
            Some("check the name and the vhost, and run `rehop apply` first")
        }
        _ if error.is_in_doubt() => {
            Some("a queue may have it after all, so publishing it again may duplicate it")
        }
        _ if error.is_unroutable() => {
            Some("check --exchange and --key; `rehop route` says where a message would go")
        }
        _ => None,
    }
}
