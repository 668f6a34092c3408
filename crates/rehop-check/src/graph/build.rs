//! From a vhost's objects to boxes and arrows.

use std::collections::BTreeMap;

use rehop_core::duration::format;
use rehop_model::{
    Role,
    names::is_built_in,
    objects::{Binding, Destination},
    parts::{Part, Parts, TimerKind},
    routing::{Knowledge, Network, QueueNode, Routing},
};

use super::{Link, Node, Shape};

/// The keys that one arrow lists.
const MAX_LABELS: usize = 6;

type Place<'a> = (Shape, &'a str);

struct Builder<'n, 'a> {
    network: &'n Network<'a>,
    /// Empty where nothing is folded.
    parts: Parts<'a>,
    /// What a folded box says about its parts.
    summaries: BTreeMap<Place<'a>, String>,
    ids: BTreeMap<Place<'a>, usize>,
    nodes: Vec<Node>,
    labels: BTreeMap<(usize, usize, bool), Vec<String>>,
}

pub(super) fn build(network: &Network<'_>, folded: bool) -> (Vec<Node>, Vec<Link>) {
    let parts = if folded {
        Parts::of(network.objects)
    } else {
        Parts::default()
    };
    let mut builder = Builder {
        network,
        summaries: summaries(network, &parts),
        parts,
        ids: BTreeMap::new(),
        nodes: Vec::new(),
        labels: BTreeMap::new(),
    };
    for name in network.objects.exchanges.keys() {
        builder.node((Shape::Exchange, name));
    }
    for node in &network.queues {
        builder.node((Shape::Queue, node.name));
    }
    for binding in &network.objects.bindings {
        builder.binding(binding);
    }
    for node in &network.queues {
        builder.dead_letters(node);
    }
    for node in &network.exchanges {
        if let Some(alternate) = node
            .alternate
            .filter(|_| !is_built_in(node.name) || !node.bindings.is_empty())
        {
            builder.link(
                (Shape::Exchange, node.name),
                (Shape::Exchange, alternate.value),
                true,
                "alternate".to_owned(),
            );
        }
    }
    let links = builder
        .labels
        .into_iter()
        .map(|((from, to, dashed), mut lines)| {
            lines.dedup();
            if lines.len() > MAX_LABELS {
                let more = lines.drain(MAX_LABELS - 1..).count();
                lines.push(format!("and {more} more"));
            }
            Link {
                from,
                to,
                dashed,
                lines,
            }
        });
    (builder.nodes, links.collect())
}

