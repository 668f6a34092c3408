//! Runs the user's program for one message.

use std::{
    ffi::OsString,
    io,
    pin::pin,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use rehop_consumer::{Failure, HandlerError, Message};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, Command},
};

use super::environment;
use crate::exit::{Error, Result};

/// `EX_DATAERR` of sysexits.h: the input is wrong.
const PARK_CODE: i32 = 65;
/// Where the system looks for a program when `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// A process that the program left behind may keep standard error open for ever.
const LAST_WORDS: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Program {
    path: OsString,
    arguments: Vec<OsString>,
}

/// Kills the program and all that it started, unless it has ended.
struct Group(Child);

impl Program {
    /// Fails if there is no such program, which would otherwise fail every message.
    pub(super) fn find(words: &[OsString]) -> Result<Self> {
        let (path, arguments) = words
            .split_first()
            .ok_or_else(|| Error::usage("no program is given"))?;
        let folders = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
        if which::which_in(path, Some(folders), ".").is_err() {
            return Err(Error::usage(format!(
                "cannot run \"{}\": no such program, or it is not executable",
                path.display()
            ))
            .help("check the name; a file in this folder needs ./ before it, and chmod +x"));
        }
        Ok(Self {
            path: path.clone(),
            arguments: arguments.to_vec(),
        })
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .kill_on_drop(true);
        // In a group of its own, Ctrl-C does not reach it, and it can finish its message.
        #[cfg(unix)]
        command.process_group(0);
        command
    }

    pub(super) async fn handle(
        self: Arc<Self>,
        message: Message,
    ) -> std::result::Result<(), HandlerError> {
        let mut last_words = Vec::new();
        let status = self
            .run(&message, &mut last_words)
            .await
            .map_err(|error| HandlerError::from(error).with_class("CannotRun"))?;
        if status.success() {
            return Ok(());
        }
        let text = String::from_utf8_lossy(&last_words);
        let text =
            &text[text.ceil_char_boundary(text.len().saturating_sub(Failure::MAX_TEXT_BYTES))..];
        let error = match text.trim() {
            "" => HandlerError::from(format!("the program ended with {status}")),
            text => HandlerError::from(text),
        };
        Err(match status.code() {
            Some(PARK_CODE) => HandlerError::permanent(error.with_class("Exit65")),
            Some(code) => error.with_class(&format!("Exit{code}")),
            None => error.with_class("Killed"),
        })
    }

    async fn run(&self, message: &Message, last_words: &mut Vec<u8>) -> io::Result<ExitStatus> {
        let mut command = self.command();
        environment::describe(&mut command, message);
        let mut group = Group(command.stderr(Stdio::piped()).spawn()?);
        let (stdin, stderr) = (group.0.stdin.take(), group.0.stderr.take());
        let feed = async {
            // A program need not read the body.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(message.body()).await;
            }
        };
        let mut pipes = pin!(async { tokio::join!(feed, relay(stderr, last_words)) });
        tokio::select! {
            status = group.0.wait() => {
                let _ = tokio::time::timeout(LAST_WORDS, pipes).await;
                status
            }
            _ = &mut pipes => group.0.wait().await,
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(id) = self.0.id().and_then(|id| i32::try_from(id).ok()) {
            let _ =
                nix::sys::signal::killpg(nix::unistd::Pid::from_raw(id), nix::sys::signal::SIGKILL);
        }
    }
}

/// Passes standard error on, and keeps its end.
async fn relay(stderr: Option<ChildStderr>, end: &mut Vec<u8>) {
    let Some(mut stderr) = stderr else { return };
    let (mut ours, mut chunk) = (tokio::io::stderr(), vec![0; 8192]);
    while let Ok(read @ 1..) = stderr.read(&mut chunk).await {
        end.extend_from_slice(&chunk[..read]);
        end.drain(..end.len().saturating_sub(Failure::MAX_TEXT_BYTES));
        let _ = ours.write_all(&chunk[..read]).await;
    }
    let _ = ours.flush().await;
}
