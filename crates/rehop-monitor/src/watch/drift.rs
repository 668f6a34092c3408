//! How a vhost differs from its file.

use rehop_broker::Chain;
use rehop_model::Topology;
use rehop_provision::{NoteKind, Provisioner};

use super::VhostClients;

pub(super) const SHOWN: usize = 20;

/// One line for each difference, but for those of queues whose `drift` alert is off.
pub(super) async fn find(site: &VhostClients, topology: &Topology) -> Result<Vec<String>, String> {
    let provisioner =
        Provisioner::new(site.broker.clone()).with_management(site.management.clone());
    let plan = provisioner.plan(topology).await;
    let plan = plan.map_err(|error| Chain(&error).to_string())?;
    let mut lines = Vec::new();
    let mut add = |group: &str, line| {
        let queue = topology.work_queue(group);
        if queue.is_none_or(|queue| queue.alerts().drift) {
            lines.push(line);
        }
    };
    for conflict in plan.conflicts() {
        add(&conflict.group, conflict.message.clone());
    }
    for step in plan.steps() {
        add(step.group(), step.to_string());
    }
    for note in plan.notes().iter().filter(|it| it.kind == NoteKind::Extra) {
        add(note.group.as_deref().unwrap_or(""), note.message.clone());
    }
    Ok(lines)
}
