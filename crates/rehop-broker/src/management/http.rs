//! Sends a request to one node, and reads its answer.

use std::{sync::OnceLock, time::Duration};

use rehop_core::{BrokerVersion, text};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    ManagementError, Result,
    address::{Address, Login},
    request::{Access, Request},
};
use crate::{
    Backoff, Broker,
    http::{self, CONNECT_LIMIT},
};

/// A node that has just started, or a list that races a deletion, answers 500 for a moment.
const RETRIES: usize = 4;
const MAX_ANSWER_BYTES: usize = 512 << 20;
const MAX_REASON_BYTES: usize = 400;
/// Later releases may answer 404 for all that is in a vhost which the user may not enter.
const LAST_TO_TELL_VHOSTS_APART: BrokerVersion = BrokerVersion::new(4, 2, 5);

#[derive(Debug)]
pub(super) struct Http {
    client: reqwest::Client,
    pub(super) address: Address,
    hides_vhosts: OnceLock<bool>,
}

#[derive(Deserialize)]
struct Complaint {
    reason: serde_json::Value,
}

impl Http {
    pub(super) fn new(address: Address, broker: &Broker) -> Result<Self> {
        let client = http::client(&address.url, &broker.tls)
            .map_err(|error| ManagementError::Tls(error.into()))?;
        Ok(Self {
            client,
            address,
            hides_vhosts: OnceLock::new(),
        })
    }

