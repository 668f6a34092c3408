//! The HTTP client behind the management API and webhooks.

use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder, Identity, StatusCode, redirect};
use url::{Host, Url};

use crate::{Chain, Tls};

pub(crate) const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// A URL that takes JSON. No error holds the URL, which is often a secret.
#[derive(Clone)]
pub struct Webhook {
    client: Client,
    url: Url,
}

/// Why a webhook did not take a post.
#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    /// The URL is not one of HTTP.
    #[error("its URL must begin with http:// or https://")]
    Address,
    /// No answer came.
    #[error("{}", Chain(.0))]
    Failed(reqwest::Error),
    /// The answer was not a success.
    #[error("it answered {0}")]
    Answered(StatusCode),
}

/// A client for one server. It follows no redirect, which would take credentials elsewhere.
pub(crate) fn client(url: &Url, tls: &Tls) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        // An application may turn on another backend, which would become the default.
        .use_rustls_tls()
        .user_agent(concat!("rehop/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_LIMIT)
        // The broker closes a connection that is idle for 5 s, which a request could race.
        .pool_idle_timeout(Duration::from_secs(2))
        .redirect(redirect::Policy::none());
    if url.host().is_some_and(is_loopback) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Plain HTTP works on a machine that has no certificate store.
        return builder.tls_built_in_root_certs(false).build();
    }
    if let Some(pem) = &tls.ca_pem {
        let roots = Certificate::from_pem_bundle(pem.as_bytes())?.into_iter();
        builder = roots.fold(builder, ClientBuilder::add_root_certificate);
    }
    if let Some(identity) = &tls.identity {
        let pem = format!("{}\n{}", identity.certificate_pem, identity.key_pem);
        builder = builder.identity(Identity::from_pem(pem.as_bytes())?);
    }
    builder.build()
}

fn is_loopback(host: Host<&str>) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

impl Webhook {
    /// Checks the URL. Nothing is sent yet.
    pub fn new(url: &str) -> Result<Self, WebhookError> {
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(WebhookError::Address)?;
        let client = client(&url, &Tls::default()).map_err(WebhookError::Failed)?;
        Ok(Self { client, url })
    }

    /// Posts once, and waits for the answer no longer than `limit`.
    pub async fn post(
        &self,
        body: &serde_json::Value,
        limit: Duration,
    ) -> Result<(), WebhookError> {
        let request = self.client.post(self.url.clone()).timeout(limit).json(body);
        match request.send().await.map(|answer| answer.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(WebhookError::Answered(status)),
            Err(error) => Err(WebhookError::Failed(error.without_url())),
        }
    }
}

impl WebhookError {
    /// Whether the same post may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Address => false,
            Self::Failed(_) => true,
            Self::Answered(status) => matches!(status.as_u16(), 408 | 429 | 500..600),
        }
    }
}
