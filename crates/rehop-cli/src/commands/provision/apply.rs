use std::{path::PathBuf, time::Duration};

use rehop_core::text::escape;
use rehop_topology::{ApplyReport, NoteKind, Plan, PreparedApply, Provisioner, Topology};
use serde_json::json;

use super::{
    progress::Display,
    record::{self, Record},
    target::{self, Target},
};
use crate::{
    exit::{Error, Exit, Result},
    terminal::{self, confirm, note, print_json, say},
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop apply rehop.yaml --url amqp://guest:guest@localhost
  rehop apply topology/ --prune --yes
  rehop apply rehop.yaml --migrate

Ctrl-C stops it before its next step. It is safe to kill, and to run again.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Do not ask before pruning or migrating
    #[arg(long, short)]
    yes: bool,

    /// Change nothing unless the plan still has this id, which `plan` prints
    #[arg(long, value_name = "ID")]
    expect: Option<String>,

    /// How long to wait for another apply in the same vhost [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = terminal::duration)]
    lock_timeout: Option<Duration>,

    /// Where to record a prune or a migration [default: ~/.local/state/rehop/audit.jsonl]
    #[arg(long, env = "REHOP_AUDIT_LOG", value_name = "FILE")]
    audit_log: Option<PathBuf>,

    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> Result {
    let (provisioner, topologies) = args.target.load()?;
    let display = Display::new();
    let record = Record::default();
    let (shown, recorded) = (display.clone(), record.clone());
    let provisioner = provisioner
        .with_lock_timeout(
            args.lock_timeout
                .unwrap_or(Provisioner::DEFAULT_LOCK_TIMEOUT),
        )
        .with_progress(move |progress| {
            recorded.add(progress);
            shown.show(progress);
        });

    // All vhosts are planned first, so that a conflict in one changes nothing in any.
    let mut prepared = Vec::new();
    for topology in &topologies {
        prepared.push(
            provisioner
                .prepare(topology)
                .await
                .map_err(target::explain)?,
        );
    }
    let plans: Vec<_> = prepared.iter().map(PreparedApply::plan).collect();
    if let Err(refusal) = agree(&args, &plans, &topologies).await {
        for one in prepared {
            one.abandon().await;
        }
        return Err(refusal);
    }

    let mut reports = Vec::new();
    let (stop, broker) = (terminal::stop_on_signal()?, args.target.broker()?);
    for one in prepared {
        let broker = broker.clone().with_vhost(one.plan().vhost())?;
        broker.identify().await;
        let audit = record::start_audit(args.audit_log.as_deref(), &broker, one.plan()).await?;
        let steps = one.plan().steps().len();
        let report = one.apply_until(stop.cancelled()).await;
        display.clear();
        record.end(audit, steps, &report).await;
        let report = report.map_err(target::explain)?;
        if !args.target.json {
            print_report(&report)?;
        }
        reports.push(report);
    }
    if args.target.json {
        print_json(&json!({ "vhosts": reports }))?;
    }
    let mut notes = reports.iter().flat_map(ApplyReport::notes);
    let has_warning = notes.any(|note| note.kind == NoteKind::Warning);
    Ok(Exit::failed_if(has_warning))
}

/// Shows the plans, and fails if they cannot go ahead or the user says no.
async fn agree(args: &Args, plans: &[&Plan], topologies: &[Topology]) -> Result<()> {
    let asks = plans.iter().any(|plan| plan.needs_consent());
    if !args.target.json {
        target::print(&args.target.text(plans, topologies))?;
    }
    if let Some(refusal) = refusal(args, plans) {
        if args.target.json {
            let unapplied = plans
                .iter()
                .map(|plan| json!({"plan": plan, "changes": 0, "notes": []}));
            print_json(&json!({ "vhosts": unapplied.collect::<Vec<_>>() }))?;
        }
        return Err(refusal);
    }
    if asks && args.target.json && !args.yes {
        plans.iter().for_each(|plan| note!("{plan}"));
    }
    confirm("Prune and migrate as shown?", args.yes || !asks).await
}

fn refusal(args: &Args, plans: &[&Plan]) -> Option<Error> {
    if plans.iter().any(|plan| !plan.conflicts().is_empty()) {
        let message = "nothing was changed, because of the plan's conflicts";
        return Some(Error::new(message).help("each conflict names its way out"));
    }
    let id = Plan::id_of(plans.iter().copied());
    let expected = args.expect.as_deref().filter(|it| *it != id)?;
    let message = format!("nothing was changed, because the plan is now {id}, not {expected:?}");
    Some(
        Error::new(message)
            .help("review it again; give `plan` the same --prune and --migrate as `apply`"),
    )
}

fn print_report(report: &ApplyReport) -> Result<()> {
    for note in report.notes() {
        let label = if note.kind == NoteKind::Kept {
            "kept"
        } else {
            "warning"
        };
        say!("{label}: {note}")?;
    }
    let vhost = escape(report.plan().vhost());
    Ok(match report.changes() {
        0 => say!("Nothing was changed in vhost {vhost}."),
        1 => say!("Applied 1 change to vhost {vhost}."),
        changes => say!("Applied {changes} changes to vhost {vhost}."),
    }?)
}
