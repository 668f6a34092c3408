use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};
use rehop_core::{Share, text::escape};
use rehop_parking::{
    Evidence, OrderBy, Phase, Preview, Progress, ReplayEvent, ReplayReport, Sample, SampleOutcome,
    Selection, Stop,
};

use super::{
    Interrupt,
    args::{AuditArgs, MessageArgs},
    explain, print,
};
use crate::{
    exit::{Exit, Result},
    terminal::{self, note, print_json, say},
};

/// How often progress is printed where there is no terminal for a bar.
const LOG_EVERY: Duration = Duration::from_secs(5);

/// Send parked messages back to the queue where they failed
///
/// It lists what would move, asks, and tries one sample of each failure group on the live handler.
/// The rest follow in parked order, until too many fail again. A failed check exits 1.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop replay orders --group 5d41402a --dry-run
  rehop replay orders --class Timeout --rate 50 --expect-cluster prod --note 'fixed by 4f2a9c1'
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

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    messages: MessageArgs,

    #[command(flatten)]
    audit: AuditArgs,
}

/// Shows a running replay on standard error.
struct Display {
    bar: ProgressBar,
    logged_at: Instant,
    has_previewed: bool,
}

impl Replay {
    pub(crate) async fn run(self) -> Result {
        let (lot, filter) = self.messages.open()?;
        self.audit.check_place(&lot).await?;
        let (lot, interrupt) = Interrupt::guard(lot)?;
        // With nobody to ask, the replay's own scan is the preview.
        let is_previewed = self.dry_run || !self.yes;
        let mut selection = Selection::from(&filter);
        if is_previewed {
            let preview = lot.preview(&filter).await.map_err(explain)?;
            interrupt.check()?;
            if self.dry_run {
                note_targets(&preview);
                return super::dry_run(&preview, self.json);
            }
            show_preview(&preview);
            let question = format!(
                "Replay {} message(s){}?",
                preview.matched,
                self.pace(&preview)
            );
            interrupt.confirm(&question, preview.matched == 0).await?;
            selection = Selection::from(&preview);
        }
        let audit = self.audit.log()?;
        let mut display = Display::new(is_previewed);
        let bar = display.bar.clone();
        let mut replay = (lot.replay(selection, &audit))
            .rate(self.rate)
            .sample(!self.no_sample)
            .max_failures(self.max_failures)
            .outcome_timeout(self.outcome_timeout)
            .settle(self.settle)
            .pass(self.pass)
            .observe(move |event| display.show(event));
        if let Some(key) = self.order_by {
            replay = replay.order_by(key);
        }
        if let Some(limit) = self.max_p95 {
            replay = replay.max_p95(limit);
        }
        let report = replay.run().await;
        bar.finish_and_clear();
        let report = report.map_err(explain)?;
        match self.json {
            true => print_json(&report)?,
            false => print_report(&report)?,
        }
        if let Some(stop) = &report.stopped {
            note!("stopped: {}", escape(&stop.to_string()));
            note!("   help: {}", advice(stop));
        }
        note!("run {} is in {}", report.id, audit.path().display());
        Ok(Exit::failed_if(!report.passed()))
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

impl Display {
    fn new(has_previewed: bool) -> Self {
        let style = ProgressStyle::with_template("{prefix:9} {wide_bar} {pos}/{len}  {msg}");
        Self {
            bar: ProgressBar::new(0).with_style(style.unwrap_or(ProgressStyle::default_bar())),
            logged_at: Instant::now(),
            has_previewed,
        }
    }

    fn show(&mut self, event: ReplayEvent<'_>) {
        match event {
            ReplayEvent::Progress(progress) => self.progress(progress),
            ReplayEvent::Selected(preview) if !self.has_previewed => {
                self.bar.suspend(|| show_preview(preview));
            }
            ReplayEvent::Sampled(sample) => {
                self.bar.suspend(|| note!("{}", escape(&describe(sample))))
            }
            ReplayEvent::Notice(text) => self.bar.suspend(|| note!("note: {}", escape(text))),
            _ => {}
        }
    }

    fn progress(&mut self, progress: Progress) {
        let phase = match progress.phase {
            Phase::Scanning => "scanning",
            Phase::Sampling => "sampling",
            Phase::Replaying => "replaying",
            _ => "settling",
        };
        let outcomes = format!(
            "{} succeeded, {} failed again",
            progress.succeeded, progress.failed_again
        );
        if !io::stderr().is_terminal() && self.logged_at.elapsed() >= LOG_EVERY {
            self.logged_at = Instant::now();
            note!(
                "{phase}: {} of {}, {outcomes}",
                progress.replayed,
                progress.selected
            );
        }
        self.bar.set_length(progress.selected);
        self.bar.set_position(progress.replayed);
        self.bar.set_prefix(phase);
        self.bar.set_message(outcomes);
    }
}

fn show_preview(preview: &Preview) {
    let _ = print::preview(&mut io::stderr(), preview);
    note_targets(preview);
}

fn note_targets(preview: &Preview) {
    for (queue, count) in &preview.targets {
        note!("{count} go to queue {}", escape(queue));
    }
    for (queue, count) in &preview.overridden {
        note!(
            "warning: --to overrides the origin of {count}, which failed in queue {}",
            escape(queue)
        );
    }
    for (why, count) in &preview.staying {
        note!("{count} stay: {}", escape(why));
    }
    match preview.without_target - preview.staying.values().sum::<u64>() {
        0 => {}
        unnamed => note!("{unnamed} name no queue, and stay; --to QUEUE sends them"),
    }
}

fn describe(sample: &Sample) -> String {
    let outcome = match (sample.outcome, sample.evidence) {
        (SampleOutcome::Succeeded, Evidence::Inferred) => "did not come back (inferred)",
        (SampleOutcome::Succeeded, _) => "succeeded",
        (SampleOutcome::Failed, Evidence::Inferred) => "or another sample came back (inferred)",
        (SampleOutcome::Failed, _) => "failed again",
        _ => "has no known outcome",
    };
    let error = sample
        .error
        .as_ref()
        .map(|error| format!(": {error}"))
        .unwrap_or_default();
    format!(
        "sample {} of group {} {outcome}{error}",
        sample.id, sample.group
    )
}

fn print_report(report: &ReplayReport) -> Result<()> {
    let rate = report
        .rate
        .map(|rate| format!(" at {rate:.1} a second"))
        .unwrap_or_default();
    say!(
        "\nReplayed {} of {} message(s){rate}.\n",
        report.replayed,
        report.selected
    )?;
    for check in &report.checks {
        say!(
            "{:7}  {:12}  {}",
            check.verdict,
            check.name,
            escape(&check.detail)
        )?;
    }
    Ok(())
}

fn advice(stop: &Stop) -> &'static str {
    match stop {
        Stop::SampleFailed => "fix the handler, or pick the groups that are fixed with --group",
        Stop::NoConsumer => "start a consumer, or pass --no-sample to replay without one",
        Stop::NoOutcome => "if the handler is slow or its queue is long, raise --outcome-timeout",
        Stop::TooManyFailures | Stop::ConsumerHalted => {
            "`rehop parked groups` shows why they failed"
        }
        Stop::Error(_) => "the rest is still parked; run it again once that is mended",
        _ => "the rest is still parked; run it again to go on",
    }
}
