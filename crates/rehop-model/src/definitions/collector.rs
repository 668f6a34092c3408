//! Sorting entries into vhosts, as a broker that is given them would.

use std::collections::{BTreeMap, BTreeSet};

use rehop_core::BrokerVersion;

use super::{Definitions, Notes, VhostDefinitions, entries::Entry};
use crate::{
    LoadError, Location, Mistake,
    file::limits,
    objects::{Destination, ObjectName, QueueKind},
};

/// What an entry declares. Vhosts must be added first, and bindings last, since those of a queue
/// that is left out are left out too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Vhost,
    Exchange,
    Queue,
    Policy,
    OperatorPolicy,
    Parameter,
    Binding,
}

#[derive(Default)]
pub(super) struct Collector {
    /// The type of a queue that names none, in a vhost that names none.
    pub(super) default_kind: Option<QueueKind>,
    pub(super) notes: Notes,
    pub(super) mistakes: Vec<Mistake>,
    default_kinds: BTreeMap<String, QueueKind>,
    vhosts: BTreeMap<Option<String>, VhostDefinitions>,
    left_out_queues: BTreeSet<(Option<String>, String)>,
}

impl Collector {
    /// As on the broker, the first queue or exchange of a name stands, and the last policy.
    pub(super) fn add(
        &mut self,
        kind: Kind,
        entry: Entry<'_>,
        vhost: Option<&str>,
        at: &Location,
    ) -> Result<(), String> {
        let name = || entry.required("name");
        let object = match kind {
            Kind::Vhost => return self.add_vhost(entry),
            Kind::Binding => return self.add_binding(entry, vhost),
            Kind::Queue => self.add_queue(entry, vhost)?,
            Kind::Exchange => {
                let (name, exchanges) = (name()?, &mut self.vhost(vhost).objects.exchanges);
                if is_of_broker(name) {
                    return Ok(());
                }
                exchanges
                    .entry(name.to_owned())
                    .or_insert(entry.exchange()?);
                Some(ObjectName::Exchange(name.to_owned()))
            }
            Kind::Policy | Kind::OperatorPolicy => {
                Some(self.add_policy(kind, name()?, entry, vhost)?)
            }
            Kind::Parameter => self.add_parameter(entry, vhost)?,
        };
        if let Some(object) = object {
            let locations = &mut self.vhost(vhost).locations;
            locations.entry(object).or_insert_with(|| at.clone());
        }
        Ok(())
    }

    pub(super) fn refuse(&mut self, at: &Location, word: &str, entry: Entry<'_>, fault: &str) {
        let message = match entry.text("name") {
            Ok(Some(name)) => format!("{word} `{name}` cannot be read: {fault}"),
            _ => format!("this {word} cannot be read: {fault}"),
        };
        if self.mistakes.len() < limits::MISTAKES {
            let help = "mend the entry, or export the definitions again";
            self.mistakes.push(Mistake::at(at, message).with_help(help));
        }
    }

    /// `implied` names the vhost of a file that has no entries.
    pub(super) fn finish(
        mut self,
        version: Option<BrokerVersion>,
        implied: Option<&str>,
    ) -> Result<Definitions, LoadError> {
        if !self.mistakes.is_empty() {
            return Err(LoadError::new(self.mistakes));
        }
        if self.vhosts.is_empty() {
            self.vhost(implied);
        }
        Ok(Definitions {
            version,
            vhosts: self.vhosts.into_values().collect(),
            notes: self.notes,
        })
    }

    fn add_vhost(&mut self, entry: Entry<'_>) -> Result<(), String> {
        let name = entry.required("name")?;
        let notes = &mut self.vhost(Some(name)).notes;
        if let Some(kind) = entry.default_queue_kind() {
            if kind != QueueKind::Classic {
                let note = "each queue gets its own type, and the vhost's default is left out:";
                notes.add(note, kind.name());
            }
            self.default_kinds.insert(name.to_owned(), kind);
        }
        Ok(())
    }

    fn add_queue(
        &mut self,
        entry: Entry<'_>,
        vhost: Option<&str>,
    ) -> Result<Option<ObjectName>, String> {
        let name = entry.required("name")?;
        let default_kind = vhost.and_then(|vhost| self.default_kinds.get(vhost).copied());
        let queue = entry.queue(default_kind.or(self.default_kind))?;
        let temporary = is_of_broker(name) || entry.flag("exclusive", false)?;
        let target = self.vhost(vhost);
        let Some(queue) = queue.filter(|_| !temporary) else {
            let note = "server-named, exclusive or plugin queues are left out:";
            target.notes.add(note, name);
            (self.left_out_queues).insert((vhost.map(str::to_owned), name.to_owned()));
            return Ok(None);
        };
        if !target.objects.queues.contains_key(name) {
            if let Some(written) = entry.type_other_than(queue.kind) {
                let note = "the field `type` is ignored, as in the broker's import, which goes \
                    by the argument `x-queue-type`, in";
                target.notes.add(note, name);
                (target.ignored_types).insert(name.to_owned(), written.to_owned());
            }
            target.objects.queues.insert(name.to_owned(), queue);
        }
        Ok(Some(ObjectName::Queue(name.to_owned())))
    }

    fn add_binding(&mut self, entry: Entry<'_>, vhost: Option<&str>) -> Result<(), String> {
        let binding = entry.binding()?;
        let left_out = matches!(&binding.destination, Destination::Queue(name)
            if name.starts_with("amq.")
                || self.left_out_queues.contains(&(vhost.map(str::to_owned), name.clone())));
        if !binding.source.is_empty() && !left_out {
            self.vhost(vhost).objects.bindings.insert(binding);
        }
        Ok(())
    }

    fn add_policy(
        &mut self,
        kind: Kind,
        name: &str,
        entry: Entry<'_>,
        vhost: Option<&str>,
    ) -> Result<ObjectName, String> {
        let objects = &mut self.vhost(vhost).objects;
        let policies = match kind {
            Kind::OperatorPolicy => &mut objects.operator_policies,
            _ => &mut objects.policies,
        };
        policies.insert(name.to_owned(), entry.policy()?);
        Ok(ObjectName::Policy(name.to_owned()))
    }

    fn add_parameter(
        &mut self,
        entry: Entry<'_>,
        vhost: Option<&str>,
    ) -> Result<Option<ObjectName>, String> {
        let name = entry.required("name")?;
        let kind = match entry.text("component")?.unwrap_or("other") {
            "policy" => Kind::Policy,
            "operator_policy" => Kind::OperatorPolicy,
            component => {
                let note = format!("`{component}` parameters are left out:");
                self.vhost(vhost).notes.add(note, name);
                return Ok(None);
            }
        };
        let value = entry.nested("value").ok_or("it has no `value`")?;
        self.add_policy(kind, name, value, vhost).map(Some)
    }

    fn vhost(&mut self, name: Option<&str>) -> &mut VhostDefinitions {
        let name = name.map(str::to_owned);
        (self.vhosts.entry(name)).or_insert_with_key(|name| VhostDefinitions {
            name: name.clone(),
            ..VhostDefinitions::default()
        })
    }
}

fn is_of_broker(name: &str) -> bool {
    name.is_empty() || name.starts_with("amq.")
}
