//! Raw calls to the management API, independent of the client under test.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, StatusCode};
use serde_json::Value;

use crate::{PATIENCE, eventually};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The management API as an administrator.
///
/// Paths are relative to `/api/`, and `{vhost}` in them stands for the test's vhost:
/// `queues/{vhost}/orders`.
#[derive(Clone)]
pub struct Management {
    client: Client,
    base: String,
    vhost: String,
}

impl Management {
    /// The API at `url`, which carries the credentials.
    pub fn new(url: &str, vhost: &str) -> Self {
        // No pool: a pooled connection dies with its runtime, or with a restarted broker.
        let client = Client::builder()
            .tls_built_in_root_certs(false)
            .no_proxy()
            .pool_max_idle_per_host(0)
            .timeout(PATIENCE)
            .build()
            .unwrap();
        Self {
            client,
            base: format!("{}/api/", url.trim_end_matches('/')),
            vhost: Self::encode(vhost),
        }
    }

    /// A name as one segment of a path.
    pub fn encode(name: &str) -> String {
        utf8_percent_encode(name, ESCAPED).to_string()
    }

    /// The broker's version. One that has only just opened its ports answers 500, so this waits.
    pub(crate) async fn version(&self) -> String {
        let overview = eventually("the broker's overview", async || {
            match self.request(Method::GET, "overview", None).await {
                Ok((StatusCode::OK, overview)) => Some(overview),
                Ok((status, _)) if status.is_server_error() => None,
                _ => Some(self.get("overview").await),
            }
        });
        overview.await["rabbitmq_version"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Reads something that must exist.
    pub async fn get(&self, path: &str) -> Value {
        self.succeed(Method::GET, path, None).await
    }

    /// Reads something; `None` where the broker answers 404.
    pub async fn find(&self, path: &str) -> Option<Value> {
        match self.request(Method::GET, path, None).await {
            Ok((StatusCode::NOT_FOUND, _)) => None,
            Ok((StatusCode::OK, answer)) => Some(answer),
            other => panic!("GET {path}: {other:?}"),
        }
    }

    /// A `PUT` that must succeed.
    pub async fn put(&self, path: &str, body: Value) {
        self.succeed(Method::PUT, path, Some(body)).await;
    }

    /// A `POST` that must succeed.
    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.succeed(Method::POST, path, Some(body)).await
    }

    /// A `DELETE` that must succeed.
    pub async fn delete(&self, path: &str) {
        self.succeed(Method::DELETE, path, None).await;
    }

    /// Any call, with whatever came of it. An answer that is not JSON comes as a string.
    pub async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> reqwest::Result<(StatusCode, Value)> {
        let url = format!("{}{}", self.base, path.replace("{vhost}", &self.vhost));
        let mut request = self.client.request(method, url);
        if let Some(body) = body {
            request = request.json(&body);
        }
        let response = request.send().await?;
        let status = response.status();
        let text = response.text().await?;
        Ok((status, serde_json::from_str(&text).unwrap_or(text.into())))
    }

    async fn succeed(&self, method: Method, path: &str, body: Option<Value>) -> Value {
        match self.request(method.clone(), path, body).await {
            Ok((status, answer)) if status.is_success() => answer,
            Ok((status, answer)) => panic!("{method} {path}: {status} {answer}"),
            Err(error) => panic!(
                "{method} {path}: {error:?}\n\
                 Is the broker running? `cargo xtask test` starts one."
            ),
        }
    }
}
