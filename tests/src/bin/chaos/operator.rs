//! The operator, who replays, retries, changes the policy, migrates and renames while the traffic runs.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::options::Options;
use crate::run::Run;
use crate::{ATTEMPTS, EXCHANGE, QUEUE, fleet};

/// The topology file that was last applied, which is the one that consumers start with.
pub(crate) const DEPLOYED: &str = "deployed.yaml";
const WANTED: &str = "wanted.yaml";

/// The second repeats its last rung. Each last rung is long enough for `retry-now` to find messages.
const DELAYS: [&str; 3] = ["200ms, 400ms, 3s", "300ms, 2s", "200ms, 500ms, 4s"];
const DELIVERY_LIMITS: [u32; 2] = [10, 12];

const ROUND: [Job; 10] = [
    Job::RetryNow,
    Job::Replay,
    Job::ChangePolicy,
    Job::Migrate,
    Job::Rename,
    Job::Replay,
    Job::RetryNow,
    Job::ChangePolicy,
    Job::Replay,
    Job::RetryNow,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Job {
    Deploy,
    Replay,
    RetryNow,
    ChangePolicy,
    Migrate,
    Rename,
}

#[derive(Default)]
pub(crate) struct Operator {
    pub(crate) done: RefCell<BTreeMap<Job, usize>>,
    /// The messages that the replays and `retry-now` have reported as sent.
    pub(crate) sent: RefCell<BTreeMap<Job, u64>>,
    /// Runs of the CLI that failed or were killed, and were run again.
    pub(crate) reruns: Cell<usize>,
    /// The next run of the CLI that lasts this long is killed.
    kill_after: Cell<Option<Duration>>,
    /// How long the last run that succeeded took.
    last_took: Cell<Duration>,
}

impl Operator {
    /// Works until the traffic is over and each kind of job has been done.
    pub(crate) async fn work(&self, run: &Run<'_>, over: &CancellationToken) -> Result<()> {
        for job in ROUND.into_iter().cycle() {
            sleep(run.options.hold / 5).await;
            if over.is_cancelled() && self.count(Job::Rename) > 0 {
                break;
            }
            self.finish(run, job).await?;
        }
        Ok(())
    }

    /// Runs a job's command again and again until it succeeds, as a person would.
    pub(crate) async fn finish(&self, run: &Run<'_>, job: Job) -> Result<()> {
        let vhost = &run.stage.vhost;
        let next = |of| self.count(of) + usize::from(job == of);
        let (queue, former) = (
            queue_after(next(Job::Rename)),
            (job == Job::Rename).then(|| self.queue()),
        );
        let topology = topology(
            run.options,
            &queue,
            former,
            next(Job::ChangePolicy),
            next(Job::Migrate),
        );
        let wanted = vhost.write(WANTED, topology);
        let arguments: &[&str] = match job {
            Job::Deploy => &["apply", WANTED],
            // Poison fails again, and must not stop the replay.
            Job::Replay => &[
                "replay",
                &queue,
                "--yes",
                "--no-sample",
                "--max-failures",
                "100%",
                "--rate",
                "2000",
                "--json",
            ],
            Job::RetryNow => &["retry-now", &queue, "--yes", "--rate=0", "--json"],
            Job::ChangePolicy => &["apply", WANTED, "--prune", "--yes"],
            Job::Migrate | Job::Rename => &["apply", WANTED, "--migrate", "--yes"],
        };
        let deadline = Instant::now() + run.options.patience * 2;
        loop {
            let start = Instant::now();
            let mut cli = vhost
                .cli(arguments)
                .env("REHOP_URL", run.stage.urls())
                .env("REHOP_MANAGEMENT_URL", &run.stage.management_urls)
                .spawn();
            while cli.is_running() && Instant::now() < deadline {
                if self
                    .kill_after
                    .get()
                    .is_some_and(|after| start.elapsed() >= after)
                {
                    self.kill_after.set(None);
                    break;
                }
                sleep(Duration::from_millis(10)).await;
            }
            let finished = cli.kill().await;
            let report = serde_json::from_str::<Value>(&finished.stdout).unwrap_or_default();
            if let Some(sent) = report["replayed"].as_u64().or(report["retried"].as_u64()) {
                *self.sent.borrow_mut().entry(job).or_default() += sent;
            }
            if finished.code == Some(0) || job.has_run_its_course(&report) {
                self.last_took.set(start.elapsed());
                break;
            }
            let conflicts = finished
                .stdout
                .lines()
                .filter(|it| it.contains("cannot be"));
            let conflicts = String::from_iter(conflicts.map(|it| format!("{it}\n")));
            let said = conflicts + &xtask::last_lines(&finished.stderr, 3);
            let command = arguments.join(" ");
            let hopeful = Instant::now() < deadline && finished.code.is_none_or(|code| code == 1);
            ensure!(hopeful, "`rehop {command}` does not succeed:\n{said}");
            match finished.code {
                Some(_) => eprintln!("        `rehop {command}` failed:\n{said}"),
                None => eprintln!("        `rehop {command}` was killed"),
            }
            self.reruns.set(self.reruns.get() + 1);
            sleep(run.options.hold / 10).await;
        }
        std::fs::rename(wanted, vhost.folder().join(DEPLOYED))?;
        *self.done.borrow_mut().entry(job).or_default() += 1;
        if job == Job::Rename {
            (0..fleet::SIZE).for_each(|index| run.fleet.kill(index));
        }
        Ok(())
    }

    /// The work queue's name in the file that was last applied.
    pub(crate) fn queue(&self) -> String {
        queue_after(self.count(Job::Rename))
    }

    /// Waits until a run of the CLI has been killed part of the way through.
    pub(crate) async fn kill_one(&self, mut dice: fastrand::Rng, patience: Duration) -> Result<()> {
        let start = Instant::now();
        let mut after = self.last_took.get().mul_f64(dice.f64());
        let mut finished = self.total();
        self.kill_after.set(Some(after));
        while self.kill_after.get().is_some() {
            ensure!(
                start.elapsed() < patience,
                "no run of the CLI could be killed"
            );
            if self.total() > finished {
                (finished, after) = (self.total(), after / 2);
                self.kill_after.set(Some(after));
            }
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    fn count(&self, job: Job) -> usize {
        self.done.borrow().get(&job).copied().unwrap_or(0)
    }

    fn total(&self) -> usize {
        self.done.borrow().values().sum()
    }
}

impl Job {
    /// Messages that fail again make these exit 1, and may stop a `retry-now`.
    fn has_run_its_course(self, report: &Value) -> bool {
        match self {
            Self::Replay => report.is_object() && report["stopped"].is_null(),
            Self::RetryNow => report.is_object(),
            _ => false,
        }
    }
}

fn queue_after(renames: usize) -> String {
    match renames {
        0 => QUEUE.to_owned(),
        _ => format!("{QUEUE}{renames}"),
    }
}

/// A new delivery limit is a new argument, which only a migration can give to a queue.
fn topology(
    options: &Options,
    queue: &str,
    former: Option<String>,
    policy_changes: usize,
    migrations: usize,
) -> String {
    let delays = DELAYS[policy_changes % DELAYS.len()];
    let limit = DELIVERY_LIMITS[migrations % DELIVERY_LIMITS.len()];
    let order = match options.keys.is_some() && !options.unordered {
        true => "{by: routing-key}",
        false => "false",
    };
    let renamed = former.map_or(String::new(), |former| format!("renamed_from: {former}"));
    format!(
        "
owner: chaos
exchanges:
  {EXCHANGE}: {{type: topic}}
queues:
  {queue}:
    {renamed}
    bindings: [{{exchange: {EXCHANGE}, key: '#'}}]
    delivery_limit: {limit}
    order: {order}
    retry: {{delays: [{delays}], attempts: {ATTEMPTS}}}
"
    )
}
