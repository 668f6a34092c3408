//! The broker that a run plays on.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use rehop_tests::{Management, Proxy, Vhost};
use reqwest::Method;
use serde_json::Value;
use url::Url;
use xtask::broker::{Compose, Container, Docker, Endpoints};

use crate::options::Options;

/// Short enough that some freezes end the connection, and some do not.
const HEARTBEAT: &str = "heartbeat=8";

pub(crate) struct Stage {
    pub(crate) vhost: Vhost,
    /// The consumers reach each node through one of these.
    pub(crate) proxies: Vec<Proxy>,
    urls: Vec<String>,
    /// Every node's, with commas between them.
    pub(crate) management_urls: String,
    managements: Vec<Management>,
    cluster: Option<Compose>,
    pub(crate) description: String,
}

impl Stage {
    pub(crate) async fn set_up(options: &Options) -> Result<Self> {
        if options.shared_broker {
            let given = Endpoints::from_environment()?;
            let given = given.context("--shared-broker needs REHOP_TEST_URL")?;
            return Self::on(&[given], None, "a shared broker").await;
        }
        let docker = Docker::find();
        let docker = docker.context("three nodes need Docker; `--shared-broker` runs without")?;
        let image = docker.image_or_stand_in(options.rabbitmq)?;
        eprintln!("starting three nodes of {image}");
        let cluster = docker.cluster(&image)?;
        let nodes: Vec<_> = cluster.nodes().iter().map(Container::endpoints).collect();
        let stage = Self::on(&nodes, Some(cluster), &format!("three nodes of {image}")).await?;
        let members = stage.ask("nodes").await;
        let members = members.as_ref().and_then(Value::as_array).map(Vec::len);
        anyhow::ensure!(
            members == Some(nodes.len()),
            "the nodes did not form one cluster"
        );
        Ok(stage)
    }

    async fn on(nodes: &[Endpoints], cluster: Option<Compose>, what: &str) -> Result<Self> {
        let vhost = Vhost::on(&nodes[0]).await;
        let mut urls = Vec::new();
        for node in nodes {
            let mut url = Url::parse(&node.url)?;
            url.set_path(vhost.name());
            url.set_query(Some(HEARTBEAT));
            urls.push(String::from(url));
        }
        let management = |node: &Endpoints| Management::new(&node.management_url, vhost.name());
        Ok(Self {
            description: format!("RabbitMQ {}, {what}", vhost.version()),
            proxies: join_all(urls.iter().map(|url| Proxy::to(url))).await,
            managements: nodes.iter().map(management).collect(),
            management_urls: Vec::from_iter(nodes.iter().map(|it| &*it.management_url)).join(","),
            urls,
            vhost,
            cluster,
        })
    }

    /// The nodes that may be broken; none on a shared broker.
    pub(crate) fn nodes(&self) -> &[Container] {
        self.cluster.as_ref().map_or(&[], Compose::nodes)
    }

    /// Every node's URL.
    pub(crate) fn urls(&self) -> String {
        self.urls.join(",")
    }

    /// Every node's URL through its proxy, starting with another node for each `turn`.
    pub(crate) fn proxied_urls(&self, turn: usize) -> String {
        let mut urls: Vec<_> = self.proxies.iter().map(Proxy::url).collect();
        urls.rotate_left(turn % self.proxies.len());
        urls.join(",")
    }

    /// The answer of the first node whose management API gives one.
    pub(crate) async fn ask(&self, path: &str) -> Option<Value> {
        for management in &self.managements {
            let request = management.request(Method::GET, path, None);
            match tokio::time::timeout(Duration::from_secs(10), request).await {
                Ok(Ok((status, answer))) if status.is_success() => return Some(answer),
                _ => {}
            }
        }
        None
    }
}
