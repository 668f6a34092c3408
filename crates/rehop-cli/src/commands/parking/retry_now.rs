//! `rehop retry-now`.

use std::io;

use rehop_core::text::escape;
use rehop_parking::{ParkingLot, Preview};
use serde_json::json;

use super::{
    Interrupt,
    args::{AuditArgs, MessageArgs},
    explain, print,
    progress::{Display, print_report, print_stop},
};
use crate::{
    exit::{Exit, Result},
    terminal::{note, print_json, say},
};

/// Send messages that wait for a retry back now, with the attempts that they have left
///
/// It lists what waits on each rung, and asks. A message leaves its rung only after its copy is
/// confirmed, and the run stops when too many fail again.
#[derive(Debug, clap::Args)]
#[command(
    mut_arg("queue", |it| it.help("The work queue")),
    mut_arg("from", |it| it.hide(true)),
    mut_arg("to", |it| it.hide(true)),
    after_help = "\
Examples:
  rehop retry-now orders --dry-run
  rehop retry-now orders --header tenant=acme --rate 50 --note 'fixed by 4f2a9c1'"
)]
pub(crate) struct RetryNow {
    /// Messages a second; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = rehop_parking::Replay::DEFAULT_RATE)]
    rate: u32,

    /// Only list what would move
    #[arg(long)]
    dry_run: bool,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    messages: MessageArgs,

    #[command(flatten)]
    audit: AuditArgs,
}

impl RetryNow {
    pub(crate) async fn run(self) -> Result {
        let (lot, mut filter) = self.messages.open().await?;
        self.audit.check_place(&lot).await?;
        let (lot, interrupt) = Interrupt::guard(lot)?;
        let mut rungs = Vec::new();
        for rung in lot.rungs().await.map_err(explain)? {
            let preview = rung.preview(&filter).await.map_err(explain)?;
            interrupt.check()?;
            filter.limit = filter.limit.map(|limit| limit - preview.matched);
            rungs.push((rung, preview));
        }
        if self.dry_run {
            return self.dry_run(&rungs);
        }
        rungs
            .iter()
            .try_for_each(|(rung, it)| print::waiting(&mut io::stderr(), rung, it))?;
        rungs.retain(|(_, preview)| preview.matched > 0);
        let count: u64 = rungs.iter().map(|(_, preview)| preview.matched).sum();
        let question = format!("Retry {count} message(s) now?");
        interrupt.confirm(&question, self.yes || count == 0).await?;

        let (audit, mut reports) = (self.audit.log()?, Vec::new());
        for (rung, preview) in &rungs {
            note!("from {}:", escape(rung.lot().queue()));
            let retrying = rung.retry_now(preview, &audit).rate(self.rate);
            let report = Display::run(retrying, true).await?;
            if !self.json {
                print_report(&report)?;
            }
            print_stop(&report);
            let has_stopped = report.stopped.is_some();
            reports.push(report);
            if has_stopped {
                break;
            }
        }
        let retried: u64 = reports.iter().map(|report| report.replayed).sum();
        match self.json {
            true => print_json(&json!({"selected": count, "retried": retried, "rungs": reports}))?,
            false => say!("\nSent {retried} of {count} waiting message(s) back.")?,
        }
        Ok(Exit::failed_if(
            !reports.iter().all(|report| report.passed()),
        ))
    }

    fn dry_run(&self, rungs: &[(ParkingLot, Preview)]) -> Result {
        if self.json {
            let matched: u64 = rungs.iter().map(|(_, preview)| preview.matched).sum();
            let rungs: Vec<_> = rungs
                .iter()
                .map(|(rung, it)| print::with_rung(rung, it))
                .collect();
            print_json(&json!({"matched": matched, "rungs": rungs}))?;
        } else {
            rungs
                .iter()
                .try_for_each(|(rung, it)| print::waiting(&mut io::stdout(), rung, it))?;
        }
        note!("dry run; nothing was changed");
        Ok(Exit::Done)
    }
}
