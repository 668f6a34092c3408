//! The routes. Queues are named in the query, since a name such as `..` cannot be part of a path.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Extension, Json, Router,
    extract::{
        ConnectInfo, DefaultBodyLimit, Path, Query, Request, State,
        rejection::{JsonRejection, QueryRejection},
    },
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::{Next, from_fn_with_state, map_response},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use rehop_parking::{Filter, GroupId};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    App, assets,
    caller::Caller,
    grant::Role,
    problem::{Problem, Result},
    runs::RunRequest,
    scan_cache::Target,
};
use crate::{lock, metrics, watch::Series};

const MAX_BODY_BYTES: usize = 64 * 1024;
const AUDIT_RUNS: usize = 200;
const MAX_TRENDS: usize = 100;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

type Shared = State<Arc<App>>;
type Who = Extension<Caller>;
type Asked<T> = std::result::Result<Query<T>, QueryRejection>;
type Sent<T> = std::result::Result<Json<T>, JsonRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LotQuery {
    vhost: Option<String>,
    queue: String,
    id: Option<String>,
    group: Option<GroupId>,
    search: Option<String>,
    /// `POINTER=VALUE`.
    json: Option<String>,
    #[serde(default)]
    offset: u64,
    #[serde(default)]
    fresh: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PreviewRequest {
    vhost: Option<String>,
    queue: String,
    #[serde(default)]
    filter: Filter,
}

#[derive(Deserialize)]
struct TrendQuery {
    /// Places in the status's list of queues, with commas between them.
    #[serde(default)]
    rows: String,
}

pub(super) fn routes(app: Arc<App>) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .route("/api/status", get(status))
        .route("/api/groups", get(groups))
        .route("/api/messages", get(messages))
        .route("/api/message", get(message))
        .route("/api/previews", post(preview))
        .route("/api/runs", get(runs).post(start))
        .route("/api/runs/{id}", get(run))
        .route("/api/runs/{id}/stop", post(stop))
        .route("/api/audit", get(audit))
        .route("/console/session", get(session))
        .route("/console/trends", get(trends))
        .layer(from_fn_with_state(Arc::clone(&app), check_access))
        .merge(assets::routes())
        .fallback(async || Problem::not_found("there is nothing at this address"))
        .layer(from_fn_with_state(Arc::clone(&app), check_address))
        .route("/healthz", get(health))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_response(harden))
        .with_state(app)
}

async fn check_address(State(app): Shared, request: Request, next: Next) -> Result<Response> {
    app.guard.check_address(request.uri(), request.headers())?;
    Ok(next.run(request).await)
}

async fn check_access(State(app): Shared, mut request: Request, next: Next) -> Result<Response> {
    let caller = (app.guard).check_access(request.method(), request.headers())?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Stays 200 without the broker: a restart of the monitor would mend nothing, and hide the outage.
async fn health(State(app): Shared) -> Json<Value> {
    let status = Arc::clone(&app.watcher.subscribe().borrow());
    Json(json!({ "broker_reachable": !status.vhosts.is_empty() && status.is_complete() }))
}

async fn scrape(State(app): Shared, caller: Who) -> impl IntoResponse {
    let kind = [(
        header::CONTENT_TYPE,
        "text/plain; version=0.0.4; charset=utf-8",
    )];
    (
        kind,
        metrics::render(&caller.view(&*app.watcher.latest().await)),
    )
}

async fn status(State(app): Shared, caller: Who) -> Response {
    Json(caller.view(&*app.watcher.latest().await)).into_response()
}

async fn session(State(app): Shared, caller: Who, headers: HeaderMap) -> Json<Value> {
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "allows_writes": app.guard.allows_writes,
        "discovers": app.watcher.monitor.discovers,
        "person": caller.person,
        "has_token": app.guard.has_token(&headers),
    }))
}

async fn trends(
    State(app): Shared,
    caller: Who,
    query: Asked<TrendQuery>,
) -> Result<Json<Vec<Series>>> {
    let rows = query?.0.rows;
    let rows = rows
        .split(',')
        .filter_map(|row| row.parse().ok())
        .take(MAX_TRENDS);
    let trends = lock(&app.watcher.trends);
    let places = trends.places(|vhost, queue| caller.has(Role::Counts, vhost, Some(queue)));
    let of_row = |row: usize| trends.series(places.get(row..=row).unwrap_or_default());
    let total = trends.series(&places);
    Ok(Json([total].into_iter().chain(rows.map(of_row)).collect()))
}

async fn groups(State(app): Shared, caller: Who, query: Asked<LotQuery>) -> Result<Json<Value>> {
    let (target, filter, query) = app.read(&caller, query).await?;
    app.groups(target, filter, query.fresh).await.map(Json)
}

async fn messages(State(app): Shared, caller: Who, query: Asked<LotQuery>) -> Result<Json<Value>> {
    let (target, filter, query) = app.read(&caller, query).await?;
    app.messages(target, filter, query.offset, query.fresh)
        .await
        .map(Json)
}

