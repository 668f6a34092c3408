//! The other programs that some tests run.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{output, path_with, which};
use crate::{apt, cache};

const PYTHON: &str = "REHOP_TEST_PYTHON";
const PYTHON_PACKAGES: [&str; 8] = [
    "celery", "dramatiq", "fastapi", "maturin", "mypy", "pika", "ruff", "uvicorn",
];
const PHP_PACKAGES: [&str; 9] = [
    "php-amqp",
    "php-cli",
    "php-symfony-amqp-messenger",
    "php-symfony-dependency-injection",
    "php-symfony-error-handler",
    "php-symfony-event-dispatcher",
    "php-symfony-messenger",
    "php-symfony-property-access",
    "php-symfony-serializer",
];

/// What was found or installed, and what was not.
pub(crate) struct Tools {
    /// The variables through which tests find the tools.
    pub(crate) environment: Vec<(&'static str, OsString)>,
    pub(crate) missing: Vec<anyhow::Error>,
}

impl Tools {
    pub(crate) fn find_or_install() -> Result<Self> {
        let links = cache::folder()?.join("bin");
        fs::create_dir_all(&links)?;
        let mut tools = Self {
            environment: vec![("PATH", path_with(&links))],
            missing: Vec::new(),
        };
        let browsers = ["chromium", "chromium-browser", "google-chrome"];
        let programs = [
            ("actionlint", conda("actionlint", "actionlint")),
            ("chromium", system(&browsers, "chromium")),
            ("dot", system(&["dot"], "graphviz")),
            ("etcd", conda("etcd", "etcd")),
            ("helm", conda("helm", "kubernetes-helm")),
            (
                "kube-apiserver",
                conda("kube-apiserver", "kubernetes-server"),
            ),
            ("kubectl", conda("kubectl", "kubernetes-client")),
            ("node", system(&["node"], "nodejs")),
            ("oauth2-proxy", conda("oauth2-proxy", "oauth2-proxy")),
            ("php", php()),
            ("promtool", promtool()),
        ];
        for (name, found) in programs {
            match found {
                Ok(path) => link(&path, &links.join(name))?,
                Err(error) => tools.missing.push(error),
            }
        }
        match python() {
            Ok(path) => tools.environment.push((PYTHON, path.into())),
            Err(error) => tools.missing.push(error),
        }
        Ok(tools)
    }
}

/// A program that needs too many libraries to be unpacked aside.
fn system(names: &[&str], package: &str) -> Result<PathBuf> {
    let find = || names.iter().find_map(|name| which(name));
    let hint = || {
        format!(
            "some tests need `{}`: install the package `{package}`",
            names[0]
        )
    };
    if find().is_none() {
        apt::install(&[package]).with_context(hint)?;
    }
    find().with_context(hint)
}

/// A program on `PATH`, or else from this package of conda-forge.
fn conda(program: &str, package: &str) -> Result<PathBuf> {
    if let Some(path) = which(program) {
        return Ok(path);
    }
    let prefix = cache::ensure(package, |prefix| cache::micromamba(prefix, &[package]));
    let hint = || format!("a test needs `{program}`: install it, or micromamba");
    Ok(prefix.with_context(hint)?.join("bin").join(program))
}

fn php() -> Result<PathBuf> {
    let check =
        "require 'Symfony/Component/Messenger/Bridge/Amqp/autoload.php'; new AMQPConnection();";
    let find = || which("php").filter(|php| output(Command::new(php).args(["-r", check])).is_ok());
    let hint = || format!("a test needs Symfony Messenger: install the packages {PHP_PACKAGES:?}");
    if find().is_none() {
        apt::install(&PHP_PACKAGES).with_context(hint)?;
    }
    find().with_context(hint)
}

fn promtool() -> Result<PathBuf> {
    if let Some(path) = which("promtool") {
        return Ok(path);
    }
    let prefix = cache::ensure("promtool", |prefix| {
        // Newer distributions have split it from the server's package.
        let mut packages = ["promtool", "prometheus"].into_iter();
        let package = packages.find(|package| apt::version(package).is_ok());
        apt::unpack(prefix, &[package.context("apt does not have it")?.into()])
    });
    let prefix = prefix.context("some tests need `promtool`: install Prometheus")?;
    Ok(prefix.join("usr/bin/promtool"))
}

pub(crate) fn python() -> Result<PathBuf> {
    let imports = format!("import {}", PYTHON_PACKAGES.join(", "));
    let suits = |python: &Path| output(Command::new(python).args(["-c", &imports]));
    if let Some(python) = std::env::var_os(PYTHON).map(PathBuf::from) {
        suits(&python).with_context(|| format!("{PYTHON} names a Python that will not do"))?;
        return Ok(python);
    }
    if let Some(python) = which("python3").filter(|python| suits(python).is_ok()) {
        return Ok(python);
    }
    let prefix = cache::ensure(&format!("python-{}", PYTHON_PACKAGES.join("-")), |prefix| {
        eprintln!("installing Python packages into {}", prefix.display());
        if output(Command::new("python3").args(["-m", "venv"]).arg(prefix)).is_err() {
            let _ = fs::remove_dir_all(prefix);
            cache::micromamba(prefix, &["python", "pip"])?;
        }
        let mut pip = Command::new(prefix.join("bin/python"));
        output(pip.args(["-m", "pip", "install"]).args(PYTHON_PACKAGES)).map(drop)
    });
    let prefix = prefix.with_context(|| {
        format!(
            "some tests need a Python with {PYTHON_PACKAGES:?}: \
             install `python3-venv`, or name such a Python in {PYTHON}"
        )
    })?;
    Ok(prefix.join("bin/python"))
}

/// Replaces the link in one step, since another run may be using it.
fn link(target: &Path, name: &Path) -> Result<()> {
    if target != name {
        let fresh = name.with_extension(std::process::id().to_string());
        std::os::unix::fs::symlink(target, &fresh)?;
        fs::rename(fresh, name)?;
    }
    Ok(())
}
