//! The management HTTP API, for one vhost.
//!
//! Arguments, bindings and policies are read live. Counts, rates and a queue's effective policy
//! come from statistics, which are about 5 s old and missing for a new queue, so each is an
//! `Option`, and `None` never means zero.

mod address;
mod error;
mod http;
mod nodes;
mod objects;
mod records;
mod request;
mod users;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rehop_model::objects::{Destination, Exchange, Policy};
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::error::ManagementError;
pub use self::objects::read_vhost;
#[doc(hidden)]
pub use self::objects::{BindingInfo, Listed, VOID, as_listed};
#[doc(hidden)]
pub use self::records::{Overview, QueueInfo, QueueTraffic, Table};
use self::request::{Access, Request};
#[doc(hidden)]
pub use self::users::{Permissions, User};
use self::{error::Result, nodes::Nodes};
use crate::Broker;

/// The most that the broker puts on one page.
const PAGE_SIZE: &str = "500";

/// A client of the management API. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Management {
    http: Arc<Nodes>,
    vhost: String,
}

impl Management {
    /// A client for the broker's vhost. Nothing is sent yet.
    ///
    /// It logs in as the broker's user unless `url` has credentials of its own, and trusts the
    /// broker's certificates. Without `url`, the address is guessed where the AMQP port is the
    /// standard one, and is otherwise [`ManagementError::NoAddress`].
    ///
    /// `url` may name several nodes of a cluster, with commas between them. Requests stay with one
    /// node until it fails.
    pub fn new(broker: &Broker, url: Option<&str>) -> Result<Self> {
        Ok(Self {
            http: Arc::new(Nodes::new(broker, url)?),
            vhost: broker.vhost().to_owned(),
        })
    }

    /// The same API, for another vhost.
    pub fn with_vhost(&self, vhost: &str) -> Self {
        Self {
            http: Arc::clone(&self.http),
            vhost: vhost.to_owned(),
        }
    }

    /// The vhost that this client reads and writes.
    pub fn vhost(&self) -> &str {
        &self.vhost
    }

    /// The address in use, without credentials.
    pub fn address(&self) -> &str {
        &self.http.address().base
    }

    /// Whether the address was guessed from the AMQP one, so that nothing may be there.
    #[doc(hidden)]
    pub fn is_guessed(&self) -> bool {
        self.http.address().guessed
    }

    /// The broker's version, cluster name and exchange types.
    #[doc(hidden)]
    pub async fn overview(&self) -> Result<Overview> {
        let request = Request::get("read the overview", &["overview"]).without_statistics();
        self.http.fetch(request).await
    }

    /// Whether counts ever come. They do not where statistics or their collector are turned off.
    #[doc(hidden)]
    pub async fn collects_statistics(&self) -> Result<bool> {
        let request = Request::get("read the overview", &["overview"]);
        let overview: Table = self
            .http
            .fetch(request.query("columns", "disable_stats"))
            .await?;
        Ok(overview.get("disable_stats") != Some(&true.into()))
    }

    /// Whether this is the API's own user, and may publish under another's `user_id`.
    #[doc(hidden)]
    pub async fn is_impersonator(&self, user: &str) -> Result<bool> {
        let request = Request::get("ask for the user's tags", &["whoami"]);
        let me: serde_json::Value = self.http.fetch(request).await?;
        let mut tags = me["tags"].as_array().into_iter().flatten();
        Ok(me["name"] == user && tags.any(|tag| tag == "impersonator"))
    }

    /// The vhosts that the user can see.
    pub async fn vhosts(&self) -> Result<Vec<String>> {
        let request = Request::get("list the vhosts", &["vhosts"]).without_statistics();
        let vhosts: Vec<records::Named> = self.http.fetch(request.query("columns", "name")).await?;
        Ok(vhosts.into_iter().map(|vhost| vhost.name).collect())
    }

    /// Whether the vhost exists. One that the user may not enter is an error.
    #[doc(hidden)]
    pub async fn vhost_exists(&self) -> Result<bool> {
        // Only an administrator may ask for the vhost itself.
        let request = self.read("look for the vhost", "policies", &[]);
        let found: Option<serde::de::IgnoredAny> = self.http.find(request).await?;
        Ok(found.is_some())
    }

