//! Chooses which node of a cluster a request goes to.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    ManagementError, Result, address::Address, http::Http, records::VhostState, request::Request,
};
use crate::{Broker, Chain};

#[derive(Debug)]
pub(super) struct Nodes {
    /// Never empty.
    all: Vec<Node>,
    current: AtomicUsize,
    /// The first node to answer, and its cluster. Callers have checked only that one.
    first: OnceLock<(usize, Membership)>,
}

#[derive(Debug)]
struct Node {
    http: Http,
    is_member: AtomicBool,
}

#[derive(Debug, Clone, Deserialize)]
struct Membership {
    cluster_name: String,
    node: Option<String>,
}

impl Nodes {
    pub(super) fn new(broker: &Broker, urls: Option<&str>) -> Result<Self> {
        let node = |address| {
            Ok(Node {
                http: Http::new(address, broker)?,
                is_member: AtomicBool::new(false),
            })
        };
        let addresses = Address::resolve(broker, urls)?.into_iter();
        Ok(Self {
            all: addresses.map(node).collect::<Result<_, _>>()?,
            current: AtomicUsize::new(0),
            first: OnceLock::new(),
        })
    }

    pub(super) fn address(&self) -> &Address {
        &self.all[self.current.load(Ordering::Relaxed)].http.address
    }

    /// Reads something that is there wherever its vhost is.
    pub(super) async fn fetch<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.on_any(&request, |http| http.fetch(request.clone()))
            .await
    }

    /// Reads something that may not exist.
    pub(super) async fn find<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>> {
        self.on_any(&request, |http| http.find(request.clone()))
            .await
    }

    /// Writes, on a node that has just answered. A write that gets no answer goes to no other
    /// node, since the first could still carry it out after later ones, and undo them.
    pub(super) async fn change(&self, request: Request) -> Result<()> {
        let http = self
            .on_any(&request, |http| std::future::ready(Ok(http)))
            .await?;
        http.change(request).await
    }

    async fn on_any<'a, T, F: Future<Output = Result<T>>>(
        &'a self,
        request: &Request,
        send: impl Fn(&'a Http) -> F,
    ) -> Result<T> {
        let mut index = self.current.load(Ordering::Relaxed);
        let mut others = self.all.len() - 1;
        loop {
            let http = &self.all[index].http;
            let outcome = match self.check(index, request).await {
                Ok(()) => send(http).await,
                Err(error) => Err(error),
            };
            match outcome {
                Err(error) if is_down(&error) && others == 0 => return Err(self.name_all(error)),
                Err(error) if is_down(&error) => {
                    tracing::warn!(error = %Chain(&error), "trying the next node");
                }
                outcome => {
                    self.current.store(index, Ordering::Relaxed);
                    return outcome;
                }
            }
            index = (index + 1) % self.all.len();
            others -= 1;
        }
    }

    /// Makes sure that the node is of the same cluster as the first, and before a write that it is up.
    async fn check(&self, index: usize, request: &Request) -> Result<()> {
        let Node { http, is_member } = &self.all[index];
        if self.all.len() == 1 || (is_member.load(Ordering::Relaxed) && !request.is_write()) {
            return Ok(());
        }
        let own: Membership = http
            .fetch(request.probe(&["overview"]).without_statistics())
            .await?;
        let (first_index, first) = self.first.get_or_init(|| (index, own.clone()));
        if first.cluster_name != own.cluster_name && !is_member.load(Ordering::Relaxed) {
            // The nodes of a cluster that was given no name each give their own.
            let listing = request
                .probe(&["vhosts"])
                .query("columns", "name,cluster_state");
            let vhosts: Vec<VhostState> = http.fetch(listing).await?;
            let mut peers = vhosts.iter().flat_map(|vhost| vhost.cluster_state.keys());
            let is_unnamed = |it: &Membership| it.cluster_name.contains('@');
            if !(is_unnamed(first) && is_unnamed(&own) && peers.any(|peer| first.is_node(peer))) {
                return Err(ManagementError::MixedClusters {
                    first: self.all[*first_index].http.address.base.clone(),
                    second: http.address.base.clone(),
                });
            }
        }
        is_member.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn name_all(&self, mut error: ManagementError) -> ManagementError {
        if let ManagementError::Unreachable { address, .. } = &mut error {
            let all = self.all.iter().map(|node| node.http.address.base.as_str());
            *address = Vec::from_iter(all).join(", ");
        }
        error
    }
}

impl Membership {
    /// Where the node's name is hidden, the cluster's default name is that with the full host.
    fn is_node(&self, name: &str) -> bool {
        match &self.node {
            Some(node) => node == name,
            None => (self.cluster_name.strip_prefix(name))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.')),
        }
    }
}

/// A node that is stopping or starting answers 5xx, and so does a proxy in front of one.
fn is_down(error: &ManagementError) -> bool {
    matches!(
        error,
        ManagementError::Unreachable { .. }
            | ManagementError::TimedOut { .. }
            | ManagementError::Refused { status: 500.., .. }
    )
}
