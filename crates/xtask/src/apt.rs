//! Debian packages.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;

use crate::process::output;

/// The upstream version of the package that apt would install.
pub(crate) fn version(package: &str) -> Result<String> {
    if candidate(package)?.is_none() && Uid::effective().is_root() {
        output(Command::new("apt-get").arg("update"))?;
    }
    candidate(package)?.with_context(|| format!("apt has no `{package}`; run `apt-get update`"))
}

/// Everything that `package` needs, installed or not, and itself.
pub(crate) fn closure(package: &str) -> Result<Vec<String>> {
    let plan = output(
        Command::new("apt-get")
            .args(["install", "--simulate", "--no-install-recommends"])
            .args(["-o", "Dir::State::status=/dev/null", package]),
    )?;
    let names = plan.lines().filter_map(|line| line.strip_prefix("Inst "));
    Ok(names
        .filter_map(|rest| Some(rest.split(' ').next()?.to_owned()))
        .collect())
}

/// Unpacks packages under `prefix`. Unlike installing, this needs no root and starts no service.
pub(crate) fn unpack(prefix: &Path, packages: &[String]) -> Result<()> {
    eprintln!("unpacking Debian packages into {}", prefix.display());
    let downloads = tempfile::tempdir()?;
    output(
        Command::new("apt-get")
            .arg("download")
            .args(packages)
            .current_dir(&downloads),
    )?;
    for file in fs::read_dir(&downloads)? {
        output(
            Command::new("dpkg-deb")
                .arg("--extract")
                .arg(file?.path())
                .arg(prefix),
        )?;
    }
    Ok(())
}

/// Installs packages on the system, where this process may.
pub(crate) fn install(packages: &[&str]) -> Result<()> {
    ensure!(Uid::effective().is_root(), "only root can install with apt");
    eprintln!("installing {} with apt", packages.join(", "));
    output(Command::new("apt-get").arg("update"))?;
    output(
        Command::new("apt-get")
            .args(["install", "--yes", "--no-install-recommends"])
            .args(packages)
            .env("DEBIAN_FRONTEND", "noninteractive"),
    )
    .map(drop)
}

fn candidate(package: &str) -> Result<Option<String>> {
    let policy = output(
        Command::new("apt-cache")
            .args(["policy", package])
            .env("LC_ALL", "C"),
    )?;
    let version = policy
        .lines()
        .find_map(|line| line.trim().strip_prefix("Candidate: "));
    Ok(version
        .filter(|version| *version != "(none)")
        .and_then(|version| Some(version.rsplit(':').next()?.split('-').next()?.to_owned())))
}
