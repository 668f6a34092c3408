//! A plan as a diff for people.

use std::{
    collections::BTreeMap,
    fmt::{self, Display, Formatter},
};

use rehop_core::{duration, text::escape};
use rehop_model::{
    objects::{Arguments, Binding, Exchange, OWNER_ARGUMENT, Policy, Queue, Value},
    owner,
};

use super::{Conflict, NoteKind, Plan, PlanNote, PlanStep, StepKind};

/// What is said under one work queue, timer or declared object.
#[derive(Default)]
struct Group<'a> {
    conflicts: Vec<&'a Conflict>,
    steps: Vec<&'a PlanStep>,
    notes: Vec<&'a PlanNote>,
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Plan for vhost {}", escape(&self.vhost))?;
        if let Some(cluster) = &self.cluster {
            write!(f, " on {}", escape(cluster))?;
        }
        if let Some(version) = &self.broker_version {
            write!(f, ", RabbitMQ {version}")?;
        }
        writeln!(f)?;
        for (name, group) in self.groups() {
            writeln!(f, "\n{}", escape(name))?;
            group.fmt(f)?;
        }
        if !self.settled_groups.is_empty() {
            writeln!(
                f,
                "\n= as in the file: {}",
                escape(&shown::some_of(&self.settled_groups))
            )?;
        }
        self.fmt_policies(f)?;
        let mut general = self
            .notes
            .iter()
            .filter(|note| note.group.is_none())
            .peekable();
        if general.peek().is_some() {
            writeln!(f)?;
        }
        for note in general {
            writeln!(f, "{} {note}", label(note.kind))?;
        }
        write!(f, "\n{}", self.totals())
    }
}

impl Plan {
    fn groups(&self) -> BTreeMap<&str, Group<'_>> {
        let mut groups = BTreeMap::<&str, Group<'_>>::new();
        for conflict in &self.conflicts {
            groups
                .entry(&conflict.group)
                .or_default()
                .conflicts
                .push(conflict);
        }
        for step in &self.steps {
            groups.entry(&step.group).or_default().steps.push(step);
        }
        for note in &self.notes {
            if let Some(group) = &note.group {
                groups.entry(group).or_default().notes.push(note);
            }
        }
        groups
    }

    fn fmt_policies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut alike = BTreeMap::<_, Vec<&str>>::new();
        for effect in &self.policies {
            let key = (&effect.after, &effect.before, &effect.sets);
            alike.entry(key).or_default().push(&effect.queue);
        }
        if !alike.is_empty() {
            writeln!(f, "\nPolicies that win")?;
        }
        for ((after, before, sets), queues) in alike {
            let winner = if sets.is_empty() { "none" } else { sets };
            let line = format!("{winner}: {}", shown::some_of(&queues));
            if after == before {
                writeln!(f, "  = {}", escape(&line))?;
            } else {
                let before = before.as_deref().unwrap_or("none");
                writeln!(f, "  ~ {} (until now {})", escape(&line), escape(before))?;
            }
        }
        Ok(())
    }

    fn totals(&self) -> String {
        let mut parts = Vec::new();
        if !self.conflicts.is_empty() {
            parts.push(count(self.conflicts.len(), "conflict"));
        }
        for (kind, verb) in [
            (StepKind::Create, "create"),
            (StepKind::Change, "change"),
            (StepKind::Migrate, "migrate"),
            (StepKind::Retire, "retire"),
            (StepKind::Prune, "prune"),
        ] {
            match self.steps.iter().filter(|step| step.kind == kind).count() {
                0 => {}
                steps => parts.push(format!("{steps} to {verb}")),
            }
        }
        if parts.is_empty() {
            parts.push("Nothing to change".to_owned());
        }
        match self
            .notes
            .iter()
            .filter(|note| note.kind == NoteKind::Extra)
            .count()
        {
            0 => {}
            extra => parts.push(format!("{extra} extra")),
        }
        let unchanged = self.unchanged.len() + self.unchanged_bindings;
        format!("{}, {unchanged} unchanged.", parts.join(", "))
    }
}

impl Display for Group<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const DETAIL: &str = "      ";
        for conflict in &self.conflicts {
            write!(f, "  ! {}", escape(&conflict.message))?;
            conflict
                .rule
                .map_or(Ok(()), |rule| write!(f, " [{rule}]"))?;
            writeln!(f)?;
            for difference in &conflict.differences {
                writeln!(f, "{DETAIL}{difference}")?;
            }
            writeln!(f, "{DETAIL}help: {}", escape(&conflict.help))?;
        }
        // Objects first: the order of execution mixes them with their bindings.
        let (objects, bindings): (Vec<&PlanStep>, Vec<_>) =
            self.steps.iter().partition(|step| step.object().is_some());
        for step in objects.into_iter().chain(bindings) {
            writeln!(f, "  {step}")?;
            for difference in &step.differences {
                writeln!(f, "{DETAIL}{difference}")?;
            }
            if let Some(load) = step.at_stake {
                writeln!(f, "{DETAIL}at stake: {load}")?;
            }
            for caution in &step.cautions {
                writeln!(f, "{DETAIL}note: {}", escape(caution))?;
            }
        }
        for note in &self.notes {
            writeln!(f, "  {} {note}", label(note.kind))?;
        }
        Ok(())
    }
}

