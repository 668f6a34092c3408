//! The broker, and the one vhost that each run gets afresh.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use lapin::{
    BasicProperties, Channel, Connection, ConnectionProperties,
    options::{BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions},
    types::FieldTable,
};
use rehop_broker::{Broker, management::Management};
use rehop_topology::{Definitions, Topology};
use reqwest::{Method, header::CONTENT_TYPE};
use serde_json::Value;
use tokio::process::Command;
use url::Url;

/// No step of a row may take longer.
pub const PATIENCE: Duration = Duration::from_secs(180);
pub const BODY: &[u8] = &[b'x'; 1024];

pub struct Server {
    /// With the vhost as its path.
    url: Url,
    management_url: String,
    vhost: String,
    http: reqwest::Client,
}

pub struct Vhost<'a> {
    pub server: &'a Server,
    pub channel: Channel,
    connection: Connection,
}

impl Server {
    pub fn from_environment() -> Result<Self> {
        let variable = |name| {
            std::env::var(name)
                .with_context(|| format!("{name} is not set: run `cargo xtask bench`"))
        };
        let vhost = format!("rehop-bench-{}", std::process::id());
        let mut url = Url::parse(&variable("REHOP_TEST_URL")?)?;
        url.set_path(&vhost);
        Ok(Self {
            url,
            management_url: variable("REHOP_TEST_MANAGEMENT_URL")?,
            vhost,
            http: reqwest::Client::builder()
                .no_proxy()
                .timeout(PATIENCE)
                .build()?,
        })
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    pub fn vhost(&self) -> &str {
        &self.vhost
    }

    /// The `rehop` command, pointed at the vhost.
    pub fn cli(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(crate::rows::tool("REHOP_BENCH_CLI")?);
        command.args(arguments).kill_on_drop(true);
        command.env("REHOP_URL", self.url());
        command.env("REHOP_MANAGEMENT_URL", &self.management_url);
        Ok(command)
    }

    pub fn broker(&self) -> Result<Broker> {
        Ok(Broker::new(self.url())?)
    }

    pub fn management(&self) -> Result<Management> {
        Ok(Management::new(
            &self.broker()?,
            Some(&self.management_url),
        )?)
    }

    pub async fn version(&self) -> Result<String> {
        let overview: Value = serde_json::from_slice(&self.get("overview").await?)?;
        let version = overview["rabbitmq_version"].as_str();
        Ok(version.context("the broker names no version")?.to_owned())
    }

    /// An empty vhost in place of the last one.
    pub async fn empty_vhost(&self) -> Result<Vhost<'_>> {
        self.delete_vhost().await?;
        // The user who creates a vhost gets every permission in it.
        self.send(Method::PUT, "vhosts/{vhost}", "{}".into())
            .await?;
        let connection = Connection::connect(self.url(), ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        channel
            .confirm_select(ConfirmSelectOptions::default())
            .await?;
        Ok(Vhost {
            server: self,
            channel,
            connection,
        })
    }

    pub async fn vhost_with(&self, topology: &Topology) -> Result<Vhost<'_>> {
        let vhost = self.empty_vhost().await?;
        self.import(definitions(topology)).await?;
        Ok(vhost)
    }

    pub async fn delete_vhost(&self) -> Result<()> {
        let answer = self
            .request(Method::DELETE, "vhosts/{vhost}")
            .send()
            .await?;
        if answer.status() != reqwest::StatusCode::NOT_FOUND {
            answer.error_for_status()?;
        }
        Ok(())
    }

    pub async fn import(&self, definitions: String) -> Result<()> {
        self.send(Method::POST, "definitions/{vhost}", definitions)
            .await
    }

    pub async fn get(&self, path: &str) -> Result<Vec<u8>> {
        let answer = self.request(Method::GET, path).send().await?;
        Ok(answer.error_for_status()?.bytes().await?.into())
    }

    pub async fn send(&self, method: Method, path: &str, json: String) -> Result<()> {
        let request = self
            .request(method, path)
            .header(CONTENT_TYPE, "application/json");
        let answer = request.body(json).send().await?;
        let status = answer.status();
        ensure!(
            status.is_success(),
            "{path}: {status}: {}",
            answer.text().await?
        );
        Ok(())
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let root = self.management_url.trim_end_matches('/');
        let path = path.replace("{vhost}", &self.vhost);
        self.http.request(method, format!("{root}/api/{path}"))
    }
}

impl Vhost<'_> {
    /// Publishes persistent messages, each with an id, and waits until the queue has them all.
    pub async fn fill(&self, queue: &str, count: u32, properties: &BasicProperties) -> Result<()> {
        self.add(queue, 0..count, |_| properties.clone()).await
    }

    /// Goes on filling a queue that has the messages with the lower numbers.
    pub async fn add(
        &self,
        queue: &str,
        numbers: Range<u32>,
        properties_of: impl Fn(u32) -> BasicProperties,
    ) -> Result<()> {
        let (count, properties_of) = (numbers.end, &properties_of);
        stream::iter(numbers)
            .map(|number| async move {
                let id = number.to_string().into();
                let properties = properties_of(number)
                    .with_delivery_mode(2)
                    .with_message_id(id);
                publish(&self.channel, queue, BODY, properties).await
            })
            .buffer_unordered(1024)
            .try_collect::<()>()
            .await?;
        self.wait_for_depth(queue, count).await
    }

    /// Waits until the queue has exactly this many ready. A duplicate is an error.
    pub async fn wait_for_depth(&self, queue: &str, wanted: u32) -> Result<()> {
        let started = Instant::now();
        loop {
            let passive = QueueDeclareOptions {
                passive: true,
                ..Default::default()
            };
            let declaring =
                self.channel
                    .queue_declare(queue.into(), passive, FieldTable::default());
            let depth = declaring.await?.message_count();
            if depth == wanted {
                return Ok(());
            }
            ensure!(
                depth < wanted && started.elapsed() < PATIENCE,
                "`{queue}` holds {depth} messages, and should hold {wanted}"
            );
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub async fn close(self) -> Result<()> {
        Ok(self.connection.close(200, "done".into()).await?)
    }
}

/// Publishes straight to a queue, and waits for the confirm.
pub async fn publish(
    channel: &Channel,
    queue: &str,
    body: &[u8],
    properties: BasicProperties,
) -> Result<()> {
    publish_through(channel, "", queue, body, properties).await
}

pub async fn publish_through(
    channel: &Channel,
    exchange: &str,
    key: &str,
    body: &[u8],
    properties: BasicProperties,
) -> Result<()> {
    let mandatory = BasicPublishOptions {
        mandatory: true,
        ..Default::default()
    };
    let sending = channel.basic_publish(exchange.into(), key.into(), mandatory, body, properties);
    let confirm = sending.await?.await?;
    ensure!(
        confirm.is_ack() && confirm.take_message().is_none(),
        "no queue took a message with the key `{key}`"
    );
    Ok(())
}

/// The topology's objects, as the broker's import takes them.
pub fn definitions(topology: &Topology) -> String {
    Definitions::write([(None, topology.objects())])
}
