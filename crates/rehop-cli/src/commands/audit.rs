//! `rehop audit`.

use std::{io, iter::once};

use jiff::Timestamp;
use rehop_broker::management::Management;
use serde_json::Value;

use super::parking::{LogArgs, explain, moment};
use crate::{
    broker_args::BrokerArgs,
    exit::{Exit, Result},
    table,
    terminal::{json_line, note},
};

/// Show who has replayed, discarded, edited or opened messages, newest first
///
/// It reads this machine's log and, where the topology has `audit`, the log that everyone shares.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop audit
  rehop audit orders --since 7d --json")]
pub(crate) struct Audit {
    /// Only the runs on this work queue or error queue
    queue: Option<String>,

    /// Only since then: an age such as 2h, or a time [default: the latest 10,000 shared entries]
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,

    /// The vhost, in place of the URL's
    #[arg(long)]
    vhost: Option<String>,

    /// Print a line of JSON for each run
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten)]
    broker: BrokerArgs,
}

impl Audit {
    pub(super) async fn run(self) -> Result {
        let broker = self.broker.broker_in(self.vhost.as_deref())?;
        let management = Management::new(&broker, self.broker.management_url()).ok();
        let log = self.log.open()?;
        let reading = log.runs_in(&broker, management.as_ref(), self.since);
        let mut found = reading.await.map_err(explain)?;
        if let Some(queue) = &self.queue {
            (found.runs).retain(|run| ["queue", "lot"].iter().any(|it| run["where"][it] == *queue));
        }
        let mut out = io::stdout().lock();
        if self.json {
            found
                .runs
                .iter()
                .try_for_each(|run| json_line(&mut out, run))?;
        } else if !found.runs.is_empty() {
            let head = ["TIME", "WHO", "ACTION", "QUEUE", "RESULT", "NOTE"].map(String::from);
            table::write(&mut out, &[], once(head).chain(found.runs.iter().map(row)))?;
        }
        match found.is_shared {
            true => note!("{} run(s)", found.runs.len()),
            false => note!(
                "{} run(s) from this machine; add `audit: true` to the topology to see everyone's",
                found.runs.len()
            ),
        }
        Ok(Exit::Done)
    }
}

fn row(run: &Value) -> [String; 6] {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let time = text(&run["time"]).parse::<Timestamp>();
    let action = match run["options"]["edited_by"].is_string() {
        true => "edit and replay".to_owned(),
        false => text(&run["action"]).replace('_', "-"),
    };
    [
        time.map(|time| format!("{time:.0}")).unwrap_or_default(),
        text(&run["who"]),
        action,
        text(&run["where"]["lot"]),
        result(run),
        text(&run["note"]),
    ]
}

fn result(run: &Value) -> String {
    let outcome = &run["outcome"];
    if run["action"] == "view" {
        return format!(
            "opened {}",
            run["filter"]["ids"][0].as_str().unwrap_or_default()
        );
    } else if outcome.is_null() {
        return "still running, or was killed".to_owned();
    }
    let counts = [
        ("replayed", "sent"),
        ("edited", "edited"),
        ("failed_again", "failed again"),
        ("discarded", "discarded"),
        ("imported", "imported"),
        ("changes", "changes"),
    ];
    let counts = counts.into_iter().filter_map(|(field, label)| {
        let count = outcome[field].as_u64().filter(|count| *count > 0)?;
        Some(format!("{count} {label}"))
    });
    let stop = outcome["stopped"]["reason"]
        .as_str()
        .or(outcome["error"].as_str().map(|_| "error"));
    let parts: Vec<_> = counts
        .chain(stop.map(|it| format!("stopped: {}", it.replace('_', " "))))
        .collect();
    match parts.is_empty() {
        true => "nothing moved".to_owned(),
        false => parts.join(", "),
    }
}
