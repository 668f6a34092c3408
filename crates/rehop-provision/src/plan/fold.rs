//! A new ladder as one line. Its parts follow from the file, so a reviewer need not read them.

use rehop_core::duration;
use rehop_model::{
    Role, Topology, WorkQueue,
    objects::{Binding, ObjectName},
};

use super::{PlanAction, PlanStep, wording};

/// The steps of one work queue, if they create its whole ladder.
pub(super) struct Folded<'a> {
    /// Whether the line stands for the work queue and its bindings too.
    pub(super) has_queue: bool,
    pub(super) line: String,
    pub(super) other_steps: Vec<&'a PlanStep>,
}

impl<'a> Folded<'a> {
    pub(super) fn of(name: &str, steps: &[&'a PlanStep], topology: &Topology) -> Option<Self> {
        let queue = topology.work_queue(name)?;
        let lot = queue.names().parked_queue();
        let is_plain = |step: &PlanStep| step.cautions.is_empty() && step.at_stake.is_none();
        let created = |wanted: &str| {
            steps.iter().find_map(|step| match &step.action {
                PlanAction::CreateQueue(name, queue) if name == wanted && is_plain(step) => {
                    Some(queue)
                }
                _ => None,
            })
        };
        created(&lot)?;
        let new_queue = created(name);
        let is_part = |object: ObjectName| {
            let origin = topology.origin(&object);
            origin.is_some_and(|it| {
                !matches!(
                    it.role,
                    Role::Declared | Role::WorkQueue | Role::TimerEntrance
                )
            })
        };
        let (mut feeds, mut other_steps, mut parts) = (Vec::new(), Vec::new(), 0);
        for &step in steps {
            match &step.action {
                _ if !is_plain(step) => other_steps.push(step),
                PlanAction::CreateQueue(queue, _) if queue == name => {}
                PlanAction::CreateQueue(..) | PlanAction::CreateExchange(..) => parts += 1,
                PlanAction::Bind(it) if is_part(ObjectName::Exchange(it.source.clone())) => {
                    parts += 1
                }
                PlanAction::Bind(it) if new_queue.is_some() => feeds.push(feed(it)),
                _ => other_steps.push(step),
            }
        }
        let ladder = format!("{}; {parts} parts", ladder(queue));
        let line = match new_queue {
            None => format!("+ ladder: {ladder}"),
            Some(new) => {
                let mut shown = new.clone();
                shown
                    .arguments
                    .retain(|name, value| !is_usual(name, &value.to_string()));
                let from = (!feeds.is_empty()).then(|| format!(" from {}", feeds.join(", ")));
                format!(
                    "+ queue {name} ({}){}: {ladder}",
                    wording::queue(&shown),
                    from.unwrap_or_default()
                )
            }
        };
        Some(Self {
            has_queue: new_queue.is_some(),
            line,
            other_steps,
        })
    }
}

fn ladder(queue: &WorkQueue) -> String {
    let delays: Vec<_> = queue
        .retry()
        .delays()
        .iter()
        .map(|it| duration::format(*it))
        .collect();
    let retries = match delays.is_empty() {
        true => "no retries".to_owned(),
        false => format!(
            "{} attempts with waits of {}",
            queue.retry().attempts(),
            delays.join(", ")
        ),
    };
    let kept = queue
        .retention()
        .map(|it| format!(" for {}", duration::format(it)));
    format!(
        "{retries}, then {}{}",
        queue.names().parked_queue(),
        kept.unwrap_or_default()
    )
}

fn feed(binding: &Binding) -> String {
    let arguments = wording::shown::arguments(&binding.arguments);
    let details = [&binding.key, &arguments]
        .into_iter()
        .filter(|it| !it.is_empty());
    match Vec::from_iter(details.map(String::as_str)).join(", ") {
        details if details.is_empty() => binding.source.clone(),
        details => format!("{} ({details})", binding.source),
    }
}

/// What every work queue gets unless its file says otherwise.
fn is_usual(argument: &str, value: &str) -> bool {
    match (argument, value.trim_matches('"')) {
        ("x-dead-letter-exchange", _)
        | ("x-dead-letter-strategy", "at-least-once")
        | ("x-overflow", "reject-publish") => true,
        ("x-delivery-limit", limit) => limit == WorkQueue::DEFAULT_DELIVERY_LIMIT.to_string(),
        _ => false,
    }
}
