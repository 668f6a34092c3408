//! Changing a body on its way back.

use std::{io, process::Stdio, time::Duration};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use rehop_core::text::truncate;
use rehop_model::Mask;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt, copy, sink},
    process::{Child, Command},
    time::timeout,
};

use crate::{ParkedMessage, mask::unmask_edit, message::RawMessage};

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The most that any version of RabbitMQ takes by default.
const MAX_BODY_BYTES: u64 = 128 << 20;
const KEPT_ERROR_BYTES: u64 = 64 << 10;
const SHOWN_ERROR_BYTES: usize = 300;

/// How a replay changes bodies. See [`Replay::transform`](super::Replay::transform).
#[derive(Clone)]
pub struct Transform(Kind);

#[derive(Clone)]
enum Kind {
    Command(String),
    Edit(String),
}

/// A body before and after a transform.
#[derive(Debug)]
#[doc(hidden)]
#[non_exhaustive]
pub struct Change {
    pub before: Vec<u8>,
    /// Or why there is none.
    pub after: Result<Vec<u8>, String>,
}

/// Kills a program with all that it has started, unless it has ended well.
struct ProcessGroup(Option<Pid>);

impl Transform {
    /// Runs this with `sh -c` for each message, with the body on standard input, and takes its
    /// standard output. It has failed if it exits with an error, prints nothing, or takes over 10 seconds.
    pub fn command(line: impl Into<String>) -> Self {
        Self(Kind::Command(line.into()))
    }

    /// The text that someone has made of one message's body as a view showed it, markers included.
    #[doc(hidden)]
    pub fn edit(text: impl Into<String>) -> Self {
        Self(Kind::Edit(text.into()))
    }

    /// What it would make of this message, which must not be a masked copy.
    #[doc(hidden)]
    pub async fn try_on(&self, message: ParkedMessage) -> Change {
        let raw = message.into_restored().0;
        let after = self.apply(&raw, None).await;
        Change {
            before: raw.body,
            after,
        }
    }

    /// For the audit log. A command's words may be secret.
    pub(super) fn kind(&self) -> &'static str {
        match self.0 {
            Kind::Command(_) => "command",
            Kind::Edit(_) => "editor",
        }
    }

    pub(super) async fn apply(
        &self,
        raw: &RawMessage,
        mask: Option<&Mask>,
    ) -> Result<Vec<u8>, String> {
        match &self.0 {
            Kind::Command(line) => match timeout(TIME_LIMIT, run(line, &raw.body)).await {
                Ok(ran) => ran.map_err(|error| error.to_string()),
                Err(_) => Err(format!("it did not end within {TIME_LIMIT:?}")),
            },
            Kind::Edit(text) => Ok(edited(raw, text, mask)?.into()),
        }
    }
}

/// The body that an edit of this message stands for.
pub(crate) fn edited(
    raw: &RawMessage,
    text: &str,
    mask: Option<&Mask>,
) -> Result<String, &'static str> {
    match mask {
        _ if str::from_utf8(&raw.body).is_err() => {
            Err("its body is compressed or binary, so it cannot be edited as text")
        }
        Some(mask) => unmask_edit(&raw.properties, &raw.body, text, mask),
        None => Ok(text.to_owned()),
    }
}

impl std::fmt::Debug for Transform {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Transform({})", self.kind())
    }
}

async fn run(line: &str, body: &[u8]) -> io::Result<Vec<u8>> {
    let mut command = Command::new("sh");
    command.args(["-c", line]).process_group(0);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn()?;
    let mut group = ProcessGroup::of(&child);
    let (input, output, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let writing = async {
        // It need not read its input.
        if let Some(mut input) = input {
            let _ = input.write_all(body).await;
        }
    };
    let ((), output, errors) = tokio::join!(
        writing,
        read(output, MAX_BODY_BYTES + 1),
        read(errors, KEPT_ERROR_BYTES)
    );
    let (status, output, errors) = (child.wait().await?, output?, errors?);
    group.0 = None;
    let errors = String::from_utf8_lossy(&errors);
    let said = errors
        .trim()
        .lines()
        .last()
        .map(|line| format!(": {}", truncate(line, SHOWN_ERROR_BYTES)));
    let why = match output.len() as u64 {
        _ if !status.success() => format!("it ended with {status}{}", said.unwrap_or_default()),
        _ if output.trim_ascii().is_empty() && !body.trim_ascii().is_empty() => {
            "it printed nothing".to_owned()
        }
        ..=MAX_BODY_BYTES => return Ok(output),
        _ => format!("it printed more than {} MiB", MAX_BODY_BYTES >> 20),
    };
    Err(io::Error::other(why))
}

/// Keeps the start, and reads the rest so that the program can end.
async fn read(from: Option<impl AsyncRead + Unpin>, kept: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut from) = from {
        (&mut from).take(kept).read_to_end(&mut bytes).await?;
        copy(&mut from, &mut sink()).await?;
    }
    Ok(bytes)
}

impl ProcessGroup {
    fn of(leader: &Child) -> Self {
        Self(leader.id().map(|id| Pid::from_raw(id.cast_signed())))
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(id) = self.0 {
            let _ = killpg(id, Signal::SIGKILL);
        }
    }
}
