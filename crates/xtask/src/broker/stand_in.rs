//! A locally built image, for machines that have Docker and cannot pull.
//!
//! It holds the packaged RabbitMQ and this machine's shell tools, and takes its configuration from
//! the same places as the official image.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Installation;
use super::compose::has_image;
use super::native::PLUGINS;
use crate::process::{output, which};

/// What RabbitMQ's scripts, its disk and memory monitors and the health check run.
const TOOLS: [&str; 22] = [
    "basename", "bash", "cat", "cut", "df", "dirname", "env", "expr", "getconf", "grep", "head",
    "hostname", "id", "ls", "mkdir", "readlink", "rm", "sed", "sh", "sleep", "tr", "uname",
];

const FILES: [(&str, &str); 4] = [
    ("etc/passwd", "root:x:0:0::/var/lib/rabbitmq:/bin/sh\n"),
    ("etc/nsswitch.conf", "hosts: files dns\n"),
    ("etc/rabbitmq/enabled_plugins", PLUGINS),
    (
        "etc/rabbitmq/conf.d/10-defaults.conf",
        "loopback_users.guest = false\nlog.console = true\n",
    ),
];

const SETTINGS: [&str; 9] = [
    "ENV HOME=/var/lib/rabbitmq LANG=C.UTF-8 ELIXIR_ERL_OPTIONS=+fnu",
    "ENV RABBITMQ_CONFIG_FILE=/etc/rabbitmq/rabbitmq.conf",
    "ENV RABBITMQ_CONFIG_FILES=/etc/rabbitmq/conf.d",
    "ENV RABBITMQ_ENABLED_PLUGINS_FILE=/etc/rabbitmq/enabled_plugins",
    "ENV RABBITMQ_MNESIA_BASE=/var/lib/rabbitmq/mnesia",
    "ENV RABBITMQ_LOG_BASE=/var/log/rabbitmq",
    "VOLUME /var/lib/rabbitmq",
    "EXPOSE 5672 15672",
    r#"CMD ["rabbitmq-server"]"#,
];

/// Builds `rehop-stand-in:VERSION` unless Docker has it, and returns that name.
pub fn stand_in(installation: &Installation) -> Result<String> {
    let image = format!("rehop-stand-in:{}", installation.version());
    if has_image(&image) {
        return Ok(image);
    }
    ensure!(
        cfg!(target_os = "linux"),
        "a stand-in image can be built only on Linux"
    );
    let prefix = installation.prefix().context(
        "a stand-in image cannot be built from the installation in REHOP_TEST_RABBITMQ: \
         unset it, or name an image in REHOP_RABBITMQ_IMAGE",
    )?;
    eprintln!("building {image} from {}", prefix.display());
    let root = tempfile::tempdir()?;
    fill(root.path(), prefix)?;

    // The installation has its own path built in, so it keeps that path in the image.
    let mut tar = Command::new("tar")
        .args(["--create", "--directory"])
        .args([root.path(), Path::new(".")])
        .args(["--directory", "/"])
        .arg(prefix.strip_prefix("/")?)
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run `tar`")?;
    let path = format!(
        "ENV PATH={}:{}/bin:/bin",
        installation.scripts().display(),
        prefix.display()
    );
    let settings = SETTINGS.into_iter().chain([path.as_str()]);
    let imported = Command::new("docker")
        .arg("import")
        .args(settings.flat_map(|setting| ["--change", setting]))
        .args(["-", &image])
        .stdin(tar.stdout.take().context("tar has no output")?)
        .stdout(Stdio::null())
        .status()?;
    ensure!(
        tar.wait()?.success() && imported.success(),
        "cannot build {image}"
    );
    Ok(image)
}

fn fill(root: &Path, prefix: &Path) -> Result<()> {
    for folder in [
        "bin",
        "usr",
        "tmp",
        "var/lib/rabbitmq",
        "etc/rabbitmq/conf.d",
    ] {
        fs::create_dir_all(root.join(folder))?;
    }
    std::os::unix::fs::symlink("../bin", root.join("usr/bin"))?;
    for (name, content) in FILES {
        fs::write(root.join(name), content)?;
    }
    let mut programs = Vec::new();
    for tool in TOOLS {
        let program = which(tool).with_context(|| format!("`{tool}` is not on PATH"))?;
        fs::copy(&program, root.join("bin").join(tool))?;
        programs.push(program);
    }
    let mut find = Command::new("find");
    find.arg(prefix).args(["-type", "f", "("]);
    find.args([
        "-name",
        "*.so*",
        "-o",
        "-path",
        "*/erlang/*",
        "-perm",
        "-u+x",
        ")",
    ]);
    programs.extend(output(&mut find)?.lines().map(PathBuf::from));
    for library in libraries(&programs)? {
        if !library.starts_with(prefix) {
            let copy = root.join(library.strip_prefix("/")?);
            fs::create_dir_all(copy.parent().unwrap_or(root))?;
            fs::copy(&library, copy)?;
        }
    }
    Ok(())
}

/// The shared libraries that these files load.
fn libraries(programs: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    // `ldd` fails where a file is a script, and still lists the others.
    let listing = Command::new("ldd")
        .args(programs)
        .output()
        .context("cannot run `ldd`")?;
    let listing = String::from_utf8_lossy(&listing.stdout);
    let needed = listing.lines().filter(|line| line.starts_with('\t'));
    let paths = needed
        .flat_map(str::split_whitespace)
        .filter(|word| word.starts_with('/'));
    Ok(paths.map(PathBuf::from).collect())
}
