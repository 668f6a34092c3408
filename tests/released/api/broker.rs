use rehop_broker as r;
use super::*;
use std::{fmt::Debug, fmt::Display, panic::RefUnwindSafe, panic::UnwindSafe, path::Path, path::PathBuf, pin::Pin, str::FromStr, time::Duration, time::SystemTime};

use r::lapin as _;

fn address_error_variants(it: r::AddressError) { match it {
    r::AddressError::MixedVhosts | r::AddressError::VhostLength => {}
    r::AddressError::Malformed(a) => { is::<String>(a); }
    _ => {} } }
fn address_error_traits(it: r::AddressError) -> impl Debug + Clone + PartialEq + Eq + std::error::Error + Display + Auto { it }

fn broker_traits(it: r::Broker) -> impl Clone + FromStr<Err = r::AddressError> + Display + Debug + Auto { it }
const _: fn(&str) -> Result<r::Broker, r::AddressError> = r::Broker::new;
const _: fn(r::Broker, &str) -> Result<r::Broker, r::AddressError> = r::Broker::with_vhost;
const _: fn(r::Broker, r::Tls) -> r::Broker = r::Broker::with_tls;
const _: fn(&r::Broker) -> &str = r::Broker::vhost;
const _: fn(&r::Broker) -> &str = r::Broker::username;
async fn broker_connect(a: &r::Broker, b: &str) -> Result<r::Connection, r::ConnectError> { send(r::Broker::connect(a, b)).await }

fn connect_error_variants(it: r::ConnectError) { match it {
    r::ConnectError::LoginRefused { address, user, .. } => { is::<String>(address); is::<String>(user); }
    r::ConnectError::VhostRefused { address, vhost, source, .. } => { is::<String>(address); is::<String>(vhost); is::<r::Refusal>(source); }
    r::ConnectError::TimedOut { address, .. } => { is::<String>(address); }
    r::ConnectError::Unreachable { address, source, .. } => { is::<String>(address); is::<lapin::Error>(source); }
    _ => {} } }
fn connect_error_traits_2(it: r::PublishError) -> impl From<r::ConnectError> { it }
fn connect_error_traits(it: r::ConnectError) -> impl Debug + Clone + std::error::Error + Display + Auto { it }

fn connection_traits(it: r::Connection) -> impl Send + Sync + Unpin + Debug { it }
async fn connection_channel(a: &r::Connection) -> Result<lapin::Channel, lapin::Error> { send(r::Connection::channel(a)).await }
const _: fn(&r::Connection) -> &r::ServerInfo = r::Connection::server;
const _: fn(&r::Connection) -> bool = r::Connection::is_open;
async fn connection_close(a: &r::Connection) { send(r::Connection::close(a)).await }

fn envelope_traits(it: r::Envelope) -> impl Debug + Clone + Auto { it }
fn envelope_new(a: impl Into<String>, b: impl Into<String>, c: impl Into<Vec<u8>>) -> r::Envelope { r::Envelope::new(a, b, c) }
fn envelope_via(a: &rehop_core::schedule::Cascade, b: impl Into<String>, c: impl Into<Vec<u8>>) -> r::Unscheduled { r::Envelope::via(a, b, c) }
const _: fn(r::Envelope, lapin::BasicProperties) -> r::Envelope = r::Envelope::with_properties;
const _: fn(r::Envelope, &str, &str) -> r::Envelope = r::Envelope::with_header;
const _: fn(r::Envelope, &str) -> r::Envelope = r::Envelope::with_message_id;
const _: fn(r::Envelope, &str) -> r::Envelope = r::Envelope::with_content_type;
const _: fn(r::Envelope, &r::TraceContext) -> r::Envelope = r::Envelope::with_trace_context;
const _: fn(r::Envelope) -> r::Envelope = r::Envelope::may_be_unroutable;

