//! A plan as a diff for people.

use std::{
    collections::BTreeMap,
    fmt::{self, Display, Formatter},
};

use rehop_core::text::escape;
use rehop_model::Topology;

use super::{Conflict, NoteKind, Plan, PlanNote, PlanStep, StepKind, count, fold::Folded, shown};

/// What is said under one work queue, timer or declared object.
#[derive(Default)]
struct Group<'a> {
    conflicts: Vec<&'a Conflict>,
    steps: Vec<&'a PlanStep>,
    notes: Vec<&'a PlanNote>,
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, None)
    }
}

struct FoldedPlan<'a>(&'a Plan, &'a Topology);

impl Display for FoldedPlan<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.write(f, Some(self.1))
    }
}

impl Plan {
    /// As `Display`, but with one line for each new ladder of the topology that it was made from.
    #[doc(hidden)]
    pub fn folded(&self, topology: &Topology) -> String {
        FoldedPlan(self, topology).to_string()
    }

    fn write(&self, f: &mut Formatter<'_>, fold_by: Option<&Topology>) -> fmt::Result {
        write!(f, "Plan for vhost {}", escape(&self.vhost))?;
        if let Some(cluster) = &self.cluster {
            write!(f, " on {}", escape(cluster))?;
        }
        if let Some(version) = &self.broker_version {
            write!(f, ", RabbitMQ {version}")?;
        }
        writeln!(f)?;
        let mut follows_new_queue = false;
        for (name, mut group) in self.groups() {
            let folded = fold_by.and_then(|topology| Folded::of(name, &group.steps, topology));
            let is_new_queue = folded.as_ref().is_some_and(|it| it.has_queue);
            if !is_new_queue {
                writeln!(f, "\n{}", escape(name))?;
            } else if !follows_new_queue {
                writeln!(f)?;
            }
            if let Some(folded) = folded {
                let indent = if is_new_queue { "" } else { "  " };
                writeln!(f, "{indent}{}", escape(&folded.line))?;
                group.steps = folded.other_steps;
            }
            group.fmt(f)?;
            follows_new_queue = is_new_queue;
        }
        if !self.settled_groups.is_empty() {
            writeln!(
                f,
                "\n= as in the file: {}",
                escape(&shown::some_of(&self.settled_groups))
            )?;
        }
        self.fmt_policies(f)?;
        let general = self.notes.iter().filter(|note| note.group.is_none());
        for (index, note) in general.enumerate() {
            let gap = if index == 0 { "\n" } else { "" };
            writeln!(f, "{gap}{} {note}", label(note.kind))?;
        }
        write!(f, "\n{}", self.totals())
    }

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
        let some = |number: usize, words: &str| (number > 0).then(|| format!("{number} {words}"));
        for (kind, verb) in [
            (StepKind::Create, "to create"),
            (StepKind::Change, "to change"),
            (StepKind::Migrate, "to migrate"),
            (StepKind::Retire, "to retire"),
            (StepKind::Prune, "to prune"),
        ] {
            let steps = self.steps.iter().filter(|step| step.kind == kind);
            parts.extend(some(steps.count(), verb));
        }
        if parts.is_empty() {
            parts.push("Nothing to change".to_owned());
        }
        let extra = self.notes.iter().filter(|it| it.kind == NoteKind::Extra);
        parts.extend(some(extra.count(), "extra"));
        let unchanged = self.unchanged.len() + self.unchanged_bindings;
        format!("{}, {unchanged} unchanged.", parts.join(", "))
    }
}

impl Display for Group<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const DETAIL: &str = "      ";
        for conflict in &self.conflicts {
            let rule = conflict.rule.map_or(String::new(), |it| format!(" [{it}]"));
            writeln!(f, "  ! {}{rule}", escape(&conflict.message))?;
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
        NoteKind::Permissions => "permissions:",
    }
}
