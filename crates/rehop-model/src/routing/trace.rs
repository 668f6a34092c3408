//! One message's whole story: where it is delivered, and where each failure takes it.

use std::{
    collections::{BTreeSet, VecDeque},
    fmt,
};

use rehop_core::{duration, text::escape};
use serde::Serialize;

use super::{Cause, Envelope, Knowledge, Router};
use crate::{QueueSettings, Role, objects::QueueKind, parts::Parts};

/// Steps in one story; a scheduler and the longest ladder together take about a hundred.
const MAX_STEPS: usize = 200;

/// Where a message is delivered, and where it goes after each kind of failure there.
///
/// It displays as text that is safe to print, and serializes as the JSON of `rehop route`.
#[derive(Debug, Clone, Serialize)]
pub struct Trace {
    /// The queues that hold it in the end, after any delay or scheduler.
    queues: Vec<String>,
    delivery: Story,
    failures: Vec<Failure>,
}

#[derive(Debug, Clone, Serialize)]
struct Failure {
    queue: String,
    reason: &'static str,
    #[serde(skip)]
    verb: &'static str,
    #[serde(flatten)]
    story: Story,
}

#[derive(Debug, Clone, Default, Serialize)]
struct Story {
    steps: Vec<TraceStep>,
    /// It comes back to where it has been, and the steps go round.
    repeats: bool,
    /// There were too many steps to list.
    cut_short: bool,
}

#[derive(Debug, Clone, Default, Serialize)]
struct TraceStep {
    /// The queue that it dies in; none for the publish.
    from: Option<String>,
    reason: Option<&'static str>,
    #[serde(skip)]
    label: String,
    key: String,
    arrivals: Vec<Arrival>,
    /// Why it reaches no queue.
    lost: Option<String>,
    /// What the model cannot know.
    doubts: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
struct Arrival {
    exchanges: Vec<String>,
    queue: String,
    /// The broker drops this copy as a dead-letter cycle.
    cycle: bool,
}

/// A message that is about to be published, or to die in a queue.
type Move = (Envelope, Option<(usize, Cause)>);

impl Trace {
    /// Whether the message reaches a queue.
    pub fn is_delivered(&self) -> bool {
        !self.queues.is_empty()
    }
}

impl Router<'_> {
    /// Follows a message to its queues, and then through each way of dying in them.
    #[must_use]
    pub fn trace(&self, message: &Envelope) -> Trace {
        let queues = &self.network.queues;
        let parts = Parts::of(self.network.objects);
        let role = |queue: usize| parts.queue_role(queues[queue].name);
        let waits = |queue| role(queue).waits().then_some(Cause::Expired);
        let (delivery, resting) = self.follow((message.clone(), None), waits);

        let mut failures = Vec::new();
        for (home, message) in &resting {
            let node = &queues[*home];
            if node.queue.kind == QueueKind::Stream {
                continue;
            }
            for cause in Cause::possible(node.settings()) {
                let next = |queue: usize| match queue == *home {
                    true => Some(cause),
                    false => (queues[queue].is_timed() && role(queue) != Role::WorkQueue)
                        .then_some(Cause::Expired),
                };
                failures.push(Failure {
                    queue: node.name.to_owned(),
                    reason: cause.name(),
                    verb: cause.verb(),
                    story: self.follow((message.clone(), Some((*home, cause))), next).0,
                });
            }
        }
        Trace {
            queues: (resting.iter().map(|(id, _)| queues[*id].name.to_owned())).collect(),
            delivery,
            failures,
        }
    }

    /// `next` says how a message dies in a queue that it reaches, if it does not stay there.
    fn follow(
        &self,
        first: Move,
        next: impl Fn(usize) -> Option<Cause>,
    ) -> (Story, Vec<(usize, Envelope)>) {
        let (mut story, mut resting) = (Story::default(), Vec::new());
        let mut seen = BTreeSet::new();
        let mut open = VecDeque::from([first]);
        while let Some((message, death)) = open.pop_front() {
            if story.steps.len() == MAX_STEPS {
                story.cut_short = true;
                break;
            }
            let (step, sent, reached) = self.step(message, death);
            if !seen.insert((death, step.key.clone(), reached.clone())) {
                story.repeats = true;
                continue;
            }
            story.steps.push(step);
            for queue in reached {
                match next(queue) {
                    Some(cause) => open.push_back((sent.clone(), Some((queue, cause)))),
                    None => resting.push((queue, sent.clone())),
                }
            }
        }
        (story, resting)
    }

