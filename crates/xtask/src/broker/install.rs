//! Finding a RabbitMQ server, or installing one without touching the system.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::Series;
use super::layout::Layout;
use crate::process::{path_with, variable};
use crate::{apt, cache, workspace};

const PACKAGE: &str = "rabbitmq-server";
const PATH: &str = "REHOP_TEST_RABBITMQ";

/// A RabbitMQ server and its Erlang: the one in `REHOP_TEST_RABBITMQ`, or one under `~/.cache/rehop`.
#[derive(Clone, Debug)]
pub struct Installation {
    layout: Layout,
    /// The folder that holds all of it, if it was installed here.
    prefix: Option<PathBuf>,
}

impl Installation {
    /// A release of `series`: the one that `REHOP_TEST_RABBITMQ` names if it is of that series.
    /// Otherwise it is installed if need be: through micromamba, else through apt.
    ///
    /// Without a series it is the named one, else the default one, or whichever apt has.
    pub fn of(series: Option<Series>) -> Result<Self> {
        if let Some(named) = Self::named(series)? {
            return Ok(named);
        }
        let wanted = series.unwrap_or(Series::DEFAULT);
        Self::through_micromamba(wanted).or_else(|micromamba| {
            Self::through_apt(series).map_err(|apt| {
                anyhow!(
                    "cannot install RabbitMQ {wanted}\n  \
                     through micromamba: {micromamba:#}\n  \
                     through apt: {apt:#}\n\
                     Install micromamba, or set {PATH} to the folder of a RabbitMQ {wanted} that you have."
                )
            })
        })
    }

    /// The installation that `REHOP_TEST_RABBITMQ` names, unless it is of another series.
    pub(super) fn named(series: Option<Series>) -> Result<Option<Self>> {
        let Some(path) = variable(PATH) else {
            return Ok(None);
        };
        // Tests run in their own folder, and must find the same one.
        let layout = Layout::at(&workspace::root().join(&path))
            .with_context(|| format!("cannot use {path}, which {PATH} names"))?;
        let suits = series.is_none_or(|series| layout.version.parse() == Ok(series));
        Ok(suits.then_some(Self {
            layout,
            prefix: None,
        }))
    }

    /// The release that is installed.
    pub fn version(&self) -> &str {
        &self.layout.version
    }

    pub(crate) fn prefix(&self) -> Option<&Path> {
        self.prefix.as_deref()
    }

    pub(crate) fn scripts(&self) -> PathBuf {
        self.layout.server.join("sbin")
    }

    pub(crate) fn epmd(&self) -> PathBuf {
        self.layout.erlang.join("epmd")
    }

    /// `PATH` with this installation's Erlang first.
    pub(crate) fn search_path(&self) -> OsString {
        path_with(&self.layout.erlang)
    }

    fn installed(prefix: PathBuf, version: String) -> Self {
        let layout = Layout {
            server: prefix.join("lib/rabbitmq"),
            erlang: prefix.join("bin"),
            version,
        };
        Self {
            layout,
            prefix: Some(prefix),
        }
    }

    fn through_micromamba(series: Series) -> Result<Self> {
        let version = series.release();
        let prefix = cache::ensure(&format!("rabbitmq-{version}"), |prefix| {
            cache::micromamba(prefix, &[&format!("{PACKAGE}={version}")])
        })?;
        Ok(Self::installed(prefix, version))
    }

    fn through_apt(series: Option<Series>) -> Result<Self> {
        let version = apt::version(PACKAGE)?;
        let suits = series.is_none_or(|series| version.parse() == Ok(series));
        ensure!(suits, "it has only {version}");
        let prefix = cache::ensure(&format!("rabbitmq-{version}"), |prefix| {
            let mut packages = apt::closure(PACKAGE)?;
            packages.retain(|name| name == PACKAGE || name.starts_with("erlang-"));
            apt::unpack(prefix, &packages)?;
            relocate(prefix, &version)
        })?;
        Ok(Self::installed(prefix, version))
    }
}

/// Makes unpacked Debian packages run from `prefix`, laid out as micromamba lays them out.
fn relocate(prefix: &Path, version: &str) -> Result<()> {
    let erlang = prefix.join("usr/lib/erlang");
    let launcher = erlang.join("bin/erl");
    let script = fs::read_to_string(&launcher)?;
    fs::write(
        launcher,
        script.replace("/usr/lib/erlang", &erlang.to_string_lossy()),
    )?;
    symlink("usr/lib/erlang/bin", prefix.join("bin"))?;
    fs::create_dir_all(prefix.join("lib"))?;
    let server = format!("../usr/lib/rabbitmq/lib/rabbitmq_server-{version}");
    Ok(symlink(server, prefix.join("lib/rabbitmq"))?)
}
