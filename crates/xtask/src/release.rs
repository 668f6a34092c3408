//! The last release, from this repository's history.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::cache;
use crate::process::{output, show};
use crate::workspace::{bare_cargo, root};

pub(crate) const COMMIT: &str = "2ad03c3";

/// The `rehop` command of the last release. The first call builds it.
pub fn released_cli() -> Result<PathBuf> {
    let prefix = cache::ensure(&format!("rehop-{COMMIT}"), |prefix| {
        eprintln!("installing rehop of {COMMIT} into {}", prefix.display());
        let source = source()?;
        let mut install = bare_cargo();
        install.args(["install", "--quiet", "--locked", "--debug", "--path"]);
        install.arg(source.path().join("crates/rehop-cli"));
        show(install.arg("--root").arg(prefix))
    })?;
    Ok(prefix.join("bin/rehop"))
}

pub(crate) fn source() -> Result<TempDir> {
    let source = tempfile::tempdir()?;
    let archive = source.path().join("release.tar");
    let mut git = Command::new("git");
    git.current_dir(root()).args(["archive", COMMIT]);
    output(git.arg("--output").arg(&archive))
        .context("the release must be in the history: run `git fetch --unshallow`")?;
    let mut tar = Command::new("tar");
    output(tar.arg("-xf").arg(&archive).current_dir(&source))?;
    Ok(source)
}
