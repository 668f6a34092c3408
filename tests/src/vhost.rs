//! A vhost for each test.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use lapin::options::ConfirmSelectOptions;
use lapin::{Channel, Connection, ConnectionProperties};
use rehop_broker::{Broker, Chain, management};
use rehop_topology::{Provisioner, Topology};
use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;
use url::Url;
use xtask::broker::{Endpoints, Series};

use crate::{Cli, Management, Proxy, server, within};

/// A fresh vhost and a scratch folder, both deleted on drop.
pub struct Vhost {
    name: String,
    url: String,
    management_url: String,
    management: Management,
    version: String,
    folder: TempDir,
    users: Mutex<Vec<String>>,
    control: tokio::sync::Mutex<Option<Channel>>,
}

/// A user with permissions in one test's vhost, deleted with it.
#[derive(Clone, Debug)]
pub struct User {
    /// The name that it logs in with.
    pub name: String,
    /// Its password.
    pub password: String,
    /// The vhost's AMQP URL with its credentials.
    pub url: String,
    /// The management URL with its credentials.
    pub management_url: String,
}

impl Vhost {
    /// A vhost on the broker that the tests share.
    pub async fn new() -> Self {
        Self::on(&server::shared()).await
    }

    /// A vhost on another broker.
    pub async fn on(endpoints: &Endpoints) -> Self {
        let name = unique("rehop-test");
        let mut url = Url::parse(&endpoints.url).expect("REHOP_TEST_URL is not a URL");
        url.set_path(&name);
        let management = Management::new(&endpoints.management_url, &name);
        let version = management.version().await;
        management.put("vhosts/{vhost}", json!({})).await;
        let everything = json!({"configure": ".*", "write": ".*", "read": ".*"});
        let path = format!("permissions/{{vhost}}/{}", url.username());
        management.put(&path, everything).await;
        Self {
            name,
            url: url.into(),
            management_url: endpoints.management_url.clone(),
            management,
            version,
            folder: TempDir::new().unwrap(),
            users: Mutex::default(),
            control: tokio::sync::Mutex::default(),
        }
    }

    /// The vhost's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The AMQP URL, with credentials and this vhost.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The management API's URL, with credentials.
    pub fn management_url(&self) -> &str {
        &self.management_url
    }

    /// This vhost as the libraries take it.
    pub fn broker(&self) -> Broker {
        Broker::new(&self.url).unwrap()
    }

    /// Applies a topology file's text, which must succeed.
    pub async fn apply(&self, yaml: &str) -> Topology {
        let topology: Topology = yaml.parse().unwrap_or_else(|error| panic!("{error:?}"));
        let broker = self.broker();
        let api = management::Management::new(&broker, Some(&self.management_url)).unwrap();
        let provisioner = Provisioner::new(broker).with_management(api);
        let applied = within("an apply", provisioner.apply(&topology)).await;
        applied.unwrap_or_else(|error| panic!("apply: {}\n{error:?}", Chain(&error)));
        topology
    }

    /// Raw management calls.
    pub fn management(&self) -> &Management {
        &self.management
    }

    /// The broker's version, such as `4.2.5`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Whether the broker is of series `major.minor` or later.
    pub fn at_least(&self, major: u32, minor: u32) -> bool {
        self.version.parse::<Series>().unwrap() >= Series::new(major, minor)
    }

    /// The scratch folder, which is also where the CLI runs.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file in the scratch folder.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// A raw connection.
    pub async fn connection(&self) -> Connection {
        let connecting = Connection::connect(&self.url, ConnectionProperties::default());
        within("a connection", connecting).await.expect("connect")
    }

    /// A raw channel in confirm mode, on a connection of its own.
    pub async fn channel(&self) -> Channel {
        let channel = self.connection().await.create_channel().await.unwrap();
        let options = ConfirmSelectOptions::default();
        channel.confirm_select(options).await.unwrap();
        channel
    }

    /// The harness's own channel, opened again after an error or a restart.
    pub(crate) async fn control(&self) -> Channel {
        let mut control = self.control.lock().await;
        match &*control {
            Some(channel) if channel.status().connected() => channel.clone(),
            _ => control.insert(self.channel().await).clone(),
        }
    }

    /// The `rehop` command, pointed at this vhost. Its audit log stays in the scratch folder.
    pub fn cli(&self, arguments: &[&str]) -> Cli {
        self.cli_of(Cli::binary()).args(arguments)
    }

    /// The same for another build of the command.
    pub fn cli_of(&self, program: PathBuf) -> Cli {
        Cli::program(program)
            .current_dir(self.folder())
            .env("XDG_STATE_HOME", self.folder().join(".state"))
            .env("REHOP_URL", &self.url)
            .env("REHOP_MANAGEMENT_URL", &self.management_url)
    }

    /// A proxy in front of the AMQP port; its URL leads to this vhost.
    pub async fn proxy(&self) -> Proxy {
        Proxy::to(&self.url).await
    }

    /// A new user. `tags` is a list such as `"management,policymaker"`; the rest are patterns.
    pub async fn user(&self, tags: &str, configure: &str, write: &str, read: &str) -> User {
        let (name, password) = (unique("rehop-user"), unique("secret"));
        self.users.lock().unwrap().push(name.clone());
        let account = json!({"password": password, "tags": tags});
        self.management.put(&format!("users/{name}"), account).await;
        let permissions = json!({"configure": configure, "write": write, "read": read});
        let path = format!("permissions/{{vhost}}/{name}");
        self.management.put(&path, permissions).await;
        let as_user = |url: &str| {
            let mut url = Url::parse(url).unwrap();
            url.set_username(&name).unwrap();
            url.set_password(Some(&password)).unwrap();
            String::from(url)
        };
        User {
            url: as_user(&self.url),
            management_url: as_user(&self.management_url),
            name,
            password,
        }
    }
}

impl Drop for Vhost {
    fn drop(&mut self) {
        let users = std::mem::take(self.users.get_mut().unwrap());
        let users = users.into_iter().map(|name| format!("users/{name}"));
        let paths = users.chain(["vhosts/{vhost}".to_owned()]);
        let management = self.management.clone();
        // The test's own runtime cannot be blocked on from inside. A private broker may be gone.
        let deleting = std::thread::spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_all().build().unwrap().block_on(async {
                for path in paths {
                    let _ = management.request(Method::DELETE, &path, None).await;
                }
            });
        });
        let _ = deleting.join();
    }
}

fn unique(prefix: &str) -> String {
    // The thread's generator may have been seeded by a test.
    format!("{prefix}-{}", uuid::Uuid::now_v7().simple())
}