    /// Reads something that is there wherever its vhost is.
    pub(super) async fn fetch<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        match self.send(&request).await? {
            Some(body) => self.decode(&request, &body),
            None => Err(self.not_found(&request)),
        }
    }

    /// Reads something that may not exist.
    pub(super) async fn find<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>> {
        let body = self.send(&request).await?;
        body.map(|body| self.decode(&request, &body)).transpose()
    }

    /// Writes. Deleting what is already gone succeeds.
    pub(super) async fn change(&self, request: Request) -> Result<()> {
        match self.send(&request).await? {
            None if request.method != Method::DELETE => Err(self.not_found(&request)),
            _ => Ok(()),
        }
    }

    /// The answer's body, or `None` where the API says that there is no such object.
    async fn send(&self, request: &Request) -> Result<Option<Vec<u8>>> {
        let answer = self.send_patiently(request).await?;
        if answer.is_none()
            && let Some(vhost) = &request.vhost
            && self.hides_vhosts(request).await?
            && self
                .send_patiently(&request.probe(&["policies", vhost]))
                .await?
                .is_none()
        {
            return Err(ManagementError::Forbidden {
                action: request.action.clone(),
                user: self.address.user(),
                needs: format!("permissions on vhost {vhost:?}, or an administrator to create it"),
            });
        }
        Ok(answer)
    }

    /// Whether this user can be told "not found" of something that exists.
    async fn hides_vhosts(&self, request: &Request) -> Result<bool> {
        if let Some(known) = self.hides_vhosts.get() {
            return Ok(*known);
        }
        let mut answers = Vec::new();
        for probe in [
            request.probe(&["whoami"]),
            request.probe(&["overview"]).without_statistics(),
        ] {
            let body = self
                .send_patiently(&probe)
                .await?
                .ok_or_else(|| self.not_found(&probe))?;
            answers.push(self.decode::<serde_json::Value>(&probe, &body)?);
        }
        let is_administrator = answers[0]["tags"]
            .as_array()
            .is_some_and(|tags| tags.contains(&"administrator".into()));
        let version = answers[1]["rabbitmq_version"]
            .as_str()
            .and_then(|text| text.parse::<BrokerVersion>().ok());
        let hides = !is_administrator && version.is_none_or(|it| it > LAST_TO_TELL_VHOSTS_APART);
        Ok(*self.hides_vhosts.get_or_init(|| hides))
    }

    async fn send_patiently(&self, request: &Request) -> Result<Option<Vec<u8>>> {
        let mut pauses = Backoff::new(Duration::from_millis(200), Duration::from_secs(2));
        for _ in 0..RETRIES {
            match self.send_once(request).await {
                // Every request here can be repeated.
                Err(ManagementError::Refused { status: 500.., .. }) => {
                    tokio::time::sleep(pauses.next_pause()).await;
                }
                answer => return answer,
            }
        }
        self.send_once(request).await
    }

    async fn send_once(&self, request: &Request) -> Result<Option<Vec<u8>>> {
        let mut builder = self
            .client
            .request(request.method.clone(), request.url(&self.address.base)?)
            .timeout(request.limit)
            .query(&request.query);
        builder = match &self.address.login {
            Login::Password { user, password } => builder.basic_auth(user, Some(password)),
            Login::Token(file) => {
                let token = file.read().map_err(|source| ManagementError::TokenFile {
                    path: file.path().to_owned(),
                    source,
                })?;
                builder.bearer_auth(token.secret())
            }
        };
        if let Some(body) = &request.body {
            builder = builder.json(body);
        }
        let failed = |error| self.network_error(request, error);
        let mut response = builder.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(self.not_the_api(request, "its answer is over 512 MiB"));
            }
        }
        let status = response.status();
        if status.is_success() {
            return Ok(Some(body));
        }
        match (status, reason_in(&body)) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, reason) => {
                Err(self.denied(request, reason.unwrap_or_else(|| status.to_string())))
            }
            (StatusCode::NOT_FOUND, Some(_)) => Ok(None),
            (_, None) if !status.is_server_error() => {
                Err(self.not_the_api(request, &format!("it answered {status}")))
            }
            (_, reason) => Err(ManagementError::Refused {
                action: request.action.clone(),
                status: status.as_u16(),
                reason: reason.unwrap_or_else(|| "it gave no reason; see its log".to_owned()),
            }),
        }
    }

    fn decode<T: DeserializeOwned>(&self, request: &Request, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| {
            let answer = serde_json::from_slice::<serde_json::Value>(body).unwrap_or_default();
            match answer.get("lavinmq_version") {
                Some(_) => {
                    self.not_the_api(request, "it is LavinMQ, on which a ladder cannot work")
                }
                None => self.not_the_api(request, &error.to_string()),
            }
        })
    }

    fn denied(&self, request: &Request, reason: String) -> ManagementError {
        let user = self.address.user();
        let vhost = request.vhost.as_deref().unwrap_or_default();
        let logged_in = ["Not administrator", "User not authorised", "Access refused"]
            .iter()
            .any(|start| reason.starts_with(start));
        let needs = match request.access {
            Access::Resource if logged_in || reason.contains("refused for user") => {
                format!(
                    "the `read` permission on the source and `write` on the destination ({reason})"
                )
            }
            _ if !logged_in => {
                return ManagementError::LoginRefused {
                    address: self.address.base.clone(),
                    user,
                    reason,
                    advice: self.login_advice(),
                };
            }
            Access::Read | Access::Resource => format!("permissions on vhost {vhost:?}"),
            Access::Policymaker => {
                format!("the `policymaker` tag, and permissions on vhost {vhost:?}")
            }
            Access::Administrator => "the `administrator` tag".to_owned(),
        };
        ManagementError::Forbidden {
            action: request.action.clone(),
            user,
            needs,
        }
    }

    fn login_advice(&self) -> String {
        let credentials = match &self.address.login {
            Login::Token(file) => file.read().map(|token| file.advice(&token)).ok(),
            Login::Password { .. } => None,
        };
        match credentials {
            Some(advice) => format!("{advice}; it needs the `management` tag"),
            None => "check the password, and that the user has the `management` tag".to_owned(),
        }
    }

    fn network_error(&self, request: &Request, error: reqwest::Error) -> ManagementError {
        let action = request.action.clone();
        let address = self.address.base.clone();
        if error.is_timeout() {
            let limit = if error.is_connect() {
                CONNECT_LIMIT
            } else {
                request.limit
            };
            return ManagementError::TimedOut {
                action,
                address,
                limit,
            };
        }
        let source = error.without_url().into();
        ManagementError::Unreachable {
            action,
            address,
            source,
        }
    }

    fn not_found(&self, request: &Request) -> ManagementError {
        match &request.vhost {
            Some(vhost) => ManagementError::NoVhost {
                action: request.action.clone(),
                address: self.address.base.clone(),
                vhost: vhost.clone(),
            },
            None => self.not_the_api(request, "it answered 404"),
        }
    }

    fn not_the_api(&self, request: &Request, reason: &str) -> ManagementError {
        ManagementError::NotTheApi {
            action: request.action.clone(),
            address: self.address.base.clone(),
            reason: presentable(reason),
        }
    }
}

fn reason_in(body: &[u8]) -> Option<String> {
    let Complaint { reason } = serde_json::from_slice(body).ok()?;
    Some(match reason {
        serde_json::Value::String(text) => presentable(&text),
        other => presentable(&other.to_string()),
    })
}

fn presentable(reason: &str) -> String {
    let reason = text::truncate(reason, MAX_REASON_BYTES);
    let words: Vec<&str> = reason.split_whitespace().collect();
    text::escape(&words.join(" ")).into_owned()
}
