//! Compares the libraries with the last release, through cargo-semver-checks.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cache;
use crate::process::{output, show};
use crate::release::{self, COMMIT as RELEASE};
use crate::workspace::{bare_cargo, cargo, root, target_folder};

/// It must know the format of the toolchain's rustdoc JSON.
const CHECKER: &str = "cargo-semver-checks@0.51.0";

/// The checker cannot follow a re-export from another crate. So `rehop_topology` is left to
/// `tests/released/api`, as is whatever the checker calls missing.
const CRATES: [&str; 5] = [
    "rehop_broker",
    "rehop_consumer",
    "rehop_core",
    "rehop_monitor",
    "rehop_parking",
];

const RUSTDOC_FLAGS: &str = "-Zunstable-options --output-format=json --cap-lints=allow \
                             --document-private-items --document-hidden-items";

pub(crate) fn run() -> Result<()> {
    let checker = checker()?;
    let released = released()?;
    let current = tempfile::tempdir()?;
    document(cargo("doc").arg("--locked"), current.path())?;

    let mut broken = Vec::new();
    for name in CRATES {
        let mut check = Command::new(&checker);
        check.args(["semver-checks", "--release-type=minor", "--color=never"]);
        check.arg("--baseline-rustdoc").arg(json(&released, name));
        check
            .arg("--current-rustdoc")
            .arg(json(current.path(), name));
        let checked = check.output().context("cannot run cargo-semver-checks")?;
        let report = String::from_utf8_lossy(&checked.stdout);
        if checked.status.success() || has_only_missing_items(&report) {
            eprintln!("{name}: compatible with {RELEASE}");
        } else {
            eprintln!(
                "{name}:\n{report}{}",
                String::from_utf8_lossy(&checked.stderr)
            );
            broken.push(name);
        }
    }
    ensure!(
        broken.is_empty(),
        "the comparison with {RELEASE} failed for {}",
        broken.join(", ")
    );
    Ok(())
}

/// Lints can only be turned off in a manifest, which the checker does not read beside JSON.
fn has_only_missing_items(report: &str) -> bool {
    let failures = report
        .lines()
        .filter_map(|line| line.strip_prefix("--- failure "));
    let mut lints = failures
        .filter_map(|line| line.split(':').next())
        .peekable();
    lints.peek().is_some() && lints.all(|lint| lint.ends_with("_missing"))
}

fn checker() -> Result<PathBuf> {
    let prefix = cache::ensure(&CHECKER.replace('@', "-"), |prefix| {
        eprintln!("installing {CHECKER} into {}", prefix.display());
        // Optimising it would take far longer than all its runs, and its manifest asks for that
        // even in a debug build.
        let mut install = bare_cargo();
        install.args(["install", "--quiet", "--locked", "--debug", CHECKER]);
        install.args(["--config", "profile.dev.package.'*'.opt-level=0"]);
        install.env("CARGO_PROFILE_DEV_DEBUG", "false");
        show(install.arg("--root").arg(prefix))
    })?;
    Ok(prefix.join("bin/cargo-semver-checks"))
}

/// The folder with the release's rustdoc JSON, whose format depends on the toolchain.
fn released() -> Result<PathBuf> {
    let rustdoc = output(Command::new("rustdoc").arg("--version").current_dir(root()))?;
    let version = rustdoc
        .split(' ')
        .nth(1)
        .context("rustdoc names no version")?;
    cache::ensure(&format!("api-{RELEASE}-{version}"), |prefix| {
        let source = release::source()?;
        // The target folder is shared for its built dependencies. Under the same version, cargo
        // would take the release's crates and the workspace's for each other.
        let manifest = source.path().join("Cargo.toml");
        let text = fs::read_to_string(&manifest)?;
        fs::write(
            &manifest,
            text.replacen("\"0.1.0\"", "\"0.1.0+released\"", 1),
        )?;
        fs::create_dir_all(prefix)?;
        document(cargo("doc").arg("--manifest-path").arg(manifest), prefix)
    })
}

/// Runs a `cargo doc` for JSON, and copies each crate's file into a folder.
fn document(doc: &mut Command, into: &Path) -> Result<()> {
    let target = target_folder()?;
    // JSON is unstable. Given to cargo, this variable would build the dependencies again.
    let rustdoc = target.join("rustdoc-unstable");
    fs::create_dir_all(&target)?;
    fs::write(
        &rustdoc,
        "#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc \"$@\"\n",
    )?;
    fs::set_permissions(&rustdoc, fs::Permissions::from_mode(0o755))?;
    // Cargo looks at the pages to tell whether it has anything to do.
    let pages = target.join("doc");
    if pages.exists() {
        fs::remove_dir_all(&pages)?;
    }
    doc.args(["--quiet", "--no-deps", "--lib", "--target-dir"])
        .arg(&target);
    show(
        doc.env("RUSTDOC", rustdoc)
            .env("RUSTDOCFLAGS", RUSTDOC_FLAGS),
    )?;
    for name in CRATES {
        fs::copy(json(&pages, name), json(into, name))
            .with_context(|| format!("rustdoc wrote no JSON for {name}"))?;
    }
    Ok(())
}

fn json(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.json"))
}

#[cfg(test)]
mod tests {
    use super::has_only_missing_items;

    #[test]
    fn only_missing_items_are_excused() {
        let missing = "--- failure struct_missing: pub struct removed or renamed ---\n";
        let other = "--- failure enum_variant_added: enum variant added ---\n";
        assert!(has_only_missing_items(missing));
        assert!(!has_only_missing_items(&format!("{missing}{other}")));
        assert!(!has_only_missing_items(""));
    }
}