    /// Creates the vhost. The broker gives the API's user full permissions on it.
    #[doc(hidden)]
    pub async fn create_vhost(&self) -> Result<()> {
        let request = self.read("create the vhost", "vhosts", &[]);
        let request = request.write(Method::PUT, Access::Administrator);
        self.http.change(request.body(serde_json::json!({}))).await
    }

    /// Deletes the vhost with all that it holds.
    #[doc(hidden)]
    pub async fn delete_vhost(&self) -> Result<()> {
        let request = self.read("delete the vhost", "vhosts", &[]);
        self.http
            .change(request.write(Method::DELETE, Access::Administrator))
            .await
    }

    /// One queue with its statistics, or `None` if it does not exist.
    #[doc(hidden)]
    pub async fn queue(&self, name: &str) -> Result<Option<QueueInfo>> {
        let request = self.read(&format!("read queue {name:?}"), "queues", &[name]);
        self.http.find(request).await
    }

    /// The nodes that hold a replica of a queue, whether or not they run. A classic queue has none.
    #[doc(hidden)]
    pub async fn replica_nodes(&self, queue: &str) -> Result<BTreeSet<String>> {
        let request = self.read(&format!("read queue {queue:?}"), "queues", &[queue]);
        let found: Option<records::Replicas> = self.http.find(request.without_statistics()).await?;
        Ok(found.map(|queue| queue.members).unwrap_or_default())
    }

    /// The same for every queue of the vhost.
    #[doc(hidden)]
    pub async fn all_replica_nodes(&self) -> Result<BTreeMap<String, BTreeSet<String>>> {
        let queues: Vec<records::Replicas> = self.list("queues").await?;
        Ok(queues.into_iter().map(|it| (it.name, it.members)).collect())
    }

    /// The nodes on which the vhost runs. The broker asks each of them for this answer.
    #[doc(hidden)]
    pub async fn running_nodes(&self) -> Result<BTreeSet<String>> {
        let ask = |path: &[&str]| {
            Request::get("ask which nodes run", path)
                .in_vhost(&self.vhost)
                .query("columns", "name,cluster_state")
        };
        // Only an administrator may ask for one vhost, and spare the broker the others.
        let vhosts: Vec<records::VhostState> =
            match self.http.fetch(ask(&["vhosts", &self.vhost])).await {
                Err(ManagementError::Forbidden { .. }) => self.http.fetch(ask(&["vhosts"])).await?,
                one => vec![one?],
            };
        let own = vhosts.into_iter().filter(|vhost| vhost.name == self.vhost);
        Ok(own
            .flat_map(|vhost| vhost.cluster_state)
            .filter_map(|(node, state)| (state == "running").then_some(node))
            .collect())
    }

    /// Every queue of the vhost with its statistics, in order of name, 500 to a request.
    #[doc(hidden)]
    pub async fn queues(&self) -> Result<Vec<QueueInfo>> {
        #[derive(Deserialize)]
        struct Page {
            items: Vec<QueueInfo>,
            page_count: u32,
        }

        let mut queues = Vec::new();
        for number in 1.. {
            let request = self
                .read("list the queues", "queues", &[])
                .query("page", &number.to_string())
                .query("page_size", PAGE_SIZE)
                .query("sort", "name")
                .query("columns", QueueInfo::COLUMNS);
            let page: Page = match self.http.fetch(request).await {
                // Queues were deleted since the last page, which was therefore the last.
                Err(ManagementError::Refused { status: 400, .. }) if number > 1 => break,
                page => page?,
            };
            queues.extend(page.items);
            if number >= page.page_count {
                break;
            }
        }
        // A queue that is declared between two requests pushes another onto both pages.
        queues.sort_by(|a, b| a.name.cmp(&b.name));
        queues.dedup_by(|a, b| a.name == b.name);
        Ok(queues)
    }

