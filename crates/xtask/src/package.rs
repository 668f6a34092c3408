//! The checks before a release: `cargo xtask package` and `cargo xtask deny`.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::broker::{Endpoints, Installation, Native};
use crate::process::{output, show, which};
use crate::workspace::{bare_cargo, root};
use crate::{cache, tools};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CLI: &str = "rehop-cli";
const LIBRARIES: [&str; 10] = [
    "rehop-core",
    "rehop-model",
    "rehop-broker",
    "rehop-check",
    "rehop-provision",
    "rehop-topology",
    "rehop-consumer",
    "rehop-parking",
    "rehop-monitor",
    "rehop",
];

/// Fails every attempt, and ends once the message is parked.
const APPLICATION: &str = r#"
use rehop_consumer::{Broker, Consumer, Message, Queue, handler};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (parked, mut on_park) = tokio::sync::mpsc::unbounded_channel();
    let queue = Queue::from_file("topology.yaml", &std::env::var("QUEUE")?)?;
    let queue = queue.on_park(move |_, record| parked.send(record.attempts).unwrap());
    let fail = handler(|message: Message| async move {
        println!("attempt {}", message.attempt());
        Err("out of stock".into())
    });
    let stop = async {
        let patience = std::time::Duration::from_secs(60);
        if let Ok(Some(attempts)) = tokio::time::timeout(patience, on_park.recv()).await {
            println!("parked after {attempts}");
        }
    };
    let broker = Broker::new(&std::env::var("REHOP_URL")?)?;
    Ok(Consumer::new(broker).queue(queue, fail).run_until(stop).await?)
}
"#;
const EXPECTED: &str = "attempt 1\nattempt 2\nattempt 3\nparked after 3\n";

/// One way to get rehop.
struct Way {
    name: &'static str,
    /// What `cargo install` is told.
    install: Vec<String>,
    /// What an application's manifest says of `rehop-consumer`.
    dependency: String,
    /// A cargo configuration.
    config: String,
}

/// Checks the dependencies' licences and sources, and that none is banned.
pub(crate) fn deny() -> Result<()> {
    let program = match which("cargo-deny") {
        Some(program) => program,
        None => cache::ensure("cargo-deny", |prefix| {
            cache::micromamba(prefix, &["cargo-deny=0.19"])
        })
        .context("cargo-deny is missing: run `cargo install --locked cargo-deny`")?
        .join("bin/cargo-deny"),
    };
    show(
        Command::new(program)
            .args(["--locked", "check", "licenses", "bans", "sources"])
            .current_dir(root()),
    )
}

/// Packages the crates, and uses them from outside the checkout.
pub(crate) fn run() -> Result<()> {
    let outside = tempfile::Builder::new()
        .prefix("rehop-package-")
        .tempdir()?;
    let ways = [from_packages(outside.path())?, from_git(outside.path())?];
    let broker = Native::start(Installation::of(None)?, "")?;
    for way in ways {
        let folder = outside.path().join(way.name);
        way.build(&folder)?;
        way.try_out(&folder, &broker.endpoints())?;
        eprintln!(
            "from {}: rehop applied a file, and an application retried and parked",
            way.name
        );
    }
    try_wheel(&outside.path().join("wheel"), &broker.endpoints())
}

/// Builds the wheel, installs it in a fresh environment, and applies a file with it.
fn try_wheel(folder: &Path, broker: &Endpoints) -> Result<()> {
    let (python, wheels) = (tools::python()?, folder.join("wheels"));
    let mut maturin = Command::new(python.with_file_name("maturin"));
    show(
        maturin
            .args(["build", "--release", "--out"])
            .arg(&wheels)
            .current_dir(root()),
    )?;
    output(Command::new(python).args(["-m", "venv"]).arg(folder))?;
    let mut pip = Command::new(folder.join("bin/pip"));
    output(
        pip.args(["install", "--no-index", "rehop", "--find-links"])
            .arg(wheels),
    )?;
    for command in [&["apply"][..], &["plan", "--exit-code"]] {
        let mut rehop = Command::new(folder.join("bin/rehop"));
        rehop.args(command).arg(root().join("topology/shop.yaml"));
        output(
            rehop
                .env("REHOP_URL", &broker.url)
                .env("REHOP_MANAGEMENT_URL", &broker.management_url),
        )?;
    }
    eprintln!("from a wheel: rehop applied a file");
    Ok(())
}

