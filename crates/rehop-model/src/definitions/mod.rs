//! RabbitMQ's own `definitions.json`.

mod entries;
mod places;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;

use rehop_core::BrokerVersion;

pub use self::{entries::Entry, write::policy_fields};
use crate::{
    LoadError, Location, Mistake,
    file::input::source_of,
    objects::{ObjectName, Objects},
};

/// The topology in a RabbitMQ definitions file. Users, permissions and secrets are never read.
#[derive(Debug, Clone)]
pub struct Definitions {
    version: Option<BrokerVersion>,
    vhosts: Vec<VhostDefinitions>,
}

/// What a definitions file says about one vhost.
#[derive(Debug, Clone, Default)]
pub struct VhostDefinitions {
    name: Option<String>,
    objects: Objects,
    locations: BTreeMap<ObjectName, Location>,
    left_out: BTreeMap<String, usize>,
}

impl Definitions {
    /// The size of the largest file that is read.
    #[doc(hidden)]
    pub const MAX_BYTES: usize = 64 << 20;

    /// Reads a file's content. Mistakes in it are reported under `name`.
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
        if str::from_utf8(bytes).is_err() {
            read::check_decoding(&source)?;
        }
        read::read(&source)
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

    /// The kinds of entry that are not among its objects, such as shovels, each with its count.
    #[doc(hidden)]
    pub fn left_out(&self) -> impl Iterator<Item = (&str, usize)> {
        self.left_out
            .iter()
            .map(|(what, count)| (what.as_str(), *count))
    }
}
