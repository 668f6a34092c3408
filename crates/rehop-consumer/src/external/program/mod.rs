//! A program that is run once for each message.

mod environment;
mod result;
mod watchdog;

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Seek, Write},
    pin::pin,
    process::{ExitStatus, Stdio},
    sync::Once,
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStderr, Command},
};

pub use self::watchdog::{Watchdog, watch};
use super::{Call, Care, External, Reply};
use crate::Message;

/// Where the system looks for a program when `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// A process that the program left behind may keep standard error open for ever.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// Enough for an exception and the stack below it.
const KEPT_OUTPUT_BYTES: usize = 64 << 10;

/// A program that exists, and its arguments.
#[derive(Debug)]
pub struct Program {
    path: OsString,
    arguments: Vec<OsString>,
}

/// A program as a handler.
#[derive(Debug)]
pub struct ProgramHandler {
    /// What is run.
    pub program: Program,
    /// Ends it if this process dies.
    pub watchdog: Watchdog,
    /// Takes the program's standard error, and never waits.
    pub log: fn(&[u8]),
}

/// Kills the program and all that it started, unless it has ended.
struct Group<'a> {
    leader: Child,
    id: u32,
    watchdog: &'a Watchdog,
}

impl Program {
    /// `None` if there is no such program, or it is not executable.
    pub fn find(path: &OsString, arguments: &[OsString]) -> Option<Self> {
        let folders = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
        which::which_in(path, Some(folders), ".").ok()?;
        Some(Self {
            path: path.clone(),
            arguments: arguments.to_vec(),
        })
    }

    /// In a process group of its own, so that Ctrl-C does not reach it, and it can finish.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        command
    }
}

impl External for ProgramHandler {
    fn prepare(&self, _: Care) -> BoxFuture<'_, Result<Call<'_>, String>> {
        let call: Call<'_> = Box::new(|message| self.handle(message).boxed());
        std::future::ready(Ok(call)).boxed()
    }
}

impl ProgramHandler {
    async fn handle(&self, message: Message) -> Reply {
        let mut command = self.program.command();
        environment::describe(&mut command, &message);
        // A read-only file system must not stop a program that writes no result.
        let folder = tempfile::Builder::new()
            .prefix("rehop-")
            .tempdir()
            .inspect_err(warn_of_no_folder);
        let result = folder
            .as_ref()
            .ok()
            .map(|folder| folder.path().join("result.json"));
        match &result {
            Some(path) => command.env(result::VARIABLE, path),
            None => command.env_remove(result::VARIABLE),
        };
        let mut last_words = Vec::new();
        match self.run(command, &message, &mut last_words).await {
            Ok(status) => Reply::Outcome(result::judge(status, &last_words, result.as_deref())),
            Err(error) => Reply::Unreached(format!(
                "cannot run {}: {error}",
                self.program.path.display()
            )),
        }
    }

    async fn run(
        &self,
        mut command: Command,
        message: &Message,
        last_words: &mut Vec<u8>,
    ) -> io::Result<ExitStatus> {
        let leader = command
            .stdin(whole_input(message.body())?)
            .stderr(Stdio::piped())
            .spawn()?;
        drop(command);
        let mut group = Group::new(leader, &self.watchdog);
        let mut relaying = pin!(self.relay(group.leader.stderr.take(), last_words));
        tokio::select! {
            status = group.leader.wait() => {
                let _ = tokio::time::timeout(LAST_WORDS, relaying).await;
                status
            }
            () = &mut relaying => group.leader.wait().await,
        }
    }

    /// Passes standard error on, and keeps its end.
    async fn relay(&self, stderr: Option<ChildStderr>, end: &mut Vec<u8>) {
        let Some(mut stderr) = stderr else { return };
        let mut chunk = vec![0; 8192];
        while let Ok(read @ 1..) = stderr.read(&mut chunk).await {
            end.extend_from_slice(&chunk[..read]);
            end.drain(..end.len().saturating_sub(KEPT_OUTPUT_BYTES));
            (self.log)(&chunk[..read]);
        }
    }
}

impl<'a> Group<'a> {
    fn new(leader: Child, watchdog: &'a Watchdog) -> Self {
        let id = leader.id().unwrap_or_default();
        watchdog.add(id);
        Self {
            leader,
            id,
            watchdog,
        }
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        if self.leader.id().is_some() {
            watchdog::kill_group(self.id);
        }
        self.watchdog.remove(self.id);
    }
}

/// A file, since a pipe would end early, and cleanly, if this process died while filling it.
fn whole_input(body: &[u8]) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    let mut file = File::from(nix::sys::memfd::memfd_create(
        "rehop-body",
        nix::sys::memfd::MFdFlags::MFD_CLOEXEC,
    )?);
    #[cfg(not(target_os = "linux"))]
    let mut file = tempfile::tempfile()?;
    file.write_all(body)?;
    file.rewind()?;
    Ok(file)
}

fn warn_of_no_folder(error: &io::Error) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing::warn!(%error, "cannot make a temporary folder, so programs get no {}; set TMPDIR", result::VARIABLE));
}