/// The packages as a registry would unpack them. Installing the CLI builds every one, so `cargo
/// package` need not.
fn from_packages(outside: &Path) -> Result<Way> {
    let crates = || LIBRARIES.into_iter().chain([CLI]);
    show(
        bare_cargo()
            .args([
                "package",
                "--locked",
                "--no-verify",
                "--allow-dirty",
                "--target-dir",
            ])
            .arg(target())
            .args(crates().flat_map(|name| ["--package", name])),
    )?;
    for name in crates() {
        let archive = target().join(format!("package/{name}-{VERSION}.crate"));
        output(
            Command::new("tar")
                .arg("-xmzf")
                .arg(archive)
                .current_dir(outside),
        )?;
    }
    let unpacked = |name| {
        outside
            .join(format!("{name}-{VERSION}"))
            .display()
            .to_string()
    };
    let mut config = String::from("[patch.crates-io]\n");
    for name in LIBRARIES {
        writeln!(config, "{name}.path = '{}'", unpacked(name))?;
    }
    Ok(Way {
        name: "packages",
        install: vec!["--path".into(), unpacked(CLI)],
        dependency: format!("'{VERSION}'"),
        config,
    })
}

/// The last commit.
fn from_git(outside: &Path) -> Result<Way> {
    let clone = outside.join("rehop.git");
    output(
        Command::new("git")
            .args(["clone", "--bare"])
            .arg(root())
            .arg(&clone),
    )?;
    let url = format!("file://{}", clone.display());
    Ok(Way {
        name: "git",
        dependency: format!("{{ git = '{url}' }}"),
        install: vec!["--git".into(), url, CLI.into()],
        config: String::new(),
    })
}

impl Way {
    /// Installs `rehop` and the application into `folder/bin`.
    fn build(&self, folder: &Path) -> Result<()> {
        let manifest = format!(
            "[package]\nname = 'application'\nedition = '2024'\n\n[dependencies]\n\
             rehop-consumer = {}\n\
             tokio = {{ version = '1', features = ['macros', 'rt-multi-thread', 'sync', 'time'] }}\n",
            self.dependency
        );
        fs::create_dir_all(folder.join("src"))?;
        fs::write(folder.join("Cargo.toml"), manifest)?;
        fs::write(folder.join("src/main.rs"), APPLICATION)?;
        fs::write(folder.join("config.toml"), &self.config)?;
        for source in [&self.install[..], &["--path".into(), ".".into()]] {
            show(
                bare_cargo()
                    .args([
                        "install",
                        "--debug",
                        "--root",
                        ".",
                        "--config",
                        "config.toml",
                    ])
                    .args(source)
                    .env("CARGO_TARGET_DIR", target())
                    .env("CARGO_PROFILE_DEV_DEBUG", "false")
                    .env("CARGO_INCREMENTAL", "0")
                    .current_dir(folder),
            )?;
        }
        Ok(())
    }

    fn try_out(&self, folder: &Path, broker: &Endpoints) -> Result<()> {
        let queue = self.name;
        let topology = format!("queues: {{{queue}: {{retry: {{delays: [100ms, 200ms]}}}}}}\n");
        fs::write(folder.join("topology.yaml"), topology)?;
        let run = |program: &str, arguments: &[&str]| {
            output(
                Command::new(folder.join("bin").join(program))
                    .args(arguments)
                    .env("REHOP_URL", &broker.url)
                    .env("REHOP_MANAGEMENT_URL", &broker.management_url)
                    .env("QUEUE", queue)
                    .current_dir(folder),
            )
        };
        run("rehop", &["apply", "topology.yaml"])?;
        run("rehop", &["plan", "--exit-code", "topology.yaml"])?;
        // Its body is the empty standard input.
        run("rehop", &["publish", "--exchange", "", "--key", queue])?;
        let printed = run("application", &[])?;
        ensure!(printed == EXPECTED, "the application printed:\n{printed}");
        let parked = run("rehop", &["parked", "list", queue, "--json"])?;
        ensure!(
            parked.lines().count() == 1 && parked.contains("out of stock"),
            "the parking lot holds:\n{parked}"
        );
        Ok(())
    }
}

/// All four builds share it, and so most of their dependencies.
fn target() -> PathBuf {
    root().join("target/outside")
}
