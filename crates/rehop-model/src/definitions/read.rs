//! From the text of a definitions file to its vhosts.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
};

use serde_json::Value as Json;

use super::{Definitions, VhostDefinitions, entries::Entry, places};
use crate::{
    LoadError, Location, Mistake,
    file::{limits, location::Source},
    objects::{Destination, ObjectName, QueueKind},
};

/// The lists that are read, each with the word for one of its entries. Bindings come last, since
/// those of a queue that is left out are left out too.
const LISTS: [(&str, &str); 5] = [
    ("exchanges", "exchange"),
    ("queues", "queue"),
    ("policies", "policy"),
    ("parameters", "parameter"),
    ("bindings", "binding"),
];

struct Reader<'a> {
    source: &'a Arc<Source>,
    root: Entry<'a>,
    places: HashMap<String, Vec<Range<usize>>>,
    default_kinds: BTreeMap<&'a str, QueueKind>,
    vhosts: BTreeMap<Option<&'a str>, VhostDefinitions>,
    left_out_queues: BTreeSet<(Option<&'a str>, &'a str)>,
    mistakes: Vec<Mistake>,
}

pub(super) fn read(source: &Arc<Source>) -> Result<Definitions, LoadError> {
    let json = parse(source)?;
    let is_definitions = |root: &Entry<'_>| {
        let lists = LISTS.iter().map(|(list, _)| *list);
        lists
            .chain(["vhosts", "users", "rabbit_version"])
            .any(|key| root.fields.contains_key(key))
    };
    let root = json
        .as_object()
        .map(Entry::of_file)
        .filter(is_definitions)
        .ok_or_else(|| {
            Mistake::at_byte(source, 0, "this is not a RabbitMQ definitions file")
                .with_help("`rabbitmqctl export_definitions FILE` writes one")
        })?;
    let mut reader = Reader {
        source,
        root,
        places: places::of_entries(source.text()),
        default_kinds: BTreeMap::new(),
        vhosts: BTreeMap::new(),
        left_out_queues: BTreeSet::new(),
        mistakes: Vec::new(),
    };
    reader.read_all();
    if !reader.mistakes.is_empty() {
        return Err(LoadError::new(reader.mistakes));
    }
    let versions = ["rabbitmq_version", "rabbit_version"].into_iter();
    Ok(Definitions {
        version: versions
            .filter_map(|key| root.text(key).ok()??.parse().ok())
            .next(),
        vhosts: reader.vhosts.into_values().collect(),
    })
}

/// Refuses a text in which decoding has replaced something.
pub(super) fn check_decoding(source: &Arc<Source>) -> Result<(), Mistake> {
    let Some(at) = source.text().find(char::REPLACEMENT_CHARACTER) else {
        return Ok(());
    };
    Err(Mistake::at_byte(source, at, "this text is not UTF-8").with_help("save the file as UTF-8"))
}

fn parse(source: &Arc<Source>) -> Result<Json, Mistake> {
    let text = source.text();

    serde_json::from_str(text).map_err(|error| {
        let lines = text
            .split_inclusive('\n')
            .take(error.line().saturating_sub(1));
        let at = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let described = error.to_string();
        let cause = described.split(" at line ").next().unwrap_or_default();
        let rest = &text[text.floor_char_boundary(at)..];
        let help = if text.trim().is_empty() {
            "the file is empty; export the definitions again"
        } else if error.is_eof() {
            "the file is cut short; export the definitions again"
        } else if cause.contains("recursion") {
            "lists and objects may be nested at most 127 deep"
        } else if rest.starts_with(['/', '#']) {
            "JSON has no comments, and the broker refuses them too"
        } else if ["${", "{{", "{$", "$", "<%", "%"]
            .iter()
            .any(|mark| rest.starts_with(mark))
        {
            "if this is a template, fill in its placeholders first"
        } else {
            "mend it here or just before; the broker would refuse it too"
        };
        Mistake::at_byte(source, at, format!("this is not valid JSON: {cause}")).with_help(help)
    })
}

impl<'a> Reader<'a> {
    fn read_all(&mut self) {
        for (entry, at) in self.entries("vhosts") {
            match entry.required("name") {
                Ok(name) => {
                    self.vhost(Some(name));
                    self.default_kinds
                        .extend(entry.default_queue_kind().map(|kind| (name, kind)));
                }
                Err(fault) => self.refuse(&at, "vhost", entry, &fault),
            }
        }
        let lists = LISTS.map(|(list, word)| (word, self.entries(list)));
        // An export of one vhost names it nowhere, or only at the top.
        let entries = lists.iter().flat_map(|(_, entries)| entries);
        let mut named: BTreeSet<_> = entries
            .filter_map(|(entry, _)| entry.text("vhost").ok()?)
            .collect();
        named.extend(self.vhosts.keys().flatten());
        named.extend(self.root.text("original_vhost_name").ok().flatten());
        let implied = match named.len() {
            0 | 1 => Ok(named.first().copied()),
            _ => Err("it names no `vhost`, and the file has several"),
        };
        for (word, entries) in lists {
            for (entry, at) in entries {
                let added = entry.text("vhost").and_then(|vhost| {
                    let vhost = if vhost.is_some() { vhost } else { implied? };
                    self.add(word, entry, vhost, &at)
                });
                if let Err(fault) = added {
                    self.refuse(&at, word, entry, &fault);
                }
            }
        }
        if self.vhosts.is_empty() {
            self.vhost(implied.ok().flatten());
        }
    }

