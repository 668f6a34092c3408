//! Running the `rehop` command, and the tests' other programs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use xtask::last_lines;

use crate::{PATIENCE, until};

/// A command about to run. [`Vhost::cli`](crate::Vhost::cli) gives one that is pointed at a broker.
#[must_use]
pub struct Cli {
    command: Command,
    /// `None` keeps standard input open.
    input: Option<Vec<u8>>,
}

/// A running program, killed on drop.
pub struct Running {
    child: Child,
    /// Kept apart, since waiting for the child would close it.
    _stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
}

/// What a program left behind.
#[derive(Debug)]
pub struct Finished {
    /// The exit code, or `None` where a signal ended it.
    pub code: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Cli {
    /// The `rehop` command, with no broker in its environment.
    pub fn new(arguments: &[&str]) -> Self {
        Self::program(Self::binary()).args(arguments)
    }

    /// Any other program, such as `env!("CARGO_BIN_EXE_name")`.
    pub fn program(path: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(path);
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("REHOP_") {
                command.env_remove(name);
            }
        }
        command.env_remove("RUST_LOG").env("NO_COLOR", "1");
        Self {
            command,
            input: Some(Vec::new()),
        }
    }

    /// The `rehop` command as this package builds it, so that it is never stale.
    pub fn binary() -> PathBuf {
        let this = std::env::current_exe().unwrap();
        let folders = this.ancestors().skip(1);
        let mut candidates = folders.map(|folder| folder.join("rehop-under-test"));
        let found = candidates.find(|path| path.is_file());
        found.expect("`rehop-under-test` is not built: run `cargo build -p rehop-tests`")
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Unsets an environment variable.
    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Gives it this on standard input, which is otherwise empty.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = Some(input.into());
        self
    }

    /// Keeps its standard input open, and empty, for as long as it is watched.
    pub fn open_stdin(mut self) -> Self {
        self.input = None;
        self
    }

    /// Runs it to its end.
    pub async fn run(self) -> Finished {
        self.spawn().wait().await
    }

    /// Starts it.
    pub fn spawn(mut self) -> Running {
        let command = self.command.stdin(Stdio::piped()).kill_on_drop(true);
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = child.unwrap_or_else(|error| {
            panic!("cannot run {:?}: {error}", command.as_std().get_program())
        });
        if let Some(input) = self.input {
            let mut stdin = child.stdin.take().unwrap();
            tokio::spawn(async move { stdin.write_all(&input).await });
        }
        Running {
            stdout: Capture::of(child.stdout.take().unwrap()),
            stderr: Capture::of(child.stderr.take().unwrap()),
            _stdin: child.stdin.take(),
            child,
        }
    }
}

impl Running {
    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id().expect("the program has ended")
    }

    /// The most resident memory that it has had, in KiB. `None` once it has ended.
    pub fn peak_kibibytes(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()?)).ok()?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(peak.trim_end_matches("kB").trim().parse().unwrap())
    }

    /// Whether it has not ended yet.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until it has printed `text` on either stream.
    pub async fn wait_for(&self, text: &str) {
        until(&format!("the program to print {text:?}"), async || {
            let closed = self.stdout.reader.is_finished() && self.stderr.reader.is_finished();
            let found = self.stdout().contains(text) || self.stderr().contains(text);
            assert!(found || !closed, "it ended without printing {text:?}");
            found
        })
        .await;
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id().cast_signed()), signal).unwrap();
    }

    /// Sends SIGTERM, and waits for its end.
    pub async fn terminate(self) -> Finished {
        self.signal(Signal::SIGTERM);
        self.wait().await
    }

    /// Sends SIGKILL unless it has ended, and waits for its end.
    pub async fn kill(mut self) -> Finished {
        let _ = self.child.start_kill();
        self.wait().await
    }

    /// Waits for its end.
    pub async fn wait(self) -> Finished {
        self.wait_within(PATIENCE).await
    }

    /// Waits for its end, with another deadline.
    pub async fn wait_within(mut self, limit: Duration) -> Finished {
        let status = timeout(limit, self.child.wait()).await;
        let status = status.unwrap_or_else(|_| panic!("waited {limit:?} for the program to end"));
        // The children of a killed program may hold the pipes open.
        let readers = async { tokio::join!(&mut self.stdout.reader, &mut self.stderr.reader) };
        let _ = timeout(Duration::from_secs(5), readers).await;
        Finished {
            code: status.unwrap().code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let [stdout, stderr] = [self.stdout(), self.stderr()].map(|text| last_lines(&text, 60));
            eprintln!("--- a running program's stdout\n{stdout}\n--- its stderr\n{stderr}");
        }
    }
}

impl Finished {
    /// Asserts exit code 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.transcript());
        self
    }

    /// Asserts that it printed `text` on either stream, however the lines were wrapped.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let unwrapped = |text: &str| {
            let words = text.split_whitespace().filter(|word| *word != "│");
            words.collect::<Vec<_>>().join(" ")
        };
        let transcript = self.transcript();
        let found = unwrapped(&transcript).contains(&unwrapped(text));
        assert!(found, "it did not say {text:?}{transcript}");
        self
    }

    /// Standard output as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.parse(&self.stdout)
    }

    /// Standard output as JSON Lines.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| self.parse(line)).collect()
    }

    fn parse(&self, text: &str) -> Value {
        serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}{}", self.transcript()))
    }

    fn transcript(&self) -> String {
        format!("\n--- 1\n{}--- 2\n{}", self.stdout, self.stderr)
    }
}

/// A stream that is read as it comes, so that the program never blocks on it.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut stream: impl AsyncRead + Send + Unpin + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = Arc::clone(&bytes);
        let reader = tokio::spawn(async move {
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(length @ 1..) = stream.read(&mut buffer).await {
                sink.lock().unwrap().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}
