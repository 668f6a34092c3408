//! A throwaway broker that runs as a child of this process.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Endpoints, Installation};
use crate::cleanup::Cleanup;
use crate::port::Port;
use crate::process::{last_lines, output, wait_until};

const PATIENCE: Duration = Duration::from_secs(360);
const NODE: &str = "rehop@localhost";

const SETTINGS: &str = include_str!("../../../../deploy/rabbitmq/development.conf");
pub(super) const PLUGINS: &str = include_str!("../../../../deploy/rabbitmq/enabled_plugins");

/// As in `docker-compose.yml`.
const ERLANG_FLAGS: &str =
    "+sbwt none +sbwtdcpu none +sbwtdio none -rabbit quorum_tick_interval 500";
const LOOPBACK_ONLY: &str = "-kernel inet_dist_use_interface {127,0,0,1}";

/// A broker on loopback, with ports and a data folder of its own.
///
/// Its processes and its data go when it is dropped, and also when this process is killed.
#[derive(Debug)]
pub struct Native {
    installation: Installation,
    folder: PathBuf,
    amqp: Port,
    management: Port,
    distribution: Port,
    epmd_port: Port,
    /// Erlang's name server. It outlives restarts, and leads the broker's process group.
    epmd: Child,
    server: Option<Child>,
    cleanup: Option<Cleanup>,
}

impl Native {
    /// Starts a broker and waits until it accepts clients. `config` is added to `rabbitmq.conf`.
    pub fn start(installation: Installation, config: &str) -> Result<Self> {
        Self::with_plugins(installation, &[], config)
    }

    /// The same, with `plugins` enabled beside the usual ones.
    pub fn with_plugins(
        installation: Installation,
        plugins: &[String],
        config: &str,
    ) -> Result<Self> {
        let [amqp, management, distribution, epmd_port] = [(); 4].map(|()| Port::reserve());
        let (amqp, management) = (amqp?, management?);
        let (distribution, epmd_port) = (distribution?, epmd_port?);
        let folder = tempfile::Builder::new().prefix("rehop-broker-").tempdir()?;
        fs::write(
            folder.path().join("rabbitmq.conf"),
            format!(
                "listeners.tcp.1 = 127.0.0.1:{amqp}\n\
                 management.tcp.ip = 127.0.0.1\n\
                 management.tcp.port = {management}\n\
                 {SETTINGS}\n\
                 {config}\n"
            ),
        )?;
        let more = plugins.iter().flat_map(|name| [",", name]);
        let enabled = PLUGINS.replace(']', &String::from_iter(more.chain(["]"])));
        fs::write(folder.path().join("enabled_plugins"), enabled)?;
        let epmd = Command::new(installation.epmd())
            .args(["-address", "127.0.0.1", "-port", &epmd_port.to_string()])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", installation.epmd().display()))?;
        let folder = folder.keep();
        // A killed server may finish one more write, hence the second try.
        let cleanup = Cleanup::new(
            r#"kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#,
            [epmd.id().to_string().as_ref(), folder.as_os_str()],
        )?;
        let mut broker = Self {
            installation,
            folder,
            amqp,
            management,
            distribution,
            epmd_port,
            epmd,
            server: None,
            cleanup: Some(cleanup),
        };
        wait_until("epmd", PATIENCE, || Ok(broker.epmd_port.is_open()))?;
        broker.boot()?;
        Ok(broker)
    }

    /// Where it listens. This stays the same across restarts.
    pub fn endpoints(&self) -> Endpoints {
        Endpoints::loopback(self.amqp.number(), self.management.number())
    }

    /// The folder that holds its configuration, data and logs.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts the server on the data that it left, unless it is running.
    pub fn boot(&mut self) -> Result<()> {
        if self.server.is_some() {
            return Ok(());
        }
        let console_path = self.folder.join("console");
        let console = File::create(&console_path)?;
        // Every quorum queue holds files open, and the usual soft limit is 1,024.
        let server = self
            .command(Path::new("sh"))
            .args(["-c", r#"ulimit -n 65536 2>/dev/null; exec "$0""#])
            .arg(self.installation.scripts().join("rabbitmq-server"))
            .stdout(console.try_clone()?)
            .stderr(console)
            .spawn()
            .context("cannot start rabbitmq-server")?;
        let server = self.server.insert(server);
        wait_until("RabbitMQ to start", PATIENCE, || {
            if let Some(status) = server.try_wait()? {
                bail!("rabbitmq-server ended ({status})");
            }
            Ok(self.amqp.is_open() && self.management.is_open())
        })
        .with_context(|| {
            let console = fs::read_to_string(&console_path).unwrap_or_default();
            format!("RabbitMQ did not start:\n{}", last_lines(&console, 40))
        })
    }

    /// Ends the server as a crash would, and keeps its data.
    pub fn kill(&mut self) -> Result<()> {
        if self.server.is_some() {
            wait_until("the list of quorum queues to be saved", PATIENCE, || {
                Ok(self.has_saved_its_queues())
            })?;
        }
        self.end(Signal::SIGKILL)
    }

    /// Shuts the server down in good order, and keeps its data.
    pub fn stop(&mut self) -> Result<()> {
        self.end(Signal::SIGTERM)
    }

    /// Runs `rabbitmqctl` against this broker, and returns what it printed.
    pub fn ctl(&self, arguments: &[&str]) -> Result<String> {
        let script = self.installation.scripts().join("rabbitmqctl");
        output(self.command(&script).arg("--quiet").args(arguments))
    }

    /// RabbitMQ saves the list of its quorum queues half a second after a change. A single node
    /// that is killed sooner starts a new queue empty, confirmed messages and all.
    fn has_saved_its_queues(&self) -> bool {
        const CLOSED_PROPERLY: &[u8] = &[0, 0, 0, 1];
        let list = self
            .folder
            .join(format!("data/{NODE}/quorum/{NODE}/names.dets"));
        fs::read(list).map_or(true, |table| table.get(8..12) == Some(CLOSED_PROPERLY))
    }

    fn end(&mut self, signal: Signal) -> Result<()> {
        let Some(mut server) = self.server.take() else {
            return Ok(());
        };
        // The child is a shell script; the Erlang machine is the process in the file.
        let pid = fs::read_to_string(self.folder.join("pid"))?;
        kill(Pid::from_raw(pid.trim().parse()?), signal)?;
        wait_until("RabbitMQ to end", PATIENCE, || {
            Ok(server.try_wait()?.is_some())
        })
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        // Settings meant for the user's own broker must not reach this one.
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("RABBITMQ_") {
                command.env_remove(name);
            }
        }
        let files = [
            ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_CONFIG_FILES", "conf.d"),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "log"),
            ("RABBITMQ_PID_FILE", "pid"),
        ];
        command
            .envs(files.map(|(name, file)| (name, self.folder.join(file))))
            .env("HOME", &self.folder)
            .env("PATH", self.installation.search_path())
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.epmd_port.to_string())
            .env("RABBITMQ_NODENAME", NODE)
            .env("RABBITMQ_DIST_PORT", self.distribution.to_string())
            .env("RABBITMQ_CTL_ERL_ARGS", LOOPBACK_ONLY)
            .env(
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                format!("{ERLANG_FLAGS} {LOOPBACK_ONLY}"),
            )
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .process_group(self.epmd.id().cast_signed());
        command
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        drop(self.cleanup.take());
        for child in self.server.iter_mut().chain([&mut self.epmd]) {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
