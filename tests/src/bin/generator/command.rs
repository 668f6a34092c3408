//! Running one command of the binary under test, killing it, and judging how it ended.

use std::path::Path;
use std::time::{Duration, Instant};

use rehop_tests::{Cli, Finished, Running, Vhost};
use tokio::time::sleep;
use xtask::last_lines;

use crate::access::Access;
use crate::objects::Objects;

pub(crate) struct Rehop<'a> {
    pub(crate) binary: &'a Path,
    pub(crate) vhost: &'a Vhost,
    pub(crate) patience: Duration,
    pub(crate) start: Instant,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ending {
    /// It failed, and the vhost's objects are as they were.
    Refused,
    Finished,
    /// A migration has met what it cannot carry, and has taken everything back.
    Undone,
    /// Anything else, and why.
    Unfinished(String),
}

impl Rehop<'_> {
    pub(crate) fn spawn(&self, access: &Access, arguments: &[&str]) -> Running {
        let folder = self.vhost.folder();
        Cli::program(self.binary)
            .args(arguments)
            .current_dir(folder)
            .env("XDG_STATE_HOME", folder.join(".state"))
            .env("REHOP_URL", &access.url)
            .env("REHOP_MANAGEMENT_URL", &access.management_url)
            .spawn()
    }

    /// Waits for the command's end, and kills it once the patience has run out.
    pub(crate) async fn wait(&self, mut running: Running) -> Finished {
        watch(&mut running, self.patience, |_| false).await;
        running.kill().await
    }

    /// Kills the command a while after it has `begun`. One that a signal ended has no exit code.
    pub(crate) async fn kill(
        &self,
        mut running: Running,
        begun: impl Fn(&Running) -> bool,
        after: Duration,
    ) -> Finished {
        watch(&mut running, self.patience, begun).await;
        watch(&mut running, after, |_| false).await;
        running.kill().await
    }

    /// What a command said, for the report.
    pub(crate) fn transcript(&self, arguments: &[&str], finished: &Finished) -> String {
        let command = arguments.split(|word| *word == "--").next();
        let code = finished.code.map(|code| format!("exit {code}"));
        // A look prints messages, which the ledger judges.
        let stdout_lines = if arguments.contains(&"parked") { 0 } else { 40 };
        format!(
            "$ rehop {}: {} at {:.1?}\n{}\n{}",
            command.unwrap_or_default().join(" "),
            code.as_deref().unwrap_or("killed"),
            self.start.elapsed(),
            last_lines(&finished.stdout, stdout_lines),
            last_lines(&finished.stderr, 12),
        )
    }
}

/// Polls until `enough` holds, the command ends, or the time is up.
pub(crate) async fn watch(
    running: &mut Running,
    limit: Duration,
    enough: impl Fn(&Running) -> bool,
) {
    let start = Instant::now();
    while running.is_running() && !enough(running) && start.elapsed() < limit {
        // Short waits are precise, and long ones are cheap.
        let pause =
            (start.elapsed() / 20).clamp(Duration::from_millis(3), Duration::from_millis(50));
        sleep(pause).await;
    }
}

impl Ending {
    pub(crate) fn of(code: Option<i32>, before: &Objects, after: &Objects) -> Self {
        match code {
            Some(0) if after.temporary.is_empty() => Self::Finished,
            Some(0) => Self::Unfinished(format!("it succeeded, and left {:?}", after.temporary)),
            Some(1) if before == after => Self::Refused,
            Some(code) => Self::Unfinished(format!("it exited {code}{}", before.changes(after))),
            None => Self::Unfinished(format!("it did not end{}", before.changes(after))),
        }
    }
}
