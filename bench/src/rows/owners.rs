//! Planning a vhost that many owners share.

use std::{fmt::Write, time::Instant};

use anyhow::{Result, ensure};
use rehop_topology::Provisioner;

use crate::{
    Bench,
    table::{Table, Target::AtMost, Unit::Milliseconds},
};

const WORK_QUEUES: usize = 1_000;

/// Each contender has the vhost to itself, since the marks on the broker differ.
pub async fn plan(bench: &Bench, table: &mut Table) -> Result<()> {
    let contenders = [("30 owners", 30), ("one owner", 1)];
    for (name, owners) in contenders {
        bench.server.empty_vhost().await?.close().await?;
        let provisioner =
            Provisioner::new(bench.server.broker()?).with_management(bench.server.management()?);
        let text = folder(owners);
        provisioner.apply(&text.parse()?).await?;
        for _ in bench.turns(&[name]) {
            let started = Instant::now();
            let plan = provisioner.plan(&text.parse()?).await?;
            table.record_time(name, started.elapsed());
            ensure!(!plan.has_drift(), "the plan is not empty");
        }
    }
    table.compare(Milliseconds, contenders[0].0, contenders[1].0, AtMost(1.5))
}

/// A document for each owner. The first declares the exchange that all bind to.
fn folder(owners: usize) -> String {
    let mut text = String::new();
    for owner in 0..owners {
        let events = if owner == 0 {
            "type: topic"
        } else {
            "external: true"
        };
        let _ = writeln!(
            text,
            "---\nowner: team{owner}\ndefaults: {{type: classic, retry: {{delays: [5s]}}}}\n\
             exchanges: {{events: {{{events}}}}}\nqueues:"
        );
        for number in (owner..WORK_QUEUES).step_by(owners) {
            let binding = format!("{{exchange: events, key: kind{number}.*}}");
            let _ = writeln!(text, "  work{number}: {{bindings: [{binding}]}}");
        }
    }
    text
}
