//! A wait, a scan or a replay while it runs, and the report of a replay.

use std::{
    io::{self, IsTerminal},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};
use rehop_core::text::escape;
use rehop_parking::{
    Activity, Evidence, Phase, Preview, Progress, Replay, ReplayEvent, ReplayReport, Sample,
    SampleOutcome, Stop,
};

use super::{explain, print};
use crate::{
    exit::Result,
    terminal::{note, say},
};

/// How often progress is printed where there is no terminal for a bar.
const LOG_EVERY: Duration = Duration::from_secs(5);

/// Shows a running replay on standard error.
pub(super) struct Display {
    bar: ProgressBar,
    logged_at: Instant,
    has_previewed: bool,
}

impl Display {
    /// `has_previewed` says that its messages have been listed already.
    pub(super) async fn run(replay: Replay, has_previewed: bool) -> Result<ReplayReport> {
        let mut display = Self::new(has_previewed);
        let bar = display.bar.clone();
        let report = replay.observe(move |event| display.show(event)).run().await;
        bar.finish_and_clear();
        report.map_err(explain)
    }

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

pub(super) fn show_preview(preview: &Preview) {
    let _ = print::preview(&mut io::stderr(), preview);
    note_targets(preview);
}

pub(super) fn note_targets(preview: &Preview) {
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

/// Says whom a command waits for, at once and then now and again, and how far a long scan is.
pub(super) fn of_waits_and_scans() -> impl Fn(Activity<'_>) + Send + Sync {
    let said = Mutex::new((None, Instant::now()));
    move |activity| {
        let (was_waiting, at) = &mut *said.lock().unwrap_or_else(PoisonError::into_inner);
        let is_waiting = matches!(activity, Activity::Waiting { .. });
        let is_new = was_waiting.replace(is_waiting) != Some(is_waiting);
        let is_due = at.elapsed() >= LOG_EVERY;
        match activity {
            Activity::Waiting { holder } if is_new || is_due => {
                note!("waiting for {}", escape(holder))
            }
            Activity::Scanning { read: 0, .. } => {}
            Activity::Scanning { read, depth } if is_due => {
                note!("read {read} of {depth} message(s)")
            }
            _ => return,
        }
        *at = Instant::now();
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

pub(super) fn print_report(report: &ReplayReport) -> Result<()> {
    let rate = report
        .rate
        .map(|rate| format!(" at {rate:.1} a second"))
        .unwrap_or_default();
    say!(
        "\nReplayed {} of {} message(s){rate}.\n",
        report.replayed,
        report.selected
    )?;
    if let Some(archive) = &report.archive {
        say!(
            "{} were edited; the originals are in {}\n",
            report.edited,
            archive.display()
        )?;
    }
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

pub(super) fn print_stop(report: &ReplayReport) {
    if let Some(stop) = &report.stopped {
        note!("stopped: {}", escape(&stop.to_string()));
        note!("   help: {}", advice(stop));
    }
}

fn advice(stop: &Stop) -> &'static str {
    match stop {
        Stop::SampleFailed => "fix the handler, or pick the groups that are fixed with --group",
        Stop::NoConsumer => "start a consumer, or pass --no-sample to replay without one",
        Stop::NoOutcome => "if the handler is slow or its queue is long, raise --outcome-timeout",
        Stop::TooManyFailures | Stop::ConsumerHalted => {
            "`rehop parked groups` shows why they failed"
        }
        Stop::Error(_) => "the rest has not moved; run it again once that is mended",
        _ => "the rest has not moved; run it again to go on",
    }
}