fn label(kind: NoteKind) -> &'static str {
    match kind {
        NoteKind::Extra => "extra:",
        NoteKind::Kept => "kept:",
        NoteKind::Unseen => "not seen:",
        NoteKind::Warning => "warning:",
    }
}

/// `1 queue`, `2 queues`.
pub(crate) fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub(super) fn queue(queue: &Queue) -> String {
    let flags = [
        (!queue.durable, "transient"),
        (queue.auto_delete, "auto-delete"),
    ];
    described(queue.kind.name(), &flags, &queue.arguments)
}

pub(super) fn exchange(exchange: &Exchange) -> String {
    let flags = [
        (!exchange.durable, "transient"),
        (exchange.auto_delete, "auto-delete"),
        (exchange.internal, "internal"),
    ];
    described(exchange.kind.name(), &flags, &exchange.arguments)
}

pub(super) fn policy(policy: &Policy) -> String {
    let pattern = owner::unmarked_policy(policy).pattern;
    let head = format!(
        "{} matching {pattern}, priority {}",
        apply_to(policy),
        policy.priority
    );
    described(&head, &[], &policy.definition)
}

pub(crate) fn apply_to(policy: &Policy) -> String {
    let name = serde_json::to_value(policy.apply_to).unwrap_or_default();
    name.as_str().unwrap_or_default().to_owned()
}

pub(super) fn bindings(bindings: &[Binding]) -> String {
    let each: Vec<_> = bindings.iter().map(shown::binding).collect();
    shown::some_of(&each)
}

fn described(kind: &str, flags: &[(bool, &str)], arguments: &Arguments) -> String {
    let mut parts = vec![kind.to_owned()];
    parts.extend(
        flags
            .iter()
            .filter(|flag| flag.0)
            .map(|flag| flag.1.to_owned()),
    );
    parts.extend(settings(arguments));
    parts.join(", ")
}

fn settings(arguments: &Arguments) -> impl Iterator<Item = String> {
    let unmarked = arguments.iter().filter(|(name, _)| *name != OWNER_ARGUMENT);
    unmarked.map(|(name, value)| match value {
        Value::Integer(millis @ 0..) if name.ends_with("message-ttl") => {
            let time = std::time::Duration::from_millis(millis.unsigned_abs());
            format!("{name}={}", duration::format(time))
        }
        Value::Text(text) if !text.is_empty() => format!("{name}={text}"),
        value => format!("{name}={value}"),
    })
}

/// How objects are named in a plan's sentences.
pub(crate) mod shown {
    use rehop_model::objects::{Arguments, Binding, Destination, ObjectName};

    pub(crate) fn object(object: &ObjectName) -> String {
        match object {
            ObjectName::Exchange(name) => format!("exchange {name}"),
            ObjectName::Queue(name) => format!("queue {name}"),
            ObjectName::Policy(name) => format!("policy {name}"),
            other => other.name().to_owned(),
        }
    }

    pub(crate) fn destination(destination: &Destination) -> String {
        match destination {
            Destination::Queue(name) => format!("queue {name}"),
            Destination::Exchange(name) => format!("exchange {name}"),
        }
    }

    pub(crate) fn binding(binding: &Binding) -> String {
        let key = (!binding.key.is_empty()).then(|| format!("key {}", binding.key));
        let details: Vec<_> = key
            .into_iter()
            .chain(super::settings(&binding.arguments))
            .collect();
        let ends = format!(
            "binding {} -> {}",
            binding.source,
            destination(&binding.destination)
        );
        match details.is_empty() {
            true => ends,
            false => format!("{ends} ({})", details.join(", ")),
        }
    }

    pub(crate) fn arguments(arguments: &Arguments) -> String {
        super::settings(arguments).collect::<Vec<_>>().join(", ")
    }

    /// The first few, and how many more there are.
    pub(crate) fn some_of(names: &[impl AsRef<str>]) -> String {
        const SHOWN: usize = 12;
        let first: Vec<&str> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
        match names.len().saturating_sub(SHOWN) {
            0 => first.join(", "),
            more => format!("{} and {more} more", first.join(", ")),
        }
    }
}
