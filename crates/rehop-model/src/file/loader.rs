use std::{collections::BTreeMap, path::Path, str::FromStr, sync::Arc};

use super::{
    Audience, LoadError, Mistake, Topology,
    input::{self, Input},
    location::Source,
    other_tools::Format,
    report::Report,
    resolve,
    syntax::Document,
    variables::Variables,
    yaml::Reader,
};

/// Reads files, folders and strings into one [`Topology`] for each vhost.
///
/// ```
/// let topology = rehop_model::Loader::new()
///     .text("shop.yaml", "queues:\n  orders:\n    retry:\n      delays: ['${FIRST}', 1m]")
///     .env([("FIRST", "5s")])
///     .load()?;
/// assert!(topology.objects().queues.contains_key("orders.retry.1.5s"));
/// # Ok::<(), rehop_model::LoadError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Loader {
    inputs: Vec<Input>,
    variables: Variables,
    audience: Audience,
}

impl Loader {
    /// The most bytes in all files of one load.
    #[doc(hidden)]
    pub const MAX_BYTES: usize = super::limits::INPUT_BYTES;

    /// A loader with nothing to read yet, which takes `${NAME}` from the process's environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file, or every `.yaml` and `.yml` file in a folder and below it.
    pub fn path(mut self, path: impl AsRef<Path>) -> Self {
        self.inputs.push(Input::Path(path.as_ref().to_owned()));
        self
    }

    /// Adds a file's content. Mistakes in it are reported under `name`.
    pub fn text(mut self, name: impl Into<String>, text: impl Into<Vec<u8>>) -> Self {
        self.inputs.push(Input::Bytes {
            name: name.into(),
            bytes: text.into(),
        });
        self
    }

    /// Takes `${NAME}` from these variables alone, and not from the process's environment.
    pub fn env(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        self.variables.give(variables);
        self
    }

    /// Does without the variables of what this audience does not use.
    #[doc(hidden)]
    pub fn for_audience(mut self, audience: Audience) -> Self {
        self.audience = audience;
        self
    }

    /// One topology for each vhost, ordered by vhost. There is at least one.
    pub fn load_all(&self) -> Result<Vec<Topology>, LoadError> {
        let mut report = Report::default();
        let mut reader = Reader::new(&self.variables);
        let mut documents = Vec::new();
        let (sources, mut whole) = input::read(&self.inputs, &mut report);
        let mut of_other_tools = BTreeMap::<_, Vec<_>>::new();
        for source in &sources {
            let nodes = reader.documents(source);
            if let Some(format) = Format::of(source, nodes.as_deref().ok()) {
                of_other_tools
                    .entry(format)
                    .or_default()
                    .push(source.name());
                continue;
            }
            let nodes = nodes.map_err(|mistake| report.push(mistake));
            whole &= nodes.is_ok();
            for node in nodes.iter().flatten() {
                let document = Document::from_node(&self.audience.trim(node, &[]), &mut report);
                whole &= document.is_some();
                documents.extend(document);
            }
        }
        for (format, files) in of_other_tools {
            report.push(format.mistake(&files, "a topology file"));
            whole = false;
        }
        // With a file missing, whatever it declares would be reported as undeclared.
        let topologies = if whole {
            resolve::topologies(&documents, &mut report)
        } else {
            Vec::new()
        };
        report.finish().map(|()| topologies)
    }

    /// The one topology. Files that describe several vhosts are an error.
    pub fn load(&self) -> Result<Topology, LoadError> {
        let all = self.load_all()?;
        <[Topology; 1]>::try_from(all)
            .map(|[only]| only)
            .map_err(|all| {
                let vhosts: Vec<_> = all.iter().filter_map(Topology::vhost).collect();
                Mistake::new(format!(
                    "the files describe several vhosts: {}",
                    vhosts.join(", ")
                ))
                .with_help("give the files of one vhost")
                .into()
            })
    }

    /// The text of its files, and the mistakes of those that cannot be read.
    pub(crate) fn sources(&self) -> (Vec<Arc<Source>>, Result<(), LoadError>) {
        let mut report = Report::default();
        let (sources, _) = input::read(&self.inputs, &mut report);
        (sources, report.finish())
    }
}

impl Topology {
    /// Reads one file or folder. [`Loader`] has the other ways.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        Loader::new().path(path).load()
    }
}

impl FromStr for Topology {
    type Err = LoadError;

    fn from_str(text: &str) -> Result<Self, LoadError> {
        Loader::new().text("<text>", text).load()
    }
}