    /// The queue and the prefetch of each consumer in the vhost.
    #[doc(hidden)]
    pub async fn prefetches(&self) -> Result<Vec<(String, u64)>> {
        let consumers: Vec<serde_json::Value> = self
            .http
            .fetch(self.read("list the consumers", "consumers", &[]))
            .await?;
        let prefetch = |it: &serde_json::Value| {
            Some((
                it["queue"]["name"].as_str()?.to_owned(),
                it["prefetch_count"].as_u64()?,
            ))
        };
        Ok(consumers.iter().filter_map(prefetch).collect())
    }

    /// One exchange, or `None` if it does not exist.
    #[doc(hidden)]
    pub async fn exchange(&self, name: &str) -> Result<Option<Listed<Exchange>>> {
        let request = self.read(&format!("read exchange {name:?}"), "exchanges", &[name]);
        self.http.find(request.without_statistics()).await
    }

    /// The bindings that lead to a queue, without the default exchange's.
    #[doc(hidden)]
    pub async fn bindings_to_queue(&self, name: &str) -> Result<Vec<BindingInfo>> {
        let action = format!("list the bindings of queue {name:?}");
        let request = self.read(&action, "queues", &[name, "bindings"]);
        let mut bindings: Vec<BindingInfo> = self.http.find(request).await?.unwrap_or_default();
        bindings.retain(|binding| !binding.object.source.is_empty());
        Ok(bindings)
    }

    /// Every binding of the vhost, without the default exchange's.
    #[doc(hidden)]
    pub async fn bindings(&self) -> Result<Vec<BindingInfo>> {
        let mut bindings: Vec<BindingInfo> = self.list("bindings").await?;
        bindings.retain(|binding| !binding.object.source.is_empty());
        Ok(bindings)
    }

    /// The bindings that lead away from an exchange.
    #[doc(hidden)]
    pub async fn bindings_from(&self, exchange: &str) -> Result<Vec<BindingInfo>> {
        let action = format!("list the bindings of exchange {exchange:?}");
        let request = self.read(&action, "exchanges", &[exchange, "bindings", "source"]);
        Ok(self.http.find(request).await?.unwrap_or_default())
    }

    /// Removes a binding that this API has listed.
    ///
    /// An AMQP unbind must repeat the exact type of each argument, which JSON does not tell.
    #[doc(hidden)]
    pub async fn unbind(&self, binding: &BindingInfo) -> Result<()> {
        let Listed { name, object } = binding;
        let (kind, destination) = match &object.destination {
            Destination::Queue(name) => ("q", name),
            Destination::Exchange(name) => ("e", name),
        };
        let source = &object.source;
        let request = self.read(
            &format!("unbind {destination:?} from {source:?}"),
            "bindings",
            &["e", source, kind, destination, name],
        );
        let request = request.write(Method::DELETE, Access::Resource);
        match self.http.change(request).await {
            // It has gone since, with one of its ends. Only for one without arguments is that a 404.
            Err(error @ ManagementError::Refused { status: 400, .. })
                if error.to_string().ends_with("binding not found") =>
            {
                Ok(())
            }
            removed => removed,
        }
    }

    /// The vhost's user policies.
    #[doc(hidden)]
    pub async fn policies(&self) -> Result<Vec<Listed<Policy>>> {
        self.list("policies").await
    }

    /// Creates or replaces a user policy.
    #[doc(hidden)]
    pub async fn put_policy(&self, name: &str, policy: &Policy) -> Result<()> {
        let request = self
            .read(&format!("set policy {name:?}"), "policies", &[name])
            .write(Method::PUT, Access::Policymaker)
            .body(rehop_model::policy_fields(policy));
        self.http.change(request).await
    }

    /// Deletes a user policy, if it exists.
    #[doc(hidden)]
    pub async fn delete_policy(&self, name: &str) -> Result<()> {
        let request = self.read(&format!("delete policy {name:?}"), "policies", &[name]);
        let request = request.write(Method::DELETE, Access::Policymaker);
        self.http.change(request).await
    }

    async fn list<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<T>> {
        let request = self.read(&format!("list the {kind}"), kind, &[]);
        self.http.fetch(request.without_statistics()).await
    }

    fn read(&self, action: &str, kind: &str, rest: &[&str]) -> Request {
        let path = [&[kind, &self.vhost], rest].concat();
        Request::get(action, &path).in_vhost(&self.vhost)
    }
}
