//! From the text of a definitions file to its vhosts.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
};

use serde_json::Value as Json;

use super::{
    Definitions,
    collector::{Collector, Kind},
    entries::Entry,
    places,
};
use crate::{LoadError, Location, Mistake, file::location::Source};

/// The lists of a vhost's entries, each with the word for one of them.
const LISTS: [(&str, &str, Kind); 5] = [
    ("exchanges", "exchange", Kind::Exchange),
    ("queues", "queue", Kind::Queue),
    ("policies", "policy", Kind::Policy),
    ("parameters", "parameter", Kind::Parameter),
    ("bindings", "binding", Kind::Binding),
];

struct Reader<'a> {
    source: &'a Arc<Source>,
    root: Entry<'a>,
    places: HashMap<String, Vec<Range<usize>>>,
    all: Collector,
}

pub(super) fn read(source: &Arc<Source>) -> Result<Definitions, LoadError> {
    let json = parse(source)?;
    let is_definitions = |root: &Entry<'_>| {
        let lists = LISTS.iter().map(|(list, ..)| *list);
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
        all: Collector::default(),
    };
    reader.all.default_kind = root.default_queue_kind();
    let implied = reader.read_all();
    let mut versions = ["rabbitmq_version", "rabbit_version"].into_iter();
    let version = versions.find_map(|key| root.text(key).ok()??.parse().ok());
    reader.all.finish(version, implied)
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
    /// Gives the vhost of the entries that name none.
    fn read_all(&mut self) -> Option<&'a str> {
        let mut named = BTreeSet::new();
        for (entry, at) in self.entries("vhosts") {
            match self.all.add(Kind::Vhost, entry, None, &at) {
                Ok(()) => named.extend(entry.required("name")),
                Err(fault) => self.all.refuse(&at, "vhost", entry, &fault),
            }
        }
        let lists = LISTS.map(|(list, word, kind)| (word, kind, self.entries(list)));
        // An export of one vhost names it nowhere, or only at the top.
        let entries = lists.iter().flat_map(|(.., entries)| entries);
        named.extend(entries.filter_map(|(entry, _)| entry.text("vhost").ok()?));
        named.extend(self.root.text("original_vhost_name").ok().flatten());
        let implied = match named.len() {
            0 | 1 => Ok(named.first().copied()),
            _ => Err("it names no `vhost`, and the file has several"),
        };
        for (word, kind, entries) in lists {
            for (entry, at) in entries {
                let added = entry.text("vhost").and_then(|vhost| {
                    let vhost = if vhost.is_some() { vhost } else { implied? };
                    self.all.add(kind, entry, vhost, &at)
                });
                if let Err(fault) = added {
                    self.all.refuse(&at, word, entry, &fault);
                }
            }
        }
        let users = self.root.fields.get("users").and_then(Json::as_array);
        for name in (users.into_iter().flatten()).filter_map(|user| user["name"].as_str()) {
            let note = "users are left out, with their permissions:";
            self.all.notes.add(note, name);
        }
        implied.ok().flatten()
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
                (self.all.mistakes).push(mistake.with_help("write it as `[{...}, {...}]`"));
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
}
