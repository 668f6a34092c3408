//! The four jobs: look, consume, prune and migrate.

use std::time::Duration;

use anyhow::Result;
use lapin::Channel;
use rehop_tests::{Finished, Proxy, Running};
use tokio::time::sleep;

use crate::access::Access;
use crate::command::{Ending, Rehop, watch};
use crate::fault::Kind;
use crate::file::{self, Edits};
use crate::history::{FEEDER, LOW_DELIVERY_LIMIT, OLD_EXCHANGE};
use crate::ledger::Home;
use crate::message::{PROGRAM, Route};
use crate::objects::Objects;
use crate::report::{Outcome, Report};
use crate::scenario::{Api, Consumer, Job, LookedAt, Old, OperatorPolicy, Step};
use crate::traffic::Traffic;
use crate::{DEAD_LETTERS, OLD, QUEUE};

pub(crate) const FILE: &str = "rehop.yaml";
const CONSUME: [&str; 10] = [
    "consume",
    QUEUE,
    "-f",
    FILE,
    "--concurrency",
    "2",
    "--",
    "sh",
    "-c",
    PROGRAM,
];
/// How long `rehop consume` may take to call its program, and how long it then runs.
const FIRST_CALL: Duration = Duration::from_secs(10);
const CONSUMING: Duration = Duration::from_millis(1200);

pub(crate) struct Steps<'a> {
    pub(crate) rehop: &'a Rehop<'a>,
    pub(crate) traffic: &'a Traffic<'a>,
    pub(crate) report: &'a mut Report,
    /// How many messages every look must see, since nothing takes them.
    pub(crate) parked: usize,
    pub(crate) edits: Edits,
    /// A `rehop consume` that stays for the later steps.
    pub(crate) consumer: Option<Running>,
}

/// A job's last exit code, and whether a kill came while it was under way.
struct Exit {
    code: Option<i32>,
    killed: bool,
}

