//! Finds the ladders and error queues among a vhost's objects. Nothing here does I/O.

mod error_queues;
mod names;
mod scan_safety;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, time::Duration};

use rehop_check::{Checker, Finding};
use rehop_core::{BrokerVersion, Rung};
use rehop_model::{
    Alerts, Policies, QueueSettings, Role, Topology, VhostDefinitions,
    flow::Flow,
    objects::{ObjectName, Objects},
    parts::Parts,
    routing::Network,
    without_transients,
};

use crate::{
    Discovered, FoundBy,
    watched::{Ladder, WatchedQueue},
};

/// The sources that a status names for one error queue.
const SHOWN_SOURCES: usize = 20;

/// What is known of a vhost.
pub(crate) struct Input<'a> {
    pub(crate) vhost: &'a str,
    pub(crate) objects: &'a Objects,
    pub(crate) version: Option<BrokerVersion>,
    /// The file's own ladders are not discovered again, and what it allows is no finding.
    pub(crate) topology: Option<&'a Topology>,
    /// The queues that have a consumer other than rehop.
    pub(crate) consumed: &'a HashSet<String>,
}

pub(crate) struct Found {
    pub(crate) queues: Vec<WatchedQueue>,
    /// Errors come first.
    pub(crate) findings: Vec<Finding>,
}

pub(crate) fn discover(input: &Input<'_>) -> Found {
    let vhost = VhostDefinitions::of_objects(without_transients(input.objects));
    let objects = vhost.objects();
    let version = input.version.unwrap_or(Checker::DEFAULT_VERSION);
    let network = Network::new(objects, None, version);
    let (flow, parts) = (Flow::explore(&network), Parts::of(objects));
    let policies = Policies::live(objects, input.version);

    let origin = |object: &ObjectName| input.topology?.origin(object);
    let is_of_files_ladder = |name: &str| {
        origin(&ObjectName::Queue(name.to_owned()))
            .is_some_and(|origin| !matches!(origin.role, Role::Declared | Role::UnroutableQueue))
    };
    let watch = |name: &str, lot: &str, ladder, found_by, sources: &[&str]| {
        let outcomes = policies.queue_outcomes(lot, &objects.queues[lot]);
        let obstacle = scan_safety::obstacle(input, lot, &outcomes);
        WatchedQueue {
            name: name.to_owned(),
            ladder,
            retention: outcomes.iter().filter_map(retention).min(),
            alerts: Alerts::default(),
            discovered: Some(Discovered {
                found_by,
                sources: (sources.iter().take(SHOWN_SOURCES))
                    .map(|&name| name.to_owned())
                    .collect(),
                source_count: sources.len() as u64,
                policy_command: obstacle.as_ref().and_then(|it| it.policy_command.clone()),
                not_scanned: obstacle.map(|it| it.why),
            }),
        }
    };

    let ladders = parts.ladders.iter().map(|ladder| {
        let (delays, repeats) = ladder.delays(objects);
        let rungs = (1..).zip(delays).map(|(at, delay)| Rung::new(at, delay));
        let rungs: Vec<_> = rungs.collect();
        // How often the last rung repeats is the consumer's decision.
        let attempts = if repeats { 0 } else { rungs.len() as u32 + 1 };
        let lot = ladder.names().parked_queue();
        let found = Some(Ladder {
            prefix: ladder.prefix.to_owned(),
            rungs,
            attempts,
        });
        watch(ladder.queue, &lot, found, FoundBy::Ladder, &[])
    });
    let error_queues = error_queues::find(&flow, &parts, input.consumed);
    let error_queues =
        (error_queues.iter()).map(|it| watch(it.name, it.name, None, it.found_by, &it.sources));

    let mut findings = Checker::new(version).definitions(&vhost);
    findings.retain(|it| !origin(it.object()).is_some_and(|at| at.allows(it.rule().name())));
    Found {
        queues: (ladders.chain(error_queues))
            .filter(|queue| !is_of_files_ladder(&queue.name))
            .collect(),
        findings,
    }
}

/// How long a message stays before the broker takes it away.
fn retention(settings: &QueueSettings<'_>) -> Option<Duration> {
    Some(settings.message_ttl?.value)
}
