//! One vhost's document.

use std::collections::{BTreeMap, BTreeSet};

use rehop_core::Names;
use rehop_model::{
    Policies, Role,
    arguments::{SUSPECT_ARGUMENT, binding_fault, exchange_fault},
    lookup::bindings_from,
    names::{TimerNames, is_built_in},
    objects::{
        ApplyTo, Arguments, Binding, Destination, Exchange, ExchangeKind, Objects, Policy,
        QueueKind, Value,
    },
    parts::{Part, Parts, Timer, TimerKind},
};

use super::{
    audit,
    yaml::{Map, Yaml},
};

const ALTERNATE: &str = "alternate-exchange";

pub(super) struct Writer<'a> {
    pub(super) objects: &'a Objects,
    pub(super) policies: &'a Policies<'a>,
    parts: &'a Parts<'a>,
    /// The work queues, delays and schedulers that are written as such.
    folded: &'a BTreeSet<&'a str>,
    audit: Option<Yaml>,
    inbound: BTreeMap<&'a Destination, Vec<&'a Binding>>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        objects: &'a Objects,
        policies: &'a Policies<'a>,
        parts: &'a Parts<'a>,
        folded: &'a BTreeSet<&'a str>,
    ) -> Self {
        let mut writer = Self {
            objects,
            policies,
            parts,
            folded,
            audit: audit::value(objects),
            inbound: BTreeMap::new(),
        };
        for binding in objects.bindings.iter() {
            if !writer.is_generated(binding) {
                writer
                    .inbound
                    .entry(&binding.destination)
                    .or_default()
                    .push(binding);
            }
        }
        writer
    }

    pub(super) fn document(&self, vhost: Option<&str>, owner: Option<&str>) -> String {
        let mut document = Map::default();
        document.set("version", 1);
        for (key, value) in [("vhost", vhost), ("owner", owner)] {
            document.set_if(value.is_some(), key, value.unwrap_or_default());
        }
        if let Some(audit) = &self.audit {
            document.set("audit", audit.clone());
        }
        document.set_filled("exchanges", self.exchanges());
        document.set_filled("queues", self.queues());
        document.set_filled("delays", self.timers(TimerKind::Delay));
        document.set_filled("schedulers", self.timers(TimerKind::Scheduler));
        document.set_filled("policies", self.user_policies());
        document.document()
    }

    /// A destination's bindings, and whether one of them has an argument that looks wrong.
    pub(super) fn bindings(&self, destination: &Destination) -> (Vec<Map>, bool) {
        let mut groups = BTreeMap::<(&str, &Arguments), Vec<&str>>::new();
        for binding in self.inbound.get(destination).into_iter().flatten() {
            groups
                .entry((&binding.source, &binding.arguments))
                .or_default()
                .push(&binding.key);
        }
        let mut arguments = groups.keys().flat_map(|(_, arguments)| *arguments);
        let suspect = arguments.any(|(name, value)| binding_fault(name, value).is_some());
        let entries = groups.into_iter().map(|((source, arguments), keys)| {
            let mut entry = Map::default();
            entry.set("exchange", source);
            match keys[..] {
                [key] => entry.set_if(!key.is_empty(), "key", key),
                _ => entry.set("keys", keys),
            }
            entry.set_filled("arguments", arguments);
            entry
        });
        (entries.collect(), suspect)
    }

    /// Whether a key that refers to an exchange may name this one.
    pub(super) fn can_name(&self, exchange: &str) -> bool {
        exchange.is_empty()
            || is_built_in(exchange)
            || self.objects.exchanges.contains_key(exchange)
    }

    pub(super) fn allow_suspect(suspect: bool, entry: &mut Map) {
        entry.set_if(suspect, "allow", vec![SUSPECT_ARGUMENT]);
    }

    /// Whether `retry`, `delays` or `schedulers` stands for this object.
    fn is_hidden(&self, part: Option<Part<'_>>) -> bool {
        part.is_some_and(|part| part.role != Role::WorkQueue && self.folded.contains(part.parent))
    }

    fn is_audit_log(&self, name: &str) -> bool {
        self.audit.is_some() && name == Names::AUDIT
    }

    fn is_generated(&self, binding: &Binding) -> bool {
        let source = self
            .parts
            .exchange(&binding.source)
            .filter(|part| self.is_hidden(Some(*part)));
        source.is_some_and(|source| {
            let inside = self
                .parts
                .get(&binding.destination.object())
                .is_some_and(|end| end.parent == source.parent);
            inside || matches!(source.role, Role::DueExchange | Role::RoutesExchange)
        })
    }

    fn exchanges(&self) -> Map {
        let mut entries = Map::default();
        for destination in self.inbound.keys() {
            if let Destination::Exchange(name) = destination
                && is_built_in(name)
            {
                entries.set(name, self.exchange(name, None));
            }
        }
        for (name, exchange) in &self.objects.exchanges {
            if !self.is_hidden(self.parts.exchange(name)) && !self.is_audit_log(name) {
                entries.set(name, self.exchange(name, Some(exchange)));
            }
        }
        entries
    }

    fn exchange(&self, name: &str, exchange: Option<&Exchange>) -> Map {
        let mut entry = Map::default();
        let (bindings, mut suspect) = self.bindings(&Destination::Exchange(name.to_owned()));
        if let Some(exchange) = exchange {
            entry.set("type", exchange.kind.name());
            entry.set_if(!exchange.durable, "durable", false);
            entry.set_if(exchange.auto_delete, "auto_delete", true);
            entry.set_if(exchange.internal, "internal", true);
            let mut arguments = exchange.arguments.clone();
            if let Some(alternate) = arguments.get(ALTERNATE).and_then(Value::as_text)
                && self.can_name(alternate)
            {
                entry.set("alternate_exchange", alternate);
                arguments.remove(ALTERNATE);
            }
            suspect |= arguments
                .iter()
                .any(|(name, value)| exchange_fault(name, value).is_some());
            entry.set_filled("arguments", &arguments);
        }
        entry.set_filled("bindings", bindings);
        Self::allow_suspect(suspect, &mut entry);
        entry
    }

    fn queues(&self) -> Map {
        let ladders: BTreeMap<_, _> = (self.parts.ladders.iter())
            .filter(|ladder| self.folded.contains(ladder.queue))
            .map(|ladder| (ladder.queue, ladder))
            .collect();
        let mut entries = Map::default();
        for (name, queue) in &self.objects.queues {
            if !self.is_hidden(self.parts.queue(name)) && !self.is_audit_log(name) {
                entries.set(
                    name,
                    self.queue(name, queue, ladders.get(name.as_str()).copied()),
                );
            }
        }
        entries
    }

    fn timers(&self, kind: TimerKind) -> Map {
        let mut entries = Map::default();
        for timer in &self.parts.timers {
            if let Some(entry) = timer_entry(timer, self.objects)
                && timer.kind == kind
                && self.folded.contains(timer.name)
            {
                entries.set(timer.name, entry);
            }
        }
        entries
    }

    fn user_policies(&self) -> Map {
        let mut entries = Map::default();
        for (name, policy) in &self.objects.policies {
            let queue = Names::work_queue_of(name, Names::ladder_policy)
                .filter(|queue| self.folded.contains(queue));
            let attached = (queue.and_then(|queue| self.objects.queues.get(queue)))
                .is_some_and(|queue| !queue.arguments.contains_key("x-dead-letter-exchange"));
            entries.set_if(!attached, name, policy_entry(policy));
        }
        entries
    }
}

