use rehop_monitor as r;
use super::*;
use std::{fmt::Debug, fmt::Display, hash::Hash, net::SocketAddr, panic::RefUnwindSafe, panic::UnwindSafe, path::PathBuf, sync::Arc, time::Duration};


fn alert_fields(r::Alert { kind, state, severity, vhost, queue, since, summary, help, .. }: r::Alert) { is::<r::AlertKind>(kind); is::<r::AlertState>(state); is::<r::Severity>(severity); is::<String>(vhost); is::<Option<String>>(queue); is::<jiff::Timestamp>(since); is::<String>(summary); is::<&'static str>(help); }
fn alert_traits(it: r::Alert) -> impl Debug + Clone + PartialEq + serde::Serialize + Display + Auto { it }

fn alert_kind_variants(it: r::AlertKind) { match it {
    r::AlertKind::Unreachable | r::AlertKind::StuckFor | r::AlertKind::Halted | r::AlertKind::RetentionLeft | r::AlertKind::ParkedPerMinute | r::AlertKind::OldestParked | r::AlertKind::ParkedShare | r::AlertKind::ReplaySuccess | r::AlertKind::NoConsumerFor | r::AlertKind::ParkedFor | r::AlertKind::Drift => {}
    _ => {} } }
fn alert_kind_traits(it: r::AlertKind) -> impl Debug + Clone + Copy + PartialEq + Eq + PartialOrd + Ord + Hash + serde::Serialize + Auto { it }
const _: fn(r::AlertKind) -> &'static str = r::AlertKind::name;

fn alert_state_variants(it: r::AlertState) { match it {
    r::AlertState::Firing | r::AlertState::Pending => {}
    _ => {} } }
fn alert_state_traits(it: r::AlertState) -> impl Debug + Clone + Copy + PartialEq + Eq + PartialOrd + Ord + serde::Serialize + Auto { it }

fn error_variants(it: r::Error) { match it {
    r::Error::UnfitToken | r::Error::NoAuditLog | r::Error::NoRandomness => {}
    r::Error::Vhost(a) => { is::<rehop_broker::AddressError>(a); }
    r::Error::RepeatedVhost(a) => { is::<String>(a); }
    r::Error::TokenNeeded(a) => { is::<SocketAddr>(a); }
    r::Error::UnfitHost(a) => { is::<String>(a); }
    r::Error::Webhook(a) => { is::<String>(a); }
    r::Error::Listen { address, source, .. } => { is::<SocketAddr>(address); is::<std::io::Error>(source); }
    _ => {} } }
fn error_traits(it: r::Error) -> impl Send + Sync + Unpin + Debug + std::error::Error + Display + From<rehop_broker::AddressError> { it }

fn listening_traits(it: r::Listening) -> impl Send + Sync + Unpin + Debug { it }
const _: fn(&r::Listening) -> SocketAddr = r::Listening::address;
const _: fn(&r::Listening) -> Option<&str> = r::Listening::made_token;
async fn listening_run(a: r::Listening, b: tokio_util::sync::CancellationToken) { send(r::Listening::run(a, b)).await }

fn monitor_traits(it: r::Monitor) -> impl Send + Sync + Unpin + Debug + Clone { it }
fn monitor_new(a: &rehop_broker::Broker, b: &rehop_broker::management::Management, c: impl IntoIterator<Item = rehop_topology::Topology>) -> Result<r::Monitor, r::Error> { r::Monitor::new(a, b, c) }
const _: fn(r::Monitor, rehop_parking::AuditLog) -> r::Monitor = r::Monitor::with_audit_log;
const _: fn(r::Monitor, Duration) -> r::Monitor = r::Monitor::with_interval;
const _: fn(r::Monitor, Duration) -> r::Monitor = r::Monitor::with_scan_interval;
const _: fn(r::Monitor) -> r::Monitor = r::Monitor::without_scans;
async fn monitor_status(a: &r::Monitor) -> r::Status { send(r::Monitor::status(a)).await }
const _: fn(r::Monitor) -> r::Watch = r::Monitor::watch;

fn queue_status_fields(r::QueueStatus { vhost, name, attempts, missing, ready, unacked, consumers, halted, rungs, stuck, parked, oldest_parked_seconds, retention_seconds, scanned_at, scan_error, parked_last_minute, parked_share, replay_success, .. }: r::QueueStatus) { is::<String>(vhost); is::<String>(name); is::<u32>(attempts); is::<Vec<String>>(missing); is::<Option<u64>>(ready); is::<Option<u64>>(unacked); is::<Option<u64>>(consumers); is::<Option<u64>>(halted); is::<Vec<r::RungStatus>>(rungs); is::<Option<u64>>(stuck); is::<Option<u64>>(parked); is::<Option<u64>>(oldest_parked_seconds); is::<Option<u64>>(retention_seconds); is::<Option<jiff::Timestamp>>(scanned_at); is::<Option<String>>(scan_error); is::<Option<u64>>(parked_last_minute); is::<Option<f64>>(parked_share); is::<Option<f64>>(replay_success); }
fn queue_status_traits(it: r::QueueStatus) -> impl Debug + Clone + Default + serde::Serialize + Auto { it }
const _: fn(&r::QueueStatus) -> Option<u64> = r::QueueStatus::waiting;

fn rung_status_fields(r::RungStatus { number, delay, retired, waiting, .. }: r::RungStatus) { is::<u32>(number); is::<String>(delay); is::<bool>(retired); is::<Option<u64>>(waiting); }
fn rung_status_traits(it: r::RungStatus) -> impl Debug + Clone + serde::Serialize + Auto { it }

fn server_traits(it: r::Server) -> impl Send + Sync + Unpin + Debug { it }
const _: fn(r::Monitor) -> r::Server = r::Server::new;
fn server_with_token(a: r::Server, b: impl Into<String>) -> r::Server { r::Server::with_token(a, b) }
fn server_allow_host(a: r::Server, b: impl Into<String>) -> r::Server { r::Server::allow_host(a, b) }
fn server_allow_writes(a: r::Server, b: impl Into<PathBuf>) -> r::Server { r::Server::allow_writes(a, b) }
fn server_with_webhook(a: r::Server, b: impl Into<String>) -> r::Server { r::Server::with_webhook(a, b) }
async fn server_bind(a: r::Server, b: SocketAddr) -> Result<r::Listening, r::Error> { send(r::Server::bind(a, b)).await }

fn severity_variants(it: r::Severity) { match it {
    r::Severity::Critical | r::Severity::Warning => {}
    _ => {} } }
fn severity_traits(it: r::Severity) -> impl Debug + Clone + Copy + PartialEq + Eq + PartialOrd + Ord + serde::Serialize + Auto { it }
const _: fn(r::Severity) -> &'static str = r::Severity::name;

fn status_fields(r::Status { at, broker, vhosts, queues, alerts, .. }: r::Status) { is::<jiff::Timestamp>(at); is::<String>(broker); is::<Vec<r::VhostStatus>>(vhosts); is::<Vec<r::QueueStatus>>(queues); is::<Vec<r::Alert>>(alerts); }
fn status_traits(it: r::Status) -> impl Debug + Clone + serde::Serialize + Auto { it }
fn status_firing(a: &r::Status) -> impl Iterator<Item = &r::Alert> { r::Status::firing(a) }
const _: fn(&r::Status) -> bool = r::Status::is_complete;

fn vhost_status_fields(r::VhostStatus { name, error, last_outage, drift, differences, drift_error, .. }: r::VhostStatus) { is::<String>(name); is::<Option<String>>(error); is::<Option<jiff::Timestamp>>(last_outage); is::<Option<u64>>(drift); is::<Vec<String>>(differences); is::<Option<String>>(drift_error); }
fn vhost_status_traits(it: r::VhostStatus) -> impl Debug + Clone + Default + serde::Serialize + Auto { it }

fn watch_traits(it: r::Watch) -> impl Send + Sync + Unpin + Debug { it }
async fn watch_next(a: &mut r::Watch) -> Arc<r::Status> { send(r::Watch::next(a)).await }
async fn watch_stop(a: r::Watch) { send(r::Watch::stop(a)).await }
const _: fn(&[rehop_topology::Topology]) -> String = r::prometheus_rules;
