//! A status as text.

use std::{
    io::{self, Write},
    iter::once,
};

use anstyle::{AnsiColor, Style};
use rehop_core::text::escape;
use rehop_monitor::{Alert, AlertState, QueueStatus, Severity, Status};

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
const UNKNOWN: &str = "?";

pub(super) fn status(status: &Status) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    for vhost in &status.vhosts {
        let queues = status.queues.iter().filter(|it| it.vhost == vhost.name);
        writeln!(out, "vhost {}", escape(&vhost.name))?;
        if queues.clone().next().is_none() {
            writeln!(out, "The file has no queue with a parking lot.")?;
        } else {
            let rows = once(HEADINGS.map(String::from)).chain(queues.clone().map(row));
            table::write(&mut out, &[1, 2, 3, 4, 5, 6], rows)?;
        }
        let mut notes = Vec::from_iter(vhost.error.clone());
        if let Some(why) = &vhost.drift_error {
            notes.push(format!("drift is unknown: {why}"));
        }
        for queue in queues {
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

fn row(queue: &QueueStatus) -> [String; 8] {
    let count = |count: Option<u64>| count.map_or(UNKNOWN.to_owned(), |count| count.to_string());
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
        match queue.parked {
            Some(0) => "-".to_owned(),
            _ => queue.oldest_parked_seconds.map_or(UNKNOWN.to_owned(), age),
        },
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
