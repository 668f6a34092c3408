//! Arguments that may be topology files, folders of them, definitions files or manifests.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use rehop_core::BrokerVersion;
use rehop_topology::{Definitions, LoadError, Loader, Topology, objects::Objects};

use crate::{
    exit::{Error, Result},
    topology_args,
};

/// The flag that says which release to judge by.
#[derive(Debug, Clone, Copy, clap::Args)]
pub(super) struct VersionArg {
    /// The RabbitMQ release to judge by [default: a definitions file's own, or else 4.2]
    #[arg(long, value_name = "VERSION")]
    broker_version: Option<BrokerVersion>,
}

#[derive(Default)]
pub(super) struct Inputs {
    pub(super) topologies: Vec<Topology>,
    pub(super) definitions: Vec<Definitions>,
    pub(super) errors: Vec<LoadError>,
}

/// One vhost of the inputs.
pub(super) struct Vhost<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) objects: &'a Objects,
    pub(super) topology: Option<&'a Topology>,
    /// The version that its definitions file gives.
    pub(super) version: Option<BrokerVersion>,
}

impl VersionArg {
    /// `stated` is the version that a definitions file gives.
    pub(super) fn or(self, stated: Option<BrokerVersion>) -> BrokerVersion {
        (self.broker_version.or(stated)).unwrap_or(BrokerVersion::OFFLINE_DEFAULT)
    }
}

impl Inputs {
    /// Topology files or manifests are read together, and each definitions file by itself.
    pub(super) fn read(paths: &[PathBuf]) -> Self {
        let mut inputs = Self::default();
        let mut loader = None;
        for path in paths {
            // The loader reads folders, and says why a path cannot be read.
            let content = read(path).ok();
            match content {
                Some((name, bytes)) if Definitions::recognises(&bytes) => {
                    match Definitions::parse(name, &bytes) {
                        Ok(definitions) => inputs.definitions.push(definitions),
                        Err(error) => inputs.errors.push(error),
                    }
                }
                // A pipe cannot be read twice.
                Some((name, bytes)) if !path.is_file() || is_stdin(path) => {
                    loader = Some(loader.unwrap_or_else(Loader::new).text(name, bytes));
                }
                _ => loader = Some(loader.unwrap_or_else(Loader::new).path(path)),
            }
        }
        let Some(loader) = loader else { return inputs };
        match loader.load_all() {
            Ok(topologies) => inputs.topologies = topologies,
            Err(error) => match Definitions::of_manifests(&loader).unwrap_or(Err(error)) {
                Ok(definitions) => inputs.definitions.push(definitions),
                Err(error) => inputs.errors.push(error),
            },
        }
        inputs
    }

    /// Every vhost, or the one that is wanted. Mistakes are printed to standard error.
    pub(super) fn vhosts(&self, wanted: Option<&str>) -> Result<Vec<Vhost<'_>>> {
        let reported: Vec<_> = self.errors.iter().map(topology_args::report).collect();
        if let Some(error) = reported.into_iter().next_back() {
            return Err(error);
        }
        let of_files = self.topologies.iter().map(|topology| Vhost {
            name: topology.vhost(),
            objects: topology.objects(),
            topology: Some(topology),
            version: None,
        });
        let of_definitions = self.definitions.iter().flat_map(|file| {
            file.vhosts().iter().map(|vhost| Vhost {
                name: vhost.name(),
                objects: vhost.objects(),
                topology: None,
                version: file.broker_version(),
            })
        });
        select(of_files.chain(of_definitions).collect(), wanted, |vhost| {
            vhost.name
        })
    }
}

/// Keeps the vhost that `--vhost` names. One that has no name answers to any.
pub(super) fn select<T>(
    mut vhosts: Vec<T>,
    wanted: Option<&str>,
    name: impl Fn(&T) -> Option<&str>,
) -> Result<Vec<T>> {
    let Some(wanted) = wanted else {
        return Ok(vhosts);
    };
    let names = vhosts
        .iter()
        .filter_map(&name)
        .collect::<Vec<_>>()
        .join(", ");
    let is_named = vhosts.iter().any(|vhost| name(vhost) == Some(wanted));
    vhosts.retain(|vhost| name(vhost) == is_named.then_some(wanted));
    if vhosts.is_empty() {
        return Err(Error::usage(format!("there is no vhost `{wanted}` here"))
            .help(format!("give one of: {names}")));
    }
    Ok(vhosts)
}

/// The name to report a file under, and its content up to just past the limit.
pub(super) fn read(path: &Path) -> Result<(String, Vec<u8>)> {
    let mut bytes = Vec::new();
    let mut read = |from: &mut dyn Read| {
        from.take(Definitions::MAX_BYTES as u64 + 1)
            .read_to_end(&mut bytes)
    };
    let (name, outcome) = match is_stdin(path) {
        true => ("<stdin>".to_owned(), read(&mut io::stdin())),
        false => (
            path.display().to_string(),
            File::open(path).and_then(|mut file| read(&mut file)),
        ),
    };
    outcome.map_err(|error| {
        Error::new(format!("cannot read {name}: {error}")).help("check the path")
    })?;
    Ok((name, bytes))
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}