impl<'a> Builder<'_, 'a> {
    fn binding(&mut self, binding: &'a Binding) {
        let source = self
            .network
            .exchange_id(&binding.source)
            .map(|id| &self.network.exchanges[id]);
        let label = match (
            self.parts.exchange(&binding.source).map(|part| part.role),
            source,
        ) {
            (Some(Role::RoutesExchange), _) => return,
            (Some(Role::DueExchange), _) => "when due".to_owned(),
            (Some(_), _) => format!("from {}", binding.source),
            (None, Some(source)) if source.routing == Routing::Headers => {
                let conditions =
                    binding
                        .arguments
                        .iter()
                        .map(|(name, value)| match value.as_text() {
                            Some(text) => format!("{name}={text}"),
                            None => format!("{name}={value}"),
                        });
                conditions.collect::<Vec<_>>().join(" ")
            }
            (None, _) => binding.key.clone(),
        };
        let end = match &binding.destination {
            Destination::Queue(name) => (Shape::Queue, name.as_str()),
            Destination::Exchange(name) => (Shape::Exchange, name.as_str()),
        };
        self.link((Shape::Exchange, &binding.source), end, false, label);
    }

    fn dead_letters(&mut self, node: &QueueNode<'a>) {
        for settings in &node.outcomes {
            let Some(exchange) = settings.dead_letter_exchange else {
                continue;
            };
            let mut label = "dead letters".to_owned();
            let end = match (exchange.value, settings.dead_letter_key) {
                ("", Some(key)) => (Shape::Queue, key.value),
                (name, key) => {
                    label.extend(key.map(|key| format!(" as {}", key.value)));
                    (Shape::Exchange, name)
                }
            };
            label.extend((node.outcomes.len() > 1).then_some(", if that policy wins"));
            self.link((Shape::Queue, node.name), end, true, label);
        }
    }

    fn link(&mut self, from: Place<'a>, to: Place<'a>, dashed: bool, label: String) {
        let inside = self.part(from).is_some();
        let (from, to) = (self.node(from), self.node(to));
        if from != to || !inside {
            let labels = self.labels.entry((from, to, dashed)).or_default();
            labels.extend((!label.is_empty()).then_some(label));
        }
    }

    fn part(&self, (shape, name): Place<'a>) -> Option<Part<'a>> {
        match shape {
            Shape::Queue => self.parts.queue(name),
            _ => self.parts.exchange(name),
        }
    }

    /// The box of an object, which is its parent's if it is folded.
    fn node(&mut self, place: Place<'a>) -> usize {
        let place = match self.part(place) {
            Some(part) if self.summaries.contains_key(&(Shape::Timer, part.parent)) => {
                (Shape::Timer, part.parent)
            }
            Some(part) => (Shape::Queue, part.parent),
            None => place,
        };
        if let Some(&id) = self.ids.get(&place) {
            return id;
        }
        let mut lines = self.describe(place);
        lines.extend(self.summaries.get(&place).cloned());
        self.nodes.push(Node {
            shape: place.0,
            lines,
        });
        self.ids.insert(place, self.nodes.len() - 1);
        self.nodes.len() - 1
    }

    fn describe(&self, (shape, name): Place<'a>) -> Vec<String> {
        let network = self.network;
        let detail = match shape {
            Shape::Timer => None,
            Shape::Exchange if name.is_empty() => return vec!["default exchange".to_owned()],
            Shape::Exchange => match (
                network.objects.exchanges.get(name),
                network.exchange_id(name),
            ) {
                (Some(exchange), _) => Some(exchange.kind.name().to_owned()),
                (None, Some(id)) => (network.exchanges[id].knowledge == Knowledge::External)
                    .then(|| "external".to_owned()),
                (None, None) => Some("MISSING".to_owned()),
            },
            Shape::Queue => Some(network.queue_id(name).map_or("MISSING".to_owned(), |id| {
                let node = &network.queues[id];
                let (ttl, max) = (node.settings().message_ttl, node.settings().max_length);
                let mut detail = node.queue.kind.name().to_owned();
                detail.extend(ttl.map(|ttl| format!(", TTL {}", format(ttl.value))));
                detail.extend(max.map(|max| format!(", at most {}", max.value)));
                detail
            })),
        };
        std::iter::once(name.to_owned()).chain(detail).collect()
    }
}

fn summaries<'a>(network: &Network<'a>, parts: &Parts<'a>) -> BTreeMap<Place<'a>, String> {
    let ladders = parts.ladders.iter().map(|ladder| {
        let (delays, repeats) = ladder.delays(network.objects);
        let delays: Vec<_> = delays.into_iter().map(format).collect();
        let summary = match (delays.is_empty(), repeats) {
            (true, _) => "parks failures".to_owned(),
            (false, true) => format!(
                "retries after {} (repeating), then parks",
                delays.join(", ")
            ),
            (false, false) => format!("retries after {}, then parks", delays.join(", ")),
        };
        ((Shape::Queue, ladder.queue), summary)
    });
    let timers = parts.timers.iter().map(|timer| {
        let summary = match (timer.kind, timer.times(network.objects)) {
            (TimerKind::Delay, Some((time, _))) => format!("delay of {}", format(time)),
            (TimerKind::Scheduler, Some((step, _))) => {
                format!("scheduler, in steps of {}", format(step))
            }
            (_, None) => "takes no messages".to_owned(),
        };
        ((Shape::Timer, timer.name), summary)
    });
    ladders.chain(timers).collect()
}
