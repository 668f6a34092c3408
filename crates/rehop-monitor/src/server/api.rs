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
use serde_json::{Value, json};

use super::{
    App, assets,
    audit::Entries,
    edits,
    grant::Role,
    problem::{Problem, Result},
    runs::RunRequest,
    scans::{Freshness, Work},
    target::{Target, Visitor},
};
use crate::{lock, metrics, watch::Series};

const MAX_BODY_BYTES: usize = 64 * 1024;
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
type Who = Extension<Visitor>;
type Asked<T> = std::result::Result<Query<T>, QueryRejection>;
type Sent<T> = std::result::Result<Json<T>, JsonRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LotQuery {
    vhost: Option<String>,
    queue: String,
    rung: Option<String>,
    id: Option<String>,
    group: Option<GroupId>,
    search: Option<String>,
    /// `POINTER=VALUE`.
    json: Option<String>,
    #[serde(default)]
    offset: u64,
    #[serde(default)]
    fresh: bool,
    #[serde(default)]
    kept: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PreviewRequest {
    vhost: Option<String>,
    queue: String,
    rung: Option<String>,
    #[serde(default)]
    filter: Filter,
    #[serde(default)]
    kept: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EditQuery {
    vhost: Option<String>,
    queue: String,
    id: String,
    #[serde(default)]
    kept: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EditRequest {
    vhost: Option<String>,
    queue: String,
    id: String,
    version: Option<String>,
    body: String,
    #[serde(default)]
    kept: bool,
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
        .route(
            "/api/edits",
            get(editable_body)
                .post(preview_edit)
                .layer(DefaultBodyLimit::max(edits::MAX_REQUEST_BYTES)),
        )
        .route("/api/runs", get(runs).post(start))
        .route("/api/runs/{id}", get(run))
        .route("/api/runs/{id}/stop", post(stop))
        .route("/api/audit", get(audit))
        .route("/console/activity", get(activity))
        .route("/console/work", get(work))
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

async fn check_access(
    State(app): Shared,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let caller = (app.guard).check_access(request.method(), request.headers())?;
    let name = caller.name(peer.ip());
    request.extensions_mut().insert(Visitor { caller, name });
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

async fn scrape(State(app): Shared, who: Who) -> impl IntoResponse {
    let kind = [(
        header::CONTENT_TYPE,
        "text/plain; version=0.0.4; charset=utf-8",
    )];
    (
        kind,
        metrics::render(&who.caller.view(&*app.watcher.latest().await)),
    )
}

async fn status(State(app): Shared, who: Who) -> Response {
    Json(who.caller.view(&*app.watcher.latest().await)).into_response()
}

async fn session(State(app): Shared, who: Who, headers: HeaderMap) -> Json<Value> {
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "allows_writes": app.guard.allows_writes,
        "discovers": app.watcher.monitor.discovers,
        "person": who.caller.person,
        "has_token": app.guard.has_token(&headers),
    }))
}

async fn trends(
    State(app): Shared,
    who: Who,
    query: Asked<TrendQuery>,
) -> Result<Json<Vec<Series>>> {
    let rows = query?.0.rows;
    let rows = rows
        .split(',')
        .filter_map(|row| row.parse().ok())
        .take(MAX_TRENDS);
    let trends = lock(&app.watcher.trends);
    let places = trends.places(|vhost, queue| who.caller.has(Role::Counts, vhost, Some(queue)));
    let of_row = |row: usize| trends.series(places.get(row..=row).unwrap_or_default());
    let total = trends.series(&places);
    Ok(Json([total].into_iter().chain(rows.map(of_row)).collect()))
}

async fn groups(State(app): Shared, who: Who, query: Asked<LotQuery>) -> Result<Json<Value>> {
    let (target, filter, query) = app.read(&who, query).await?;
    app.groups(&target, filter, query.freshness())
        .await
        .map(Json)
}

async fn messages(State(app): Shared, who: Who, query: Asked<LotQuery>) -> Result<Json<Value>> {
    let (target, filter, query) = app.read(&who, query).await?;
    app.messages(&target, filter, query.offset, query.freshness())
        .await
        .map(Json)
}

async fn message(State(app): Shared, who: Who, query: Asked<LotQuery>) -> Result<Json<Value>> {
    let (target, filter, query) = app.read(&who, query).await?;
    let id = query
        .id
        .as_deref()
        .ok_or(Problem::bad_request("name the message with `id`"))?;
    app.message(&target, filter, id, query.freshness())
        .await
        .map(Json)
}

async fn work(State(app): Shared, who: Who, query: Asked<LotQuery>) -> Result<Json<Work>> {
    let (target, ..) = app.read(&who, query).await?;
    Ok(Json(app.work_on(&target).await))
}

async fn preview(
    State(app): Shared,
    who: Who,
    request: Sent<PreviewRequest>,
) -> Result<Json<Value>> {
    let Json(request) = request?;
    let target = app
        .target(&who, Role::Act, request.vhost.as_deref(), &request.queue)
        .await?;
    let target = target.on_rung(request.rung.as_deref()).await?;
    let wanted = kept_or(request.kept, Freshness::New);
    app.preview(target, request.filter, wanted).await.map(Json)
}

async fn editable_body(
    State(app): Shared,
    who: Who,
    query: Asked<EditQuery>,
) -> Result<Json<Value>> {
    let Query(query) = query?;
    let target = app
        .target(&who, Role::Act, query.vhost.as_deref(), &query.queue)
        .await?;
    let wanted = kept_or(query.kept, Freshness::Current);
    app.editable_body(&target, &query.id, wanted)
        .await
        .map(Json)
}

async fn preview_edit(
    State(app): Shared,
    who: Who,
    request: Sent<EditRequest>,
) -> Result<Json<Value>> {
    let Json(request) = request?;
    let target = app
        .target(&who, Role::Act, request.vhost.as_deref(), &request.queue)
        .await?;
    let wanted = kept_or(request.kept, Freshness::New);
    app.preview_edit(target, &request.id, request.body, request.version, wanted)
        .await
        .map(Json)
}

async fn start(
    State(app): Shared,
    who: Who,
    order: Sent<RunRequest>,
) -> Result<(StatusCode, Json<Value>)> {
    Ok((StatusCode::ACCEPTED, Json(app.start(order?.0, &who)?)))
}

async fn runs(State(app): Shared, who: Who) -> Json<Value> {
    Json(app.runs.all(&who.caller))
}

async fn run(State(app): Shared, who: Who, Path(id): Path<String>) -> Result<Json<Value>> {
    Ok(Json(
        app.runs.find(&id, &who.caller, Role::Messages)?.view(),
    ))
}

async fn stop(State(app): Shared, who: Who, Path(id): Path<String>) -> Result<Json<Value>> {
    let run = app.runs.find(&id, &who.caller, Role::Act)?;
    run.stop.cancel();
    Ok(Json(run.view()))
}

/// It answers in an outage too, with what the local log has.
async fn audit(State(app): Shared, who: Who) -> Result<Json<Vec<Value>>> {
    let found = app.audit(&who.caller).await?;
    for why in &found.unread {
        tracing::warn!(
            "cannot read the shared audit log of {}",
            rehop_core::text::escape(why)
        );
    }
    Ok(Json(found.entries))
}

async fn activity(State(app): Shared, who: Who) -> Result<Json<Entries>> {
    app.audit(&who.caller).await.map(Json)
}

fn kept_or(kept: bool, otherwise: Freshness) -> Freshness {
    if kept { Freshness::Kept } else { otherwise }
}

impl LotQuery {
    fn freshness(&self) -> Freshness {
        match self.fresh {
            true => Freshness::New,
            false => kept_or(self.kept, Freshness::Current),
        }
    }
}

impl App {
    async fn read(
        &self,
        who: &Visitor,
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
        let target = self
            .target(who, Role::Messages, query.vhost.as_deref(), &query.queue)
            .await?;
        Ok((target.on_rung(query.rung.as_deref()).await?, filter, query))
    }
}
