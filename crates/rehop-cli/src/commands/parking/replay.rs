use std::{io, path::PathBuf, time::Duration};

use rehop_core::Share;
use rehop_parking::{Keep, OrderBy, Preview, Selection, Transform};
use serde_json::json;

use super::{
    Interrupt,
    args::{AuditArgs, MessageArgs, state_folder},
    edits::{self, Edit},
    explain, print,
    progress::{Display, note_targets, print_report, print_stop, show_preview},
};
use crate::{
    exit::{Exit, Result},
    terminal::{self, note, print_json},
};

/// Send parked messages back to the queue where they failed
///
/// It lists what would move, asks, and tries one sample of each failure group on the live handler.
/// The rest follow in parked order, until too many fail again. A failed check exits 1.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop replay orders --group 5d41402a --dry-run
  rehop replay orders --class Timeout --rate 50 --expect-cluster prod --note 'fixed by 4f2a9c1'
  rehop replay orders --id o-1 --transform 'jq -c .quantity=1' --dry-run
  rehop replay --from legacy.dlq --order-by customer-id --yes --json")]
pub(crate) struct Replay {
    /// Messages a second; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = rehop_parking::Replay::DEFAULT_RATE)]
    rate: u32,

    /// Only list what would move
    #[arg(long)]
    dry_run: bool,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// Send no samples first; the only way to replay to a queue with no consumer
    #[arg(long)]
    no_sample: bool,

    /// Stop when more than this share of the latest 50 outcomes are failures; 100% never stops
    #[arg(long, value_name = "PERCENT", default_value = "20%")]
    max_failures: Share,

    /// Check that messages succeed in parked order within this header, or within `routing-key`
    #[arg(long, value_name = "KEY")]
    order_by: Option<OrderBy>,

    /// Check that the handler's 95th percentile time is at most this
    #[arg(long, value_name = "TIME", value_parser = terminal::duration)]
    max_p95: Option<Duration>,

    /// How long to wait for the handler's outcomes when none comes
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = terminal::duration)]
    outcome_timeout: Duration,

    /// Without the middleware: a message that has not come back after this long counts as handled
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = terminal::duration)]
    settle: Duration,

    /// Hand the lot back and take it again this often, to stay under the broker's consumer timeout
    #[arg(long, value_name = "TIME", default_value = "4m", value_parser = terminal::duration)]
    pass: Duration,

    /// Change each body with this shell command, from its standard input to its standard output
    #[arg(long, value_name = "PROGRAM", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    transform: Option<String>,

    /// With --transform: archive the originals to this new file [default: one in ~/.local/state/rehop/edited]
    #[arg(long, value_name = "FILE", requires = "transform")]
    archive: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    messages: MessageArgs,

    #[command(flatten)]
    audit: AuditArgs,
}

impl Replay {
    pub(crate) async fn run(self) -> Result {
        let (lot, filter) = self.messages.open().await?;
        self.audit.check_place(&lot).await?;
        let (lot, interrupt) = Interrupt::guard(lot)?;
        // With nobody to ask, the replay's own scan is the preview.
        let is_previewed = self.dry_run || !self.yes;
        let mut selection = Selection::from(&filter);
        let transform = self.transform.as_deref().map(Transform::command);
        if is_previewed {
            let preview = lot.preview(&filter).await.map_err(explain)?;
            let edits = match &transform {
                Some(transform) => Some(edits::try_first(&lot, &filter, transform).await?),
                None => None,
            };
            interrupt.check()?;
            if self.dry_run {
                note_targets(&preview);
                for warning in lot.check_targets(&preview).await.map_err(explain)? {
                    note!("warning: {}", rehop_core::text::escape(&warning));
                }
                return match edits {
                    Some(edits) => self.dry_run_with(&preview, &edits),
                    None => super::dry_run(&preview, self.json),
                };
            }
            show_preview(&preview);
            edits::print(&mut io::stderr(), &edits.unwrap_or_default())?;
            let question = format!(
                "Replay {} message(s){}?",
                preview.matched,
                self.pace(&preview)
            );
            interrupt.confirm(&question, preview.matched == 0).await?;
            selection = Selection::from(&preview);
        }
        let audit = self.audit.log()?;
        let mut replay = (lot.replay(selection, &audit))
            .rate(self.rate)
            .sample(!self.no_sample)
            .max_failures(self.max_failures)
            .outcome_timeout(self.outcome_timeout)
            .settle(self.settle)
            .pass(self.pass);
        if let Some(transform) = transform {
            let originals = match self.archive {
                Some(path) => Keep::File(path),
                None => Keep::InFolder(state_folder("--archive")?.join("edited")),
            };
            replay = replay.transform(transform, originals);
        }
        if let Some(key) = self.order_by {
            replay = replay.order_by(key);
        }
        if let Some(limit) = self.max_p95 {
            replay = replay.max_p95(limit);
        }
        let report = Display::run(replay, is_previewed).await?;
        match self.json {
            true => print_json(&report)?,
            false => print_report(&report)?,
        }
        print_stop(&report);
        note!("run {} is in {}", report.id, audit.path().display());
        Ok(Exit::failed_if(!report.passed()))
    }

    fn dry_run_with(&self, preview: &Preview, edits: &[Edit]) -> Result {
        if self.json {
            let mut all = json!(preview);
            all["edits"] = json!(edits);
            print_json(&all)?;
        } else {
            print::preview(&mut io::stdout(), preview)?;
            edits::print(&mut io::stdout(), edits)?;
        }
        note!(
            "dry run, with the transform tried on the first {}; nothing was changed",
            edits.len()
        );
        Ok(Exit::failed_if(edits::has_failure(edits)))
    }

    fn pace(&self, preview: &Preview) -> String {
        match preview.matched.checked_div(self.rate.into()) {
            Some(seconds) => {
                let time = rehop_core::duration::format(Duration::from_secs(seconds.max(1)));
                format!(" at {} a second, in about {time}", self.rate)
            }
            None => " with no rate limit".to_owned(),
        }
    }
}
