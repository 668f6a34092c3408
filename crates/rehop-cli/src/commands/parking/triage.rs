use std::{
    io,
    iter::once,
    path::{Path, PathBuf},
    time::Duration,
};

use rehop_core::text::escape;
use rehop_parking::{AuditLog, Lot, ParkingLot, RuleReport, TriageReport};
use rehop_topology::{Escalation, TriageRule};

use super::{
    Interrupt,
    args::{AccessArgs, AuditArgs, state_folder},
    explain,
};
use crate::{
    exit::{self, Error, Exit, Result},
    table,
    terminal::{self, note, say},
    topology_args,
};

/// Replay, discard or escalate parked messages by the rules of a topology file
///
/// The first rule that matches takes a message. What none matches is escalated once, and stays.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop triage -f rehop.yaml --dry-run
  rehop triage -f rehop.yaml orders --every 5m --yes")]
pub(crate) struct Triage {
    /// Only these work queues [default: all that have triage rules]
    #[arg(value_name = "QUEUE")]
    queues: Vec<String>,

    /// The topology file or folder; repeat it for several
    #[arg(short, long = "file", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Run again this long after each round, until stopped
    #[arg(long, value_name = "TIME", value_parser = terminal::duration)]
    every: Option<Duration>,

    /// Only count what each rule would take
    #[arg(long)]
    dry_run: bool,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// Messages a second in replays; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = rehop_parking::Replay::DEFAULT_RATE)]
    rate: u32,

    /// Tell this webhook of unmatched messages [default: whom the last escalating rule tells]
    #[arg(
        long,
        env = "REHOP_ESCALATE_TO",
        hide_env_values = true,
        value_name = "URL"
    )]
    escalate_to: Option<String>,

    /// Keep archives and what was escalated here [default: ~/.local/state/rehop]
    #[arg(long, value_name = "FOLDER")]
    state: Option<PathBuf>,

    /// Print one line of JSON for each queue and round
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    access: AccessArgs,

    #[command(flatten)]
    audit: AuditArgs,
}

type Job = (ParkingLot, Vec<TriageRule>);

impl Triage {
    pub(crate) async fn run(self) -> Result {
        if self
            .every
            .is_some_and(|every| every < Duration::from_secs(1))
        {
            return Err(Error::usage(
                "--every is at least 1s: each round reads the whole lot",
            ));
        }
        let is_http = |url: &String| url.starts_with("http://") || url.starts_with("https://");
        if !self.escalate_to.iter().all(is_http) {
            return Err(Error::usage(
                "--escalate-to takes an http:// or https:// URL",
            ));
        }
        let (jobs, audit) = (self.jobs()?, self.audit.log()?);
        let folder = self
            .state
            .clone()
            .map_or_else(|| state_folder("--state"), Ok)?;
        for (lot, _) in &jobs {
            self.audit.check_place(lot).await?;
        }
        let interrupt = Interrupt::listen()?;
        let round = async |is_dry| self.round(&jobs, &folder, &audit, &interrupt, is_dry).await;
        let is_sound = |(lot, rules): &Job| lot.triage(rules, &folder, &audit).has_sound_rules();
        if !jobs.iter().all(is_sound) {
            round(true).await?;
            return Err(
                Error::new("a triage rule has a mistake, so no rule was applied")
                    .help("`rehop check` shows where it is"),
            );
        }
        if !self.dry_run && !self.yes {
            round(true).await?;
            interrupt.confirm("Apply these rules?", false).await?;
        }
        loop {
            let exit = round(self.dry_run).await?;
            let Some(pause) = self.every else {
                return Ok(Exit::failed_if(
                    exit != Exit::Done || interrupt.0.is_cancelled(),
                ));
            };
            // A signal is how a service ends, and no failure unless it has cut some work short.
            if interrupt.0.is_cancelled() {
                return Ok(exit);
            }
            if interrupt
                .0
                .run_until_cancelled(tokio::time::sleep(pause))
                .await
                .is_none()
            {
                return Ok(Exit::Done);
            }
        }
    }

    fn jobs(&self) -> Result<Vec<Job>> {
        let mut jobs: Vec<Job> = Vec::new();
        for topology in topology_args::load_all(&self.files)? {
            for queue in topology.work_queues() {
                let is_named = self.queues.iter().any(|name| name == queue.name());
                if is_named || (self.queues.is_empty() && !queue.triage().is_empty()) {
                    let lot = self
                        .access
                        .open(topology.vhost(), Lot::with_names(queue.names()))?;
                    jobs.push((
                        lot.with_mask(topology.mask(queue.name())),
                        queue.triage().to_vec(),
                    ));
                }
            }
        }
        let has = |name: &str| {
            jobs.iter()
                .any(|(lot, _)| lot.lot().work_queue() == Some(name))
        };
        if let Some(name) = self.queues.iter().find(|name| !has(name)) {
            return Err(Error::usage(format!("the file has no work queue {name:?}")));
        }
        match jobs.is_empty() {
            true => Err(Error::new("no queue in the file has triage rules")
                .help("add some under a queue's `triage` key; see docs/runbook.md")),
            false => Ok(jobs),
        }
    }

    /// One queue's failure is printed, and does not keep the others from their turn.
    async fn round(
        &self,
        jobs: &[Job],
        folder: &Path,
        audit: &AuditLog,
        interrupt: &Interrupt,
        is_dry: bool,
    ) -> Result {
        let mut exit = Exit::Done;
        for (lot, rules) in jobs.iter().take_while(|_| !interrupt.0.is_cancelled()) {
            let mut triage = (lot.triage(rules, folder, audit))
                .dry_run(is_dry)
                .rate(self.rate)
                .stop_on(interrupt.0.clone());
            if let Some(url) = &self.escalate_to {
                triage = triage.escalate_unmatched_to(Escalation::Webhook(url.clone()));
            }
            let report = triage.run().await;
            if !report.as_ref().is_ok_and(TriageReport::passed) {
                exit = Exit::Failed;
            }
            match report {
                Ok(report) if self.json => terminal::json_line(&mut io::stdout().lock(), &report)?,
                Ok(report) => print(&report)?,
                Err(error) => drop(exit::finish(Err(explain(error)))),
            }
        }
        if is_dry {
            note!("dry run; nothing was changed");
        }
        Ok(exit)
    }
}

fn print(report: &TriageReport) -> io::Result<()> {
    let row = |rule: &RuleReport| {
        [
            rule.name.clone(),
            rule.action.to_owned(),
            rule.due.to_string(),
            rule.done.to_string(),
            rule.waiting.to_string(),
            rule.problem.clone().unwrap_or_default(),
        ]
    };
    say!("\n{}: {} parked", escape(&report.lot), report.depth)?;
    let rules = report.rules.iter().chain([&report.unmatched]);
    let head = ["RULE", "ACTION", "DUE", "DONE", "WAITING", "PROBLEM"].map(String::from);
    table::write(&mut io::stdout(), &[], once(head).chain(rules.map(row)))
}