/// `None` if the objects are not bound as a delay's or a scheduler's are.
pub(super) fn timer_entry(timer: &Timer<'_>, objects: &Objects) -> Option<Map> {
    let names = TimerNames(timer.name);
    let (step, longest) = timer.times(objects)?;
    let (due, routes) = (
        names.due_exchange(),
        Destination::Exchange(names.routes_exchange()),
    );
    let (twins, targets): (Vec<_>, Vec<_>) =
        bindings_from(&objects.bindings, &due).partition(|binding| binding.destination == routes);
    let [target] = targets[..] else { return None };

    let mut entry = Map::default();
    let wait = match timer.kind {
        TimerKind::Delay => {
            entry.set("after", step);
            names.wait_queue(step)
        }
        TimerKind::Scheduler => {
            entry.set("resolution", step);
            entry.set("max", longest);
            names.level(step, 0)
        }
    };
    match &target.destination {
        Destination::Queue(queue) => entry.set("queue", queue.as_str()),
        Destination::Exchange(name) => {
            entry.set("exchange", name.as_str());
            let would_get_twin = objects.exchanges.get(name).is_some_and(|exchange| {
                !matches!(exchange.kind, ExchangeKind::Plugin(_))
                    && !exchange.arguments.contains_key(ALTERNATE)
            });
            entry.set_if(would_get_twin && twins.is_empty(), "keep_unroutable", false);
        }
    }
    let wait = objects
        .queues
        .get(&wait)
        .filter(|wait| wait.kind != QueueKind::Stream)?;
    if let Some(key) = wait
        .arguments
        .get("x-dead-letter-routing-key")
        .filter(|_| timer.kind == TimerKind::Delay)
    {
        entry.set("key", key);
    }
    entry.set_if(wait.kind != QueueKind::Quorum, "type", wait.kind.name());
    Some(entry)
}

fn policy_entry(policy: &Policy) -> Map {
    let mut entry = Map::default();
    entry.set("pattern", policy.pattern.as_str());
    let apply_to = serde_json::json!(policy.apply_to);
    entry.set_if(
        policy.apply_to != ApplyTo::All,
        "apply_to",
        apply_to.as_str().unwrap_or_default(),
    );
    entry.set_if(policy.priority != 0, "priority", policy.priority);
    entry.set("definition", &policy.definition);
    entry
}
