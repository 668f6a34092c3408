//! Finding the parts of a RabbitMQ installation, however it is laid out.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::process::which;

/// Where an installation keeps the server and its Erlang.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// The folder with `sbin` and `plugins`.
    pub(super) server: PathBuf,
    /// The folder with `erl` and `epmd`.
    pub(super) erlang: PathBuf,
    pub(super) version: String,
}

impl Layout {
    /// Takes a generic-unix folder, its `sbin`, or a prefix such as `/usr` or a conda environment.
    pub(super) fn at(path: &Path) -> Result<Self> {
        let path = path.canonicalize()?;
        let (server, version) = find_server(&path).context(
            "it holds no RabbitMQ: name the folder with `sbin/rabbitmq-server` and `plugins`, \
             or a prefix with `lib/rabbitmq`",
        )?;
        let erlang = find_erlang(&path)
            .context("no Erlang with `erl` and `epmd` is in its `bin` or on PATH")?;
        Ok(Self {
            server,
            erlang,
            version,
        })
    }
}

fn find_server(path: &Path) -> Option<(PathBuf, String)> {
    let mut candidates = vec![path.to_owned(), path.join("lib/rabbitmq")];
    candidates.extend(
        path.parent()
            .filter(|_| path.ends_with("sbin"))
            .map(Path::to_owned),
    );
    // Debian's and Red Hat's packages put the version in the folder's name.
    for folder in ["lib", "lib/rabbitmq/lib"] {
        candidates.extend(entries(&path.join(folder)));
    }
    candidates.retain(|server| server.join("sbin/rabbitmq-server").is_file());
    candidates.into_iter().find_map(|server| {
        let version = entries(&server.join("plugins")).find_map(|plugin| {
            let version = plugin.file_name()?.to_str()?.strip_prefix("rabbit-")?;
            Some(version.trim_end_matches(".ez").to_owned())
        })?;
        Some((server, version))
    })
}

fn find_erlang(prefix: &Path) -> Option<PathBuf> {
    let launchers = [Some(prefix.join("bin/erl")), which("erl")];
    launchers
        .into_iter()
        .flatten()
        .filter(|erl| erl.is_file())
        // Some systems link only `erl` into their `bin`.
        .flat_map(|erl| [Some(erl.clone()), erl.canonicalize().ok()])
        .filter_map(|erl| Some(erl?.parent()?.to_owned()))
        .find(|folder| folder.join("epmd").is_file())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(folder).into_iter().flatten();
    listing.flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_is_found_in_each_usual_layout() {
        for (server, named) in [
            ("rabbitmq_server-4.3.5", "rabbitmq_server-4.3.5"),
            ("rabbitmq_server-4.3.5", "rabbitmq_server-4.3.5/sbin"),
            ("env/lib/rabbitmq", "env"),
            ("usr/lib/rabbitmq/lib/rabbitmq_server-4.3.5", "usr"),
            ("rabbitmq/lib/rabbitmq_server-4.3.5", "rabbitmq"),
        ] {
            let root = tempfile::tempdir().unwrap();
            let (server, named) = (root.path().join(server), root.path().join(named));
            for folder in ["sbin", "plugins/rabbit_common-1.0"] {
                fs::create_dir_all(server.join(folder)).unwrap();
            }
            fs::write(server.join("plugins/rabbit-4.3.5.ez"), "").unwrap();
            assert_eq!(find_server(&named), None);
            fs::write(server.join("sbin/rabbitmq-server"), "").unwrap();
            assert_eq!(find_server(&named), Some((server, "4.3.5".into())));
        }
    }
}
