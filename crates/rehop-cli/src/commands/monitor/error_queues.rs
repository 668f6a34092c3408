//! `rehop parked` with no queue: every parking lot and error queue of the broker.

use std::{
    io::{self, Write},
    iter::once,
};

use rehop_broker::management::Management;
use rehop_core::text::escape;
use rehop_monitor::{Discovered, Monitor, QueueStatus, Status, shell_word};
use serde::Serialize;
use serde_json::json;

use super::print;
use crate::{
    broker_args::BrokerArgs,
    exit::{Exit, Result},
    table,
    terminal::{note, print_json},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(Serialize)]
struct Entry<'a> {
    vhost: &'a str,
    /// The queue that holds the messages.
    lot: String,
    /// The work queue, where the lot is rehop's.
    queue: Option<&'a str>,
    messages: Option<u64>,
    #[serde(flatten)]
    discovered: &'a Discovered,
    /// How to look into it.
    command: String,
}

impl Args {
    pub(crate) async fn run(self) -> Result {
        let broker = self.broker.broker(None)?;
        let management = Management::new(&broker, self.broker.management_url())?;
        let monitor = Monitor::new(&broker, &management, [])?;
        let status = monitor.with_discovery().without_scans().status().await;
        let entries: Vec<_> = status
            .queues
            .iter()
            .filter_map(|it| Entry::of(it, broker.vhost()))
            .collect();
        if self.json {
            let vhosts = status.vhosts.iter();
            let vhosts = vhosts.map(|it| json!({"name": it.name, "error": it.error}));
            print_json(&json!({"vhosts": Vec::from_iter(vhosts), "lots": entries}))?;
        } else {
            super::check_reached(&status)?;
            write(&mut io::stdout().lock(), &status, &entries)?;
            let read = status.vhosts.iter().filter(|it| it.error.is_none()).count();
            let found = entries.len();
            note!("{found} parking lot(s) and error queue(s) in {read} vhost(s)");
        }
        Ok(Exit::failed_if(!status.is_complete()))
    }
}

impl<'a> Entry<'a> {
    /// `home` is the URL's vhost.
    fn of(queue: &'a QueueStatus, home: &str) -> Option<Self> {
        let (name, word) = (queue.name.as_str(), shell_word(&queue.name));
        let is_own = !queue.is_error_queue();
        let words = match (is_own, name.starts_with('-')) {
            (true, false) => word.into_owned(),
            (true, true) => format!("-- {word}"),
            (false, false) => format!("--from {word}"),
            (false, true) => format!("--from={word}"),
        };
        let vhost = (queue.vhost != home).then(|| format!("--vhost={} ", shell_word(&queue.vhost)));
        Some(Self {
            vhost: &queue.vhost,
            lot: queue.lot.clone(),
            queue: is_own.then_some(name),
            messages: queue.parked,
            discovered: queue.discovered.as_ref()?,
            command: format!("rehop parked groups {}{words}", vhost.unwrap_or_default()),
        })
    }

    fn row(&self) -> [String; 4] {
        [
            self.lot.clone(),
            print::count(self.messages),
            (self.queue).map_or_else(|| print::sources(self.discovered), str::to_owned),
            self.command.clone(),
        ]
    }
}

fn write(out: &mut dyn Write, status: &Status, entries: &[Entry<'_>]) -> io::Result<()> {
    const HEADINGS: [&str; 4] = ["QUEUE", "MESSAGES", "FAILED IN", "TO LOOK INTO IT"];
    for entries in entries.chunk_by(|a, b| a.vhost == b.vhost) {
        writeln!(out, "vhost {}", escape(entries[0].vhost))?;
        let rows = once(HEADINGS.map(String::from)).chain(entries.iter().map(Entry::row));
        table::write(out, &[1], rows)?;
        for entry in entries.iter().filter(|it| it.messages != Some(0)) {
            print::not_scanned(out, &entry.lot, entry.discovered)?;
        }
        writeln!(out)?;
    }
    for vhost in &status.vhosts {
        if let Some(error) = &vhost.error {
            let (name, error) = (escape(&vhost.name), escape(error));
            writeln!(out, "vhost {name} cannot be read: {error}")?;
        }
    }
    Ok(())
}
