//! Who a command runs as, and how the management API answers it.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow};
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::{Json, Router};
use rehop_tests::{Management, Proxy, Vhost};
use serde_json::Value;
use tokio::net::TcpListener;
use url::Url;

use crate::scenario::{Api, Job, LookedAt, Scenario, Shape, Step};

const MANUAL: &str = include_str!("../../../../docs/permissions.md");

pub(crate) struct Access {
    pub(crate) url: String,
    pub(crate) management_url: String,
    /// Keeps the port of an API that is down, so that nothing else answers there.
    _closed: Option<Proxy>,
}

impl Access {
    pub(crate) fn administrator(vhost: &Vhost) -> Self {
        Self {
            url: vhost.url().to_owned(),
            management_url: vhost.management_url().to_owned(),
            _closed: None,
        }
    }

    pub(crate) async fn to(vhost: &Vhost, scenario: &Scenario, step: Step) -> Result<Self> {
        let role = match step.job {
            _ if !scenario.narrow_permissions => None,
            Job::Look => (scenario.looked_at == LookedAt::Lot).then_some("operator"),
            Job::Consume => Some("consumer"),
            Job::Prune | Job::Migrate => Some("deployer"),
        };
        let (url, working) = match role {
            None => (vhost.url().to_owned(), vhost.management_url().to_owned()),
            Some(role) => {
                let [mut tags, configure, write, read] = permissions(role)?;
                if role == "deployer" && scenario.queue.shape == Shape::LadderByPolicy {
                    tags += ",policymaker";
                }
                let user = vhost.user(&tags, &configure, &write, &read).await;
                (user.url, user.management_url)
            }
        };
        let mut closed = None;
        let management_url = match step.api {
            Api::Up => working,
            Api::Down => {
                let proxy = closed.insert(Proxy::to(&working).await);
                proxy.refuse();
                proxy.url().to_owned()
            }
            Api::Refusing => {
                let mut url = Url::parse(&working)?;
                let changed = url.set_password(Some("outdated"));
                changed.map_err(|()| anyhow!("the management URL has no host"))?;
                url.into()
            }
            Api::NoStatistics => {
                without_statistics(Management::new(&working, vhost.name())).await?
            }
        };
        Ok(Self {
            url,
            management_url,
            _closed: closed,
        })
    }
}

/// The tags and the three patterns in a role's row of the manual.
fn permissions(role: &str) -> Result<[String; 4]> {
    let start = format!("| {role} |");
    let row = MANUAL.lines().find_map(|line| line.strip_prefix(&start));
    let row = row.with_context(|| format!("docs/permissions.md has no {role}"))?;
    let row = row.replace(r"\|", "\0");
    let cell = |cell: &str| cell.trim().trim_matches('`').replace('\0', "|");
    let cells = Vec::from_iter(row.split('|').take(4).map(cell));
    let cells = cells.try_into();
    cells.map_err(|_| anyhow!("the {role} of docs/permissions.md lacks a column"))
}

/// Serves the API as `management.disable_stats` leaves it, until the seed's runtime ends.
async fn without_statistics(api: Management) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let router = Router::new().fallback(relay).with_state(api);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

async fn relay(
    State(api): State<Management>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> (StatusCode, Json<Value>) {
    let path = uri.path().trim_start_matches("/api/");
    let query = uri.query().map(|query| format!("&{query}"));
    let path = format!("{path}?disable_stats=true{}", query.unwrap_or_default());
    let answer = api.request(method, &path, serde_json::from_slice(&body).ok());
    let (status, answer) = answer
        .await
        .unwrap_or((StatusCode::BAD_GATEWAY, Value::Null));
    (status, Json(answer))
}