fn publish_error_variants(it: r::PublishError) { match it {
    r::PublishError::Nacked | r::PublishError::NameTooLong | r::PublishError::Unencodable | r::PublishError::TimedOut => {}
    r::PublishError::Unroutable { exchange, routing_key, .. } => { is::<String>(exchange); is::<String>(routing_key); }
    r::PublishError::Refused(a) => { is::<r::Refusal>(a); }
    r::PublishError::HeadersTooLarge { bytes, limit, .. } => { is::<usize>(bytes); is::<usize>(limit); }
    r::PublishError::Connect(a) => { is::<r::ConnectError>(a); }
    r::PublishError::Unconfirmed(a) => { is::<Option<lapin::Error>>(a); }
    _ => {} } }
fn publish_error_traits_2(it: r::SendError) -> impl From<r::PublishError> { it }
fn publish_error_traits(it: r::PublishError) -> impl Debug + Clone + std::error::Error + Display + Auto { it }
const _: fn(&r::PublishError) -> bool = r::PublishError::is_in_doubt;

fn refusal_fields(r::Refusal { kind, text, .. }: r::Refusal) { is::<r::RefusalKind>(kind); is::<String>(text); }
fn refusal_traits(it: r::Refusal) -> impl Debug + Clone + PartialEq + Eq + std::error::Error + Display + Auto { it }

fn refusal_kind_variants(it: r::RefusalKind) { match it {
    r::RefusalKind::AccessRefused | r::RefusalKind::NotFound | r::RefusalKind::Locked | r::RefusalKind::PreconditionFailed | r::RefusalKind::NotAllowed => {}
    r::RefusalKind::Other(a) => { is::<u16>(a); }
    _ => {} } }
fn refusal_kind_traits(it: r::RefusalKind) -> impl Debug + Clone + Copy + PartialEq + Eq + Auto { it }

