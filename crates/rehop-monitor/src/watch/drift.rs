//! How a vhost differs from its file.

use rehop_broker::Chain;
use rehop_provision::{NoteKind, Provisioner};

use super::VhostClients;

pub(super) const SHOWN: usize = 20;

/// One line for each difference, but for those of queues whose `drift` alert is off.
pub(super) async fn find(site: &VhostClients) -> Result<Vec<String>, String> {
    let provisioner =
        Provisioner::new(site.broker.clone()).with_management(site.management.clone());
    let plan = provisioner.plan(&site.topology).await;
    let plan = plan.map_err(|error| Chain(&error).to_string())?;
    let conflicts = plan
        .conflicts()
        .iter()
        .map(|it| (it.group.as_str(), it.message.clone()));
    let steps = plan
        .steps()
        .iter()
        .map(|step| (step.group(), step.to_string()));
    let extras = (plan.notes().iter())
        .filter(|note| note.kind == NoteKind::Extra)
        .map(|note| {
            (
                note.group.as_deref().unwrap_or_default(),
                note.message.clone(),
            )
        });
    let is_minded = |group| {
        site.topology
            .work_queue(group)
            .is_none_or(|queue| queue.alerts().drift)
    };
    let all = conflicts.chain(steps).chain(extras);
    Ok(all
        .filter(|(group, _)| is_minded(*group))
        .map(|(_, line)| line)
        .collect())
}
