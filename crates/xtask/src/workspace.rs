//! This repository, and cargo within it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{output, show};

pub(crate) fn root() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package)
}

/// `cargo SUBCOMMAND --workspace`. Naming one package would change the dependencies' features, and
/// build them all again.
pub(crate) fn cargo(subcommand: &str) -> Command {
    let mut command = bare_cargo();
    command.args([subcommand, "--workspace"]);
    command
}

/// Builds a program of the tests' package and the `rehop` that it runs, and returns its path.
pub(crate) fn build_program(name: &str, release: bool) -> Result<PathBuf> {
    let (arguments, folder): (&[&str], _) = match release {
        // Linking each binary takes long, so only these two are built.
        true => (
            &["--release", "--bin", name, "--bin", "rehop-under-test"],
            "release",
        ),
        // Asking for examples gives the dependencies the features that the tests give them.
        false => (&["--bins", "--examples"], "debug"),
    };
    show(cargo("build").args(arguments))?;
    Ok(target_folder()?.join(folder).join(name))
}

pub(crate) fn target_folder() -> Result<PathBuf> {
    let metadata = output(bare_cargo().args(["metadata", "--no-deps", "--format-version", "1"]))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let target = metadata["target_directory"].as_str();
    Ok(target.context("cargo names no target directory")?.into())
}

pub(crate) fn bare_cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes xtask in these. Some build scripts watch them, and would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command.current_dir(root());
    command
}
