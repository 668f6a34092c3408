//! RabbitMQ's own `definitions.json`, and the topology operator's manifests, which say the same.

mod collector;
mod entries;
mod manifests;
mod places;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use rehop_core::{BrokerVersion, text::escape};

pub use self::{entries::Entry, write::policy_fields};
use crate::{
    LoadError, Loader, Location, Mistake,
    file::{input::source_of, kubernetes, other_tools::Format},
    objects::{ObjectName, Objects},
};

/// The topology in a RabbitMQ definitions file. Users, permissions and secrets are never read.
#[derive(Debug, Clone)]
pub struct Definitions {
    version: Option<BrokerVersion>,
    vhosts: Vec<VhostDefinitions>,
    notes: Notes,
}

/// What a definitions file says about one vhost.
#[derive(Debug, Clone, Default)]
pub struct VhostDefinitions {
    name: Option<String>,
    objects: Objects,
    locations: BTreeMap<ObjectName, Location>,
    ignored_types: BTreeMap<String, String>,
    notes: Notes,
}

/// What was left out or assumed: the start of each sentence, and the names that end it.
#[derive(Debug, Clone, Default)]
struct Notes(BTreeMap<String, BTreeSet<String>>);

impl Definitions {
    /// The size of the largest file that is read.
    #[doc(hidden)]
    pub const MAX_BYTES: usize = 64 << 20;

    /// Reads a file's content: definitions, or manifests for RabbitMQ's messaging topology
    /// operator. Mistakes in it are reported under `name`.
    pub fn parse(name: impl Into<String>, bytes: &[u8]) -> Result<Self, LoadError> {
        let name = name.into();
        if bytes.len() > Self::MAX_BYTES {
            let message = format!(
                "{name} is larger than the limit of {} MiB",
                Self::MAX_BYTES >> 20
            );
            return Err(Mistake::new(message)
                .with_help("export one vhost at a time")
                .into());
        }
        let source = source_of(name, bytes)?;
        // In sound UTF-8, a replacement character is a part of a name that the broker holds.
        let decoded =
            str::from_utf8(bytes).map_or_else(|_| read::check_decoding(&source), |_| Ok(()));
        let error = match decoded
            .map_err(LoadError::from)
            .and_then(|()| read::read(&source))
        {
            Err(error) if bytes.len() <= Loader::MAX_BYTES => error,
            read => return read,
        };
        if let Some(resources) = kubernetes::resources(std::slice::from_ref(&source)) {
            return manifests::read(&resources?);
        }
        Err(
            Format::instead_of_definitions(&source).map_or(error, |format| {
                format
                    .mistake(&[source.name()], "a definitions file")
                    .into()
            }),
        )
    }

    /// Reads the loader's files together, if there are manifests for the topology operator
    /// among them.
    #[doc(hidden)]
    pub fn of_manifests(loader: &Loader) -> Option<Result<Self, LoadError>> {
        let (sources, readable) = loader.sources();
        let resources = kubernetes::resources(&sources)?;
        Some(
            readable
                .and(resources)
                .and_then(|all| manifests::read(&all)),
        )
    }

    /// Whether this content is meant as a definitions file, sound or not, and not as a topology
    /// file: it is a JSON object that has a broker's version, or a list under one of its keys.
    #[doc(hidden)]
    pub fn recognises(bytes: &[u8]) -> bool {
        // Leaving out all but visible ASCII makes this hold in any encoding and layout.
        let visible = || bytes.iter().copied().filter(u8::is_ascii_graphic);
        if visible().next() != Some(b'{') {
            return false;
        }
        let text: String = visible().map(char::from).collect();
        [
            "\"rabbit_version\":",
            "\"destination_type\":",
            "\"queues\":[",
            "\"exchanges\":[",
            "\"policies\":[",
            "\"vhosts\":[",
            "\"users\":[",
        ]
        .iter()
        .any(|mark| text.contains(mark))
    }

    /// The text of a definitions file with these vhosts, which a broker can import or load at
    /// boot. Without a name, the importer chooses the vhost.
    pub fn write<'a>(vhosts: impl IntoIterator<Item = (Option<&'a str>, &'a Objects)>) -> String {
        format!("{:#}\n", write::write(vhosts.into_iter()))
    }

    /// The version of the broker that exported it, if it says.
    pub fn broker_version(&self) -> Option<BrokerVersion> {
        self.version
    }

    /// Its vhosts, by name. There is at least one.
    pub fn vhosts(&self) -> &[VhostDefinitions] {
        &self.vhosts
    }

    /// What was left out or assumed outside its vhosts, in sentences that are safe to print.
    #[doc(hidden)]
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.notes.sentences()
    }
}

impl VhostDefinitions {
    /// What an export of a live vhost with these objects would say.
    #[doc(hidden)]
    pub fn of_objects(objects: Objects) -> Self {
        Self {
            objects,
            ..Self::default()
        }
    }

    /// Its name. An export of one vhost may not give it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Its objects, without server-named and exclusive queues.
    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    /// Where the file has this object.
    pub fn location(&self, object: &ObjectName) -> Option<&Location> {
        self.locations.get(object)
    }

    /// The queues whose `type` field names a type that they do not get, each with that field.
    #[doc(hidden)]
    pub fn ignored_types(&self) -> &BTreeMap<String, String> {
        &self.ignored_types
    }

    /// What was left out or assumed, in sentences that are safe to print.
    #[doc(hidden)]
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.notes.sentences()
    }
}

impl Notes {
    fn add(&mut self, text: impl Into<String>, name: &str) {
        let names = self.0.entry(text.into()).or_default();
        names.insert(format!("`{name}`"));
    }

    fn sentences(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(text, names)| {
            let names = Vec::from_iter(names.iter().map(String::as_str));
            escape(&format!("{text} {}", names.join(", "))).into_owned()
        })
    }
}