impl Steps<'_> {
    /// Runs each step, up to the first that is left unfinished.
    pub(crate) async fn run(mut self) -> Result<()> {
        let (scenario, vhost) = (self.traffic.scenario, self.rehop.vhost);
        let mut before = Objects::of(vhost).await;
        for &step in &scenario.steps {
            let access = Access::to(vhost, scenario, step).await?;
            let exit = match step.job {
                Job::Look => self.look(step, access).await,
                Job::Consume => self.consume(step, &access).await,
                Job::Prune => self.prune(step, &access).await?,
                Job::Migrate => self.migrate(step, &access).await?,
            };
            let after = Objects::of(vhost).await;
            let changed = before != after;
            let ending = match (Ending::of(exit.code, &before, &after), step.job, changed) {
                (Ending::Finished, Job::Look | Job::Consume, true) => {
                    Ending::Unfinished(format!("it changed objects{}", before.changes(&after)))
                }
                (Ending::Finished, Job::Migrate, false) => {
                    Ending::Unfinished("it succeeded, and changed nothing".into())
                }
                (Ending::Unfinished(_), Job::Migrate, _)
                    if exit.code == Some(1) && after.temporary.is_empty() && self.was_undone() =>
                {
                    Ending::Undone
                }
                (ending, ..) => ending,
            };
            let unfinished = matches!(ending, Ending::Unfinished(_));
            self.report.add(Outcome {
                step,
                ending,
                killed: exit.killed,
                changed,
            });
            if unfinished {
                break;
            }
            before = after;
        }
        if let Some(running) = self.consumer.take() {
            self.stop(running).await;
        }
        Ok(())
    }

    fn was_undone(&self) -> bool {
        (self.report.transcripts.last()).is_some_and(|said| said.contains("was undone"))
    }

    fn note(&mut self, arguments: &[&str], finished: Finished) -> Finished {
        let transcript = self.rehop.transcript(arguments, &finished);
        self.report.transcripts.push(transcript);
        finished
    }

    async fn run_to_end(&mut self, access: &Access, arguments: &[&str]) -> Finished {
        let finished = self.rehop.wait(self.rehop.spawn(access, arguments)).await;
        self.note(arguments, finished)
    }

    /// Starts the command and kills it, if the step says so. Gives the exit of that try.
    async fn try_and_kill(
        &mut self,
        step: Step,
        access: &Access,
        arguments: &[&str],
        begun: impl Fn(&Running) -> bool,
    ) -> Option<Exit> {
        let kill = step.kill?;
        let running = self.rehop.spawn(access, arguments);
        let finished = self.rehop.kill(running, begun, kill.after).await;
        let code = self.note(arguments, finished).code;
        if code.is_none() {
            sleep(kill.pause).await;
        }
        Some(Exit {
            code,
            killed: code.is_none(),
        })
    }

    async fn look(&mut self, step: Step, mut access: Access) -> Exit {
        let scenario = self.traffic.scenario;
        let proxy = Proxy::to(&access.url).await;
        access.url = proxy.url().to_owned();
        let (arguments, connected) = (self.look_arguments(0), |_: &_| proxy.accepted() > 0);
        let first = self
            .try_and_kill(step, &access, &arguments, connected)
            .await;
        let looks = match scenario.operator_policy {
            Some(OperatorPolicy::LowDeliveryLimit) => LOW_DELIVERY_LIMIT + 2,
            _ => 2,
        };
        let mut code = Some(0);
        for number in 0..looks {
            if code == Some(0) {
                code = self.look_once(&access, number).await;
            }
        }
        let killed = first.is_some_and(|exit| exit.killed);
        Exit { code, killed }
    }

    fn look_arguments(&self, number: usize) -> Vec<&'static str> {
        let command = [&["list", "--json"][..], &["export"], &["groups", "--json"]][number % 3];
        let queue: &[_] = match self.traffic.scenario.looked_at {
            LookedAt::Lot => &[QUEUE],
            _ => &["--from", DEAD_LETTERS],
        };
        [&["parked"], command, queue].concat()
    }

    async fn look_once(&mut self, access: &Access, number: usize) -> Option<i32> {
        let arguments = self.look_arguments(number);
        let finished = self.run_to_end(access, &arguments).await;
        let seen = if arguments.contains(&"groups") {
            let summary: serde_json::Value = finished.stdout.parse().unwrap_or_default();
            summary["matched"].as_u64().unwrap_or(0) as usize
        } else {
            let lines = finished.stdout.lines();
            lines.filter(|line| line.contains(r#""id":"#)).count()
        };
        if finished.code == Some(0) && seen < self.parked {
            let (command, parked) = (arguments.join(" "), self.parked);
            let detail = format!("`{command}` succeeded, and saw {seen} of at least {parked}");
            self.report.faults.push(Kind::Hidden.because(detail));
        }
        finished.code
    }

    async fn consume(&mut self, step: Step, access: &Access) -> Exit {
        let calls = self.rehop.vhost.folder().join("calls");
        let called = |_: &Running| calls.exists();
        self.write_file(self.edits);
        let first = self.try_and_kill(step, access, &CONSUME, called).await;
        let killed = first.is_some_and(|exit| exit.killed);
        let _ = std::fs::remove_file(&calls);
        let mut running = self.rehop.spawn(access, &CONSUME);
        watch(&mut running, FIRST_CALL, called).await;
        watch(&mut running, CONSUMING, |_| false).await;
        let stays = self.traffic.scenario.consumer == Some(Consumer::Rehop);
        let code = if stays && running.is_running() {
            self.consumer = Some(running);
            Some(0)
        } else {
            self.stop(running).await
        };
        Exit { code, killed }
    }

    async fn stop(&mut self, mut running: Running) -> Option<i32> {
        if running.is_running() {
            running.signal(nix::sys::signal::Signal::SIGTERM);
        }
        let finished = self.rehop.wait(running).await;
        self.note(&CONSUME, finished).code
    }

    async fn prune(&mut self, step: Step, access: &Access) -> Result<Exit> {
        let traffic = self.traffic;
        let state = traffic.scenario.old.1;
        let mut holder = None;
        match state {
            Old::Ready | Old::AutoDelete | Old::Unacked | Old::Delayed => {
                traffic.fill_queue(OLD, 5).await;
            }
            Old::Parked => _ = traffic.fill_queue(&format!("{OLD}.parked"), 5).await,
            _ => {}
        }
        match state {
            Old::Unacked => holder = Some(self.hold(OLD).await?),
            Old::Delayed => give_back(self.hold(OLD).await?).await?,
            _ => {}
        }
        let late = async {
            if let Old::Late(after) = state {
                sleep(after).await;
                traffic.offer(Route::new(OLD_EXCHANGE, ""), Home::Old).await;
            }
            std::future::pending().await
        };
        let edits = Edits {
            pruned: true,
            ..self.edits
        };
        let exit = tokio::select! {
            exit = self.apply(step, access, "--prune", edits) => exit,
            never = late => never,
        };
        if let Some(channel) = holder {
            give_back(channel).await?;
        }
        if matches!(state, Old::DeadLetterTarget { .. }) {
            traffic.fill_queue(FEEDER, 3).await;
        }
        exit
    }

    async fn migrate(&mut self, step: Step, access: &Access) -> Result<Exit> {
        if self.traffic.scenario.queue.returned.is_some() {
            give_back(self.hold(QUEUE).await?).await?;
        }
        let edits = Edits {
            migrated: true,
            ..self.edits
        };
        self.traffic.migrating.set(true);
        let exit = self.apply(step, access, "--migrate", edits).await;
        self.traffic.migrating.set(false);
        exit
    }

    async fn apply(
        &mut self,
        step: Step,
        access: &Access,
        flag: &str,
        edits: Edits,
    ) -> Result<Exit> {
        let scenario = self.traffic.scenario;
        self.write_file(edits);
        let arguments = ["apply", FILE, flag, "--yes"];
        let planned = |running: &Running| !running.stdout().is_empty();
        let exit = match self.try_and_kill(step, access, &arguments, planned).await {
            Some(exit) if !exit.killed => exit,
            first => {
                let killed = first.is_some();
                if killed && step.job == Job::Migrate && scenario.looked_at == LookedAt::Lot {
                    let look = Step {
                        job: Job::Look,
                        api: Api::Up,
                        kill: None,
                    };
                    let operator = Access::to(self.rehop.vhost, scenario, look).await?;
                    self.look_once(&operator, 0).await;
                }
                let code = self.run_to_end(access, &arguments).await.code;
                Exit { code, killed }
            }
        };
        if exit.code == Some(0) {
            self.edits = edits;
        }
        Ok(exit)
    }

    fn write_file(&self, edits: Edits) {
        let text = file::text(self.traffic.scenario, edits);
        self.rehop.vhost.write(FILE, text);
    }

    /// Takes a queue's first messages unacked, as a client that is no consumer.
    async fn hold(&self, queue: &str) -> Result<Channel> {
        let channel = self.rehop.vhost.channel().await;
        for _ in 0..5 {
            channel.basic_get(queue.into(), Default::default()).await?;
        }
        Ok(channel)
    }
}

/// A closed channel counts as a failed delivery on every version, which a nack does not.
async fn give_back(channel: Channel) -> Result<()> {
    Ok(channel.close(200, "done".into()).await?)
}
