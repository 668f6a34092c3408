//! A status as text.

use std::{
    io::{self, Write},
    iter::once,
};

use anstyle::{AnsiColor, Style};
use rehop_core::text::escape;
use rehop_monitor::{
    Alert, AlertState, Discovered, QueueStatus, Severity, Status, VhostStatus, shell_word,
};

use crate::table::{self, age};

const HEADINGS: [&str; 8] = [
    "QUEUE",
    "READY",
    "UNACKED",
    "CONSUMERS",
    "PARKED",
    "OLDEST",
    "STUCK",
    "WAITING",
];
const ERROR_QUEUE_HEADINGS: [&str; 4] = ["ERROR QUEUE", "MESSAGES", "OLDEST", "FAILED IN"];
const UNKNOWN: &str = "?";
const SHOWN_SOURCES: usize = 3;
const SHOWN_FINDINGS: usize = 10;

pub(super) fn status(status: &Status) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    for vhost in &status.vhosts {
        let queues = status.queues.iter().filter(|it| it.vhost == vhost.name);
        writeln!(out, "vhost {}", escape(&vhost.name))?;
        let (errors, work): (Vec<_>, Vec<_>) = queues.clone().partition(|it| it.is_error_queue());
        if !work.is_empty() {
            let rows = once(HEADINGS.map(String::from)).chain(work.iter().copied().map(row));
            table::write(&mut out, &[1, 2, 3, 4, 5, 6], rows)?;
        }
        if !errors.is_empty() {
            let rows = errors.iter().copied().map(error_queue_row);
            let headings = ERROR_QUEUE_HEADINGS.map(String::from);
            table::write(&mut out, &[1, 2], once(headings).chain(rows))?;
        }
        if work.is_empty() && errors.is_empty() {
            let why = match vhost {
                VhostStatus { error: Some(_), .. } => "It cannot be read.",
                VhostStatus {
                    check_errors: Some(_),
                    ..
                } => "It has no ladder and no error queue.",
                _ => "The file has no queue with a parking lot.",
            };
            writeln!(out, "{why}")?;
        }
        let mut notes = Vec::from_iter(vhost.error.clone());
        if let Some(why) = &vhost.drift_error {
            notes.push(format!("drift is unknown: {why}"));
        }
        for queue in queues.clone() {
            if !queue.missing.is_empty() {
                notes.push(format!("the broker lacks {}", queue.missing.join(", ")));
            }
            if let Some(why) = &queue.scan_error {
                notes.push(format!("{} was not scanned: {why}", queue.name));
            }
        }
        for note in notes {
            writeln!(out, "note: {}", escape(&note))?;
        }
        for queue in queues.filter(|it| it.parked != Some(0)) {
            if let Some(discovered) = &queue.discovered {
                not_scanned(&mut out, &queue.name, discovered)?;
            }
        }
        findings(&mut out, vhost)?;
        writeln!(out)?;
    }
    if status.alerts.is_empty() {
        writeln!(out, "No alerts.")?;
    }
    let is_alike = |a: &Alert, b: &Alert| (a.kind, a.state) == (b.kind, b.state);
    for kind in status.alerts.chunk_by(is_alike) {
        for alert in kind {
            writeln!(out, "{}", line(alert, status.vhosts.len() > 1))?;
        }
        if kind[0].state == AlertState::Firing {
            writeln!(out, "{:9}{}", "", kind[0].help)?;
        }
    }
    Ok(())
}

pub(super) fn not_scanned(out: &mut dyn Write, queue: &str, found: &Discovered) -> io::Result<()> {
    if let Some(why) = &found.not_scanned {
        writeln!(
            out,
            "note: {} is not scanned: {}",
            escape(queue),
            escape(why)
        )?;
    }
    if let Some(command) = &found.policy_command {
        writeln!(out, "      This policy makes a look safe:")?;
        writeln!(out, "      {}", escape(command))?;
    }
    Ok(())
}

pub(super) fn count(count: Option<u64>) -> String {
    count.map_or(UNKNOWN.to_owned(), |count| count.to_string())
}

pub(super) fn sources(found: &Discovered) -> String {
    let shown = &found.sources[..found.sources.len().min(SHOWN_SOURCES)];
    match found.source_count - shown.len() as u64 {
        0 if shown.is_empty() => "-".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn findings(out: &mut dyn Write, vhost: &VhostStatus) -> io::Result<()> {
    for finding in vhost.findings.iter().take(SHOWN_FINDINGS) {
        writeln!(out, "{finding}\n      {}", finding.help())?;
    }
    let all = vhost.check_errors.unwrap_or(0) + vhost.check_warnings.unwrap_or(0);
    if let more @ 1.. = all.saturating_sub(SHOWN_FINDINGS as u64) {
        let vhost = shell_word(&vhost.name);
        let command = format!("rehop export --definitions --vhost={vhost} | rehop check -");
        writeln!(
            out,
            "and {more} more finding(s), which this lists: {command}"
        )?;
    }
    Ok(())
}

fn oldest(queue: &QueueStatus) -> String {
    match queue.parked {
        Some(0) => "-".to_owned(),
        _ => queue.oldest_parked_seconds.map_or(UNKNOWN.to_owned(), age),
    }
}

fn error_queue_row(queue: &QueueStatus) -> [String; 4] {
    let sources = queue.discovered.as_ref().map(sources).unwrap_or_default();
    [
        queue.name.clone(),
        count(queue.parked),
        oldest(queue),
        sources,
    ]
}

fn row(queue: &QueueStatus) -> [String; 8] {
    let rungs = queue.rungs.iter().map(|rung| {
        let mark = if rung.retired { " (retired)" } else { "" };
        format!("{}: {}{mark}", rung.delay, count(rung.waiting))
    });
    [
        queue.name.clone(),
        count(queue.ready),
        count(queue.unacked),
        count(queue.consumers),
        count(queue.parked),
        oldest(queue),
        count(queue.stuck),
        rungs
            .reduce(|all, rung| format!("{all}, {rung}"))
            .unwrap_or("-".to_owned()),
    ]
}

fn line(alert: &Alert, names_vhost: bool) -> String {
    let (label, style) = match (alert.state, alert.severity) {
        (AlertState::Firing, Severity::Critical) => ("FIRING", AnsiColor::Red.on_default().bold()),
        (AlertState::Firing, _) => ("FIRING", AnsiColor::Yellow.on_default().bold()),
        _ => ("pending", Style::new().dimmed()),
    };
    let vhost = match alert.queue {
        Some(_) if names_vhost => format!("vhost {}, ", escape(&alert.vhost)),
        _ => String::new(),
    };
    format!(
        "{style}{label:9}{style:#}{vhost}{alert} [{}]",
        alert.kind.name()
    )
}