    fn step(
        &self,
        message: Envelope,
        death: Option<(usize, Cause)>,
    ) -> (TraceStep, Envelope, Vec<usize>) {
        let network = &self.network;
        let source = death.map(|(queue, cause)| (&network.queues[queue], cause));
        let mut step = TraceStep {
            from: source.map(|(node, _)| node.name.to_owned()),
            reason: source.map(|(_, cause)| cause.name()),
            label: source.map_or_else(String::new, |(node, cause)| label(node.settings(), cause)),
            key: message.key().to_owned(),
            ..TraceStep::default()
        };
        if source.is_some_and(|(node, _)| node.outcomes.len() > 1) {
            step.doubts
                .push("the broker may give this queue another policy".to_owned());
        }
        let sent = match death.map(|(queue, cause)| self.die(&message, queue, cause)) {
            Some(Some(dead)) => dead,
            Some(None) => {
                step.lost = Some("dropped: the queue has no dead-letter exchange".to_owned());
                return (step, message, Vec::new());
            }
            None => message,
        };
        sent.key().clone_into(&mut step.key);

        let walk = self.walk(&sent);
        let mut reached = Vec::new();
        for &(queue, last) in &walk.queues {
            let name = network.queues[queue].name;
            let cycle = sent.would_cycle(name, network.version);
            reached.extend((!cycle).then_some(queue));
            step.arrivals.push(Arrival {
                exchanges: network
                    .chain(&walk, last)
                    .into_iter()
                    .map(str::to_owned)
                    .collect(),
                queue: name.to_owned(),
                cycle,
            });
        }
        step.doubts.extend(network.doubts(&walk).map(|node| {
            let doubt = match node.knowledge {
                Knowledge::OneOf => "picks just one of its bindings",
                Knowledge::External => "is external, and may have other bindings",
                _ => "has a plugin's type, and may route in any way",
            };
            format!("`{}` {doubt}", node.name)
        }));
        if reached.is_empty() {
            let kept = source.is_some_and(|(node, _)| node.settings().dead_letters_at_least_once());
            let why = match walk.exchanges.last() {
                _ if !walk.queues.is_empty() => "it would go round a cycle".to_owned(),
                Some((id, _)) => format!("no binding of `{}` matches", network.exchanges[*id].name),
                None if sent.exchange().is_empty() => format!("no queue is named `{}`", step.key),
                None => format!("there is no exchange `{}`", sent.exchange()),
            };
            step.lost = Some(format!("{}: {why}", if kept { "stuck" } else { "dropped" }));
        }
        (step, sent, reached)
    }
}

fn label(settings: &QueueSettings<'_>, cause: Cause) -> String {
    match (cause, settings.message_ttl, settings.delivery_limit) {
        (Cause::Expired, Some(ttl), _) => format!("after {}", duration::format(ttl.value)),
        (Cause::DeliveryLimit, _, Some(limit)) => format!("delivery limit {}", limit.value),
        _ => cause.name().to_owned(),
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "When it is published:{}", self.delivery)?;
        for failure in &self.failures {
            let (verb, queue) = (failure.verb, escape(&failure.queue));
            write!(f, "\n\nIf it {verb} in {queue}:{}", failure.story)?;
        }
        Ok(())
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.steps {
            let start = match &step.from {
                Some(queue) => format!("{} ({}) -> ", escape(queue), step.label),
                None => String::new(),
            };
            for arrival in &step.arrivals {
                let exchanges = match arrival.exchanges.is_empty() {
                    true => "the default exchange".to_owned(),
                    false => arrival.exchanges.join(" -> "),
                };
                let (exchanges, queue) = (escape(&exchanges), escape(&arrival.queue));
                write!(f, "\n  {start}{exchanges} -> queue {queue}")?;
                match arrival.cycle {
                    true => f.write_str(", which is a cycle")?,
                    false => write!(f, ", key `{}`", escape(&step.key))?,
                }
            }
            if let Some(lost) = &step.lost {
                write!(f, "\n  {start}{}", escape(lost))?;
            }
            for doubt in &step.doubts {
                write!(f, "\n    note: {}", escape(doubt))?;
            }
        }
        if self.repeats {
            f.write_str("\n  and so on, until a consumer ends it")?;
        }
        if self.cut_short {
            write!(f, "\n  and more; only {MAX_STEPS} steps are shown")?;
        }
        Ok(())
    }
}