async fn message(
    State(app): Shared,
    caller: Who,
    query: Asked<LotQuery>,
) -> Result<Json<Box<RawValue>>> {
    let (target, filter, query) = app.read(&caller, query).await?;
    let id = query.id.ok_or(Problem::new(
        StatusCode::BAD_REQUEST,
        "name the message with `id`",
    ))?;
    app.message(target, filter, &id).await.map(Json)
}

async fn preview(
    State(app): Shared,
    caller: Who,
    request: Sent<PreviewRequest>,
) -> Result<Json<Value>> {
    let Json(request) = request?;
    let target = app
        .target(&caller, Role::Act, request.vhost.as_deref(), &request.queue)
        .await?;
    app.preview(target, request.filter).await.map(Json)
}

async fn start(
    State(app): Shared,
    caller: Who,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    order: Sent<RunRequest>,
) -> Result<(StatusCode, Json<Value>)> {
    let who = match &caller.person {
        Some(person) => format!("{person}, in the console"),
        None => format!("the console, from {}", peer.ip()),
    };
    Ok((
        StatusCode::ACCEPTED,
        Json(app.start(order?.0, &caller, who)?),
    ))
}

async fn runs(State(app): Shared, caller: Who) -> Json<Value> {
    Json(app.runs.all(&caller))
}

async fn run(State(app): Shared, caller: Who, Path(id): Path<String>) -> Result<Json<Value>> {
    Ok(Json(app.runs.find(&id, &caller, Role::Messages)?.view()))
}

async fn stop(State(app): Shared, caller: Who, Path(id): Path<String>) -> Result<Json<Value>> {
    let run = app.runs.find(&id, &caller, Role::Act)?;
    run.stop.cancel();
    Ok(Json(run.view()))
}

/// The log is shared with the commands, so it can hold runs in vhosts that are not served here.
async fn audit(State(app): Shared, caller: Who) -> Result<Json<Vec<Value>>> {
    let Some(log) = app.watcher.monitor.audit.clone() else {
        return Ok(Json(Vec::new()));
    };
    let mut runs = tokio::task::spawn_blocking(move || log.recent(AUDIT_RUNS)).await??;
    let status = app.watcher.latest().await;
    runs.retain(|run| {
        let part = |name: &str| run["where"][name].as_str();
        let (vhost, queue) = (
            part("vhost").unwrap_or_default(),
            part("queue").or(part("lot")),
        );
        // An entry has the filter's texts and the ids of messages.
        status.vhosts.iter().any(|it| it.name == vhost) && caller.has(Role::Messages, vhost, queue)
    });
    Ok(Json(runs))
}

impl App {
    async fn read(
        &self,
        caller: &Caller,
        query: Asked<LotQuery>,
    ) -> Result<(Target, Filter, LotQuery)> {
        let Query(query) = query?;
        let mut filter = Filter::default();
        filter.ids.extend(query.id.clone());
        filter.group = query.group;
        filter.search = query.search.clone().filter(|text| !text.is_empty());
        if let Some(field) = query.json.as_deref().filter(|text| !text.is_empty()) {
            let refuse = |why: String| Problem::new(StatusCode::BAD_REQUEST, why);
            let (pointer, value) = (field.split_once('='))
                .ok_or_else(|| refuse("write a JSON field like /customer/id=42".into()))?;
            filter.json.insert(pointer.to_owned(), value.to_owned());
            filter.check().map_err(|fault| refuse(fault.to_string()))?;
        }
        Ok((
            self.target(caller, Role::Messages, query.vhost.as_deref(), &query.queue)
                .await?,
            filter,
            query,
        ))
    }

    /// Only watched queues can be reached. One on which the caller has no role seems not to exist.
    async fn target(
        &self,
        caller: &Caller,
        role: Role,
        vhost: Option<&str>,
        queue: &str,
    ) -> Result<Target> {
        let discovers = self.watcher.monitor.discovers;
        if discovers {
            self.watcher.latest().await;
        }
        let lots = self.watcher.lots_of(queue).into_iter();
        let mut lots = lots.filter(|(name, _)| {
            vhost.is_none_or(|vhost| vhost == name) && caller.has(Role::Counts, name, Some(queue))
        });
        match (lots.next(), lots.next()) {
            (Some((vhost, lot)), None) => caller.require(role, &vhost, queue).map(|()| Target {
                vhost,
                queue: queue.to_owned(),
                lot,
            }),
            (None, _) => Err(Problem::not_found(match discovers {
                true => format!("no work queue or error queue {queue:?} has been found"),
                false => format!("the topology has no work queue {queue:?}"),
            })),
            _ => Err(Problem::new(
                StatusCode::BAD_REQUEST,
                format!("several vhosts have a queue {queue:?}; name one with `vhost`"),
            )),
        }
    }
}