    fn entries(&mut self, list: &'a str) -> Vec<(Entry<'a>, Location)> {
        let items = match self.root.fields.get(list) {
            None | Some(Json::Null) => return Vec::new(),
            Some(Json::Array(items)) if items.iter().all(Json::is_object) => items,
            Some(_) => {
                let at = self.source.text().find(&format!("\"{list}\"")).unwrap_or(0);
                let mistake = Mistake::at_byte(
                    self.source,
                    at,
                    format!("`{list}` is not a list of objects"),
                );
                self.mistakes
                    .push(mistake.with_help("write it as `[{...}, {...}]`"));
                return Vec::new();
            }
        };
        let places = self.places.remove(list).unwrap_or_default();
        let places = places.into_iter().chain(std::iter::repeat(0..1));
        (items.iter().filter_map(Json::as_object).zip(places))
            // People write `{"//": "..."}` between entries, for want of comments.
            .filter(|(entry, _)| {
                !entry
                    .keys()
                    .all(|key| key.starts_with(['/', '_', '#']) || key == "comment")
            })
            .map(|(entry, at)| (Entry::of_file(entry), Location::new(self.source, at)))
            .collect()
    }

    /// As on the broker, the first queue or exchange of a name stands, and the last policy.
    fn add(
        &mut self,
        word: &str,
        entry: Entry<'a>,
        vhost: Option<&'a str>,
        at: &Location,
    ) -> Result<(), String> {
        if word == "binding" {
            let binding = entry.binding()?;
            let left_out = matches!(&binding.destination, Destination::Queue(name)
                if name.starts_with("amq.") || self.left_out_queues.contains(&(vhost, name)));
            if !binding.source.is_empty() && !left_out {
                self.vhost(vhost).objects.bindings.insert(binding);
            }
            return Ok(());
        }
        let name = entry.required("name")?;
        let of_broker = name.is_empty() || name.starts_with("amq.");
        let default_kind = vhost.and_then(|vhost| self.default_kinds.get(vhost).copied());
        let default_kind = default_kind.or(self.root.default_queue_kind());
        let target = self.vhost(vhost);
        let objects = &mut target.objects;
        let object = match (word, entry.text("component")?) {
            ("exchange", _) if of_broker => return Ok(()),
            ("exchange", _) => {
                objects
                    .exchanges
                    .entry(name.to_owned())
                    .or_insert(entry.exchange()?);
                ObjectName::Exchange(name.to_owned())
            }
            ("queue", _) => {
                let temporary = of_broker || entry.flag("exclusive", false)?;
                let Some(queue) = entry.queue(default_kind)?.filter(|_| !temporary) else {
                    *target
                        .left_out
                        .entry("server-named, exclusive or plugin queues".to_owned())
                        .or_default() += 1;
                    self.left_out_queues.insert((vhost, name));
                    return Ok(());
                };
                objects.queues.entry(name.to_owned()).or_insert(queue);
                ObjectName::Queue(name.to_owned())
            }
            ("policy", _) => {
                objects.policies.insert(name.to_owned(), entry.policy()?);
                ObjectName::Policy(name.to_owned())
            }
            (_, Some(component @ ("policy" | "operator_policy"))) => {
                let policy = entry.nested("value").ok_or("it has no `value`")?.policy()?;
                let policies = match component {
                    "policy" => &mut objects.policies,
                    _ => &mut objects.operator_policies,
                };
                policies.insert(name.to_owned(), policy);
                ObjectName::Policy(name.to_owned())
            }
            (_, component) => {
                let what = format!("`{}` parameters", component.unwrap_or("other"));
                *target.left_out.entry(what).or_default() += 1;
                return Ok(());
            }
        };
        target.locations.entry(object).or_insert_with(|| at.clone());
        Ok(())
    }

    fn vhost(&mut self, name: Option<&'a str>) -> &mut VhostDefinitions {
        self.vhosts.entry(name).or_insert_with(|| VhostDefinitions {
            name: name.map(str::to_owned),
            ..VhostDefinitions::default()
        })
    }

    fn refuse(&mut self, at: &Location, word: &str, entry: Entry<'_>, fault: &str) {
        let message = match entry.text("name") {
            Ok(Some(name)) => format!("{word} `{name}` cannot be read: {fault}"),
            _ => format!("this {word} cannot be read: {fault}"),
        };
        if self.mistakes.len() < limits::MISTAKES {
            let help = "mend the entry, or export the definitions again";
            self.mistakes.push(Mistake::at(at, message).with_help(help));
        }
    }
}