fn send_error_variants(it: r::SendError) { match it {
    r::SendError::ScheduledWithExpiration => {}
    r::SendError::Publish(a) => { is::<r::PublishError>(a); }
    r::SendError::PastMax(a) => { is::<rehop_core::schedule::PastMax>(a); }
    r::SendError::SchedulerDiffers(a) => { is::<String>(a); }
    r::SendError::TooLong(a) => { is::<&'static str>(a); }
    _ => {} } }
fn send_error_traits(it: r::SendError) -> impl Debug + Clone + std::error::Error + Display + From<rehop_core::schedule::PastMax> + Auto { it }
const _: fn(&r::SendError) -> bool = r::SendError::is_unroutable;
const _: fn(&r::SendError) -> bool = r::SendError::is_in_doubt;

fn sender_traits(it: r::Sender) -> impl Send + Sync + Unpin + Clone + Debug { it }
const _: fn(r::Broker, &str) -> r::Sender = r::Sender::new;
const _: fn(r::Sender, Duration) -> r::Sender = r::Sender::with_timeout;
fn sender_with_trace_source(a: r::Sender, b: impl Fn() -> Option<r::TraceContext> + Send + Sync + 'static) -> r::Sender { r::Sender::with_trace_source(a, b) }
async fn sender_send(a: &r::Sender, b: r::Envelope) -> Result<String, r::SendError> { send(r::Sender::send(a, b)).await }
async fn sender_enqueue(a: &r::Sender, b: r::Envelope) -> r::Sending { send(r::Sender::enqueue(a, b)).await }
async fn sender_close(a: &r::Sender) { send(r::Sender::close(a)).await }

fn sending_traits(it: r::Sending) -> impl Send + Sync + Unpin + Debug + IntoFuture<Output = Result<String, r::SendError>, IntoFuture = Pin<Box<dyn Future<Output = <r::Sending as IntoFuture>::Output> + Send>>> { it }

fn server_info_fields(r::ServerInfo { version, cluster_name, .. }: r::ServerInfo) { is::<Option<rehop_core::BrokerVersion>>(version); is::<Option<String>>(cluster_name); }
fn server_info_traits(it: r::ServerInfo) -> impl Debug + Clone + Default + PartialEq + Eq + Auto { it }

fn tls_traits(it: r::Tls) -> impl Clone + Default + Debug + Auto { it }
fn tls_with_ca_pem(a: r::Tls, b: impl Into<String>) -> r::Tls { r::Tls::with_ca_pem(a, b) }
fn tls_with_identity_pem(a: r::Tls, b: impl Into<String>, c: impl Into<String>) -> r::Tls { r::Tls::with_identity_pem(a, b, c) }
fn tls_with_ca_file(a: r::Tls, b: impl AsRef<Path>) -> Result<r::Tls, r::TlsError> { r::Tls::with_ca_file(a, b) }
fn tls_with_identity_files(a: r::Tls, b: impl AsRef<Path>, c: impl AsRef<Path>) -> Result<r::Tls, r::TlsError> { r::Tls::with_identity_files(a, b, c) }

fn tls_error_variants(it: r::TlsError) { match it {
    r::TlsError::Read { path, source, .. } => { is::<PathBuf>(path); is::<std::io::Error>(source); }
    r::TlsError::NotPem { path, expected, .. } => { is::<PathBuf>(path); is::<&'static str>(expected); }
    _ => {} } }
fn tls_error_traits(it: r::TlsError) -> impl Send + Sync + Unpin + Debug + std::error::Error + Display { it }

fn trace_context_traits(it: r::TraceContext) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
const _: fn(&str) -> Result<r::TraceContext, r::TraceContextError> = r::TraceContext::new;
fn trace_context_with_state(a: r::TraceContext, b: impl Into<String>) -> r::TraceContext { r::TraceContext::with_state(a, b) }

fn trace_context_error_traits(it: r::TraceContextError) -> impl Debug + Clone + PartialEq + Eq + std::error::Error + Display + Auto { it }

fn unscheduled_traits(it: r::Unscheduled) -> impl Debug + Clone + Auto { it }
const _: fn(r::Unscheduled, Duration) -> r::Envelope = r::Unscheduled::after;
const _: fn(r::Unscheduled, SystemTime) -> r::Envelope = r::Unscheduled::at;
use r::management as _;

fn management_management_traits(it: r::management::Management) -> impl Send + Sync + Unpin + Debug + Clone { it }
const _: fn(&r::Broker, Option<&str>) -> Result<r::management::Management, r::management::ManagementError> = r::management::Management::new;
const _: fn(&r::management::Management, &str) -> r::management::Management = r::management::Management::with_vhost;
const _: fn(&r::management::Management) -> &str = r::management::Management::vhost;
const _: fn(&r::management::Management) -> &str = r::management::Management::address;
async fn management_management_vhosts(a: &r::management::Management) -> Result<Vec<String>, r::management::ManagementError> { send(r::management::Management::vhosts(a)).await }

fn management_management_error_variants(it: r::management::ManagementError) { match it {
    r::management::ManagementError::NoAddress { port, .. } => { is::<u16>(port); }
    r::management::ManagementError::InvalidAddress { reason, .. } => { is::<String>(reason); }
    r::management::ManagementError::Tls(a) => { is::<Box<dyn std::error::Error + Send + Sync>>(a); }
    r::management::ManagementError::Unreachable { action, address, source, .. } => { is::<String>(action); is::<String>(address); is::<Box<dyn std::error::Error + Send + Sync>>(source); }
    r::management::ManagementError::TimedOut { action, address, limit, .. } => { is::<String>(action); is::<String>(address); is::<Duration>(limit); }
    r::management::ManagementError::LoginRefused { address, user, reason, .. } => { is::<String>(address); is::<String>(user); is::<String>(reason); }
    r::management::ManagementError::Forbidden { action, user, needs, .. } => { is::<String>(action); is::<String>(user); is::<String>(needs); }
    r::management::ManagementError::NoVhost { action, address, vhost, .. } => { is::<String>(action); is::<String>(address); is::<String>(vhost); }
    r::management::ManagementError::Refused { action, status, reason, .. } => { is::<String>(action); is::<u16>(status); is::<String>(reason); }
    r::management::ManagementError::NotTheApi { action, address, reason, .. } => { is::<String>(action); is::<String>(address); is::<String>(reason); }
    r::management::ManagementError::UnaddressableName { action, name, .. } => { is::<String>(action); is::<String>(name); }
    _ => {} } }
fn management_management_error_traits(it: r::management::ManagementError) -> impl Send + Sync + Unpin + Debug + std::error::Error + Display { it }
const _: fn(&r::management::ManagementError) -> bool = r::management::ManagementError::is_unavailable;
