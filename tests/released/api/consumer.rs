use rehop_consumer as r;
use super::*;
use std::{collections::BTreeMap, fmt::Debug, fmt::Display, panic::RefUnwindSafe, panic::UnwindSafe, path::Path, pin::Pin, time::Duration};

const _: fn(r::Broker) -> rehop_broker::Broker = |it| it;
const _: fn(r::Tls) -> rehop_broker::Tls = |it| it;
use r::lapin as _;
const _: fn(r::Death) -> rehop_core::Death = |it| it;
const _: fn(r::DeathReason) -> rehop_core::DeathReason = |it| it;
const _: fn(r::Failure) -> rehop_core::Failure = |it| it;
const _: fn(r::FailureRecord) -> rehop_core::FailureRecord = |it| it;
const _: fn(r::HaltCount) -> rehop_core::HaltCount = |it| it;
const _: fn(r::HaltPolicy) -> rehop_core::HaltPolicy = |it| it;
const _: fn(r::ParkReason) -> rehop_core::ParkReason = |it| it;
const _: fn(r::RetryPolicy) -> rehop_core::RetryPolicy = |it| it;

fn action_variants(it: r::Action) { match it {
    r::Action::Ack | r::Action::Discard | r::Action::LeftToBroker => {}
    r::Action::Retry(a) => { is::<Duration>(a); }
    r::Action::Park(a) => { is::<Box<rehop_core::FailureRecord>>(a); }
    _ => {} } }
fn action_traits(it: r::Action) -> impl Debug + Clone + PartialEq + Eq + Auto { it }

fn consumer_traits(it: r::Consumer) -> impl Send + Unpin + Debug { it }
const _: fn(rehop_broker::Broker) -> r::Consumer = r::Consumer::new;
fn consumer_queue<S>(a: r::Consumer, b: r::Queue, c: S) -> r::Consumer where S: tower::Service<r::Message, Response = (), Error: Into<r::HandlerError>, Future: Send + 'static> + Clone + Send + 'static { r::Consumer::queue::<S>(a, b, c) }
const _: fn(r::Consumer, &str) -> r::Consumer = r::Consumer::name;
const _: fn(r::Consumer, Duration) -> r::Consumer = r::Consumer::shutdown_timeout;
const _: fn(r::Consumer, Duration) -> r::Consumer = r::Consumer::wait_for_broker;
const _: fn(&r::Consumer) -> r::Handle = r::Consumer::handle;
async fn consumer_run(a: r::Consumer) -> Result<(), r::Error> { send(r::Consumer::run(a)).await }
async fn consumer_run_until(a: r::Consumer, b: impl Future<Output = ()> + Send) -> Result<(), r::Error> { send(r::Consumer::run_until(a, b)).await }

fn error_variants(it: r::Error) { match it {
    r::Error::NoQueues => {}
    r::Error::Topology(a) => { is::<rehop_topology::LoadError>(a); }
    r::Error::UnknownQueue { queue, known, .. } => { is::<String>(queue); is::<Vec<String>>(known); }
    r::Error::AmbiguousQueue { queue, .. } => { is::<String>(queue); }
    r::Error::Setting { queue, problem, .. } => { is::<String>(queue); is::<&'static str>(problem); }
    r::Error::Address(a) => { is::<rehop_broker::AddressError>(a); }
    r::Error::Connect(a) => { is::<rehop_broker::ConnectError>(a); }
    r::Error::Missing { role, name, vhost, .. } => { is::<&'static str>(role); is::<String>(name); is::<String>(vhost); }
    r::Error::NotPermitted { queue, source, .. } => { is::<String>(queue); is::<rehop_broker::Refusal>(source); }
    r::Error::ChannelLost { queue, source, .. } => { is::<String>(queue); is::<Option<lapin::Error>>(source); }
    r::Error::Cancelled { queue, .. } => { is::<String>(queue); }
    r::Error::Halted(a) => { is::<r::Halt>(a); }
    r::Error::Signals(a) => { is::<std::io::Error>(a); }
    _ => {} } }
fn error_traits(it: r::Error) -> impl Send + Sync + Unpin + Debug + std::error::Error + Display + From<rehop_topology::LoadError> + From<rehop_broker::AddressError> + From<rehop_broker::ConnectError> { it }

fn halt_fields(r::Halt { queue, policy, failures, last_failure, .. }: r::Halt) { is::<String>(queue); is::<rehop_core::HaltPolicy>(policy); is::<u32>(failures); is::<rehop_core::Failure>(last_failure); }
fn halt_traits(it: r::Halt) -> impl Debug + Clone + PartialEq + Eq + Display + Auto { it }

fn hand_written_traits(it: r::HandWritten) -> impl Debug + Clone + Auto { it }
const _: fn(&str, Duration, u32, &str) -> Result<r::HandWritten, rehop_core::PolicyError> = r::HandWritten::new;
const _: fn(r::HandWritten, &str) -> r::HandWritten = r::HandWritten::retry_key;
const _: fn(r::HandWritten, &str) -> r::HandWritten = r::HandWritten::parking_key;
const _: fn(r::HandWritten, &str) -> r::HandWritten = r::HandWritten::retry_queue;
const _: fn(r::HandWritten, &str) -> r::HandWritten = r::HandWritten::parked_queue;

fn handle_traits(it: r::Handle) -> impl Debug + Clone + Default + Auto { it }
const _: fn(&r::Handle) -> bool = r::Handle::is_ready;
const _: fn(&r::Handle, &str) -> Option<r::State> = r::Handle::state;
const _: fn(&r::Handle) -> BTreeMap<String, r::State> = r::Handle::states;
const _: fn(&r::Handle, &str) -> bool = r::Handle::resume;

fn handler_traits(it: r::Handler) -> impl Send + Sync + Unpin + Clone + tower::Service<r::Message, Response = (), Error = r::HandlerError, Future = Pin<Box<dyn Future<Output = Result<(), r::HandlerError>> + Send>>> + Debug { it }

fn handler_error_traits_2<E: Into<Box<dyn std::error::Error + Send + Sync>>>(it: r::HandlerError) -> impl From<E> { it }
fn handler_error_traits(it: r::HandlerError) -> impl Debug + Clone + Display + Auto { it }
fn handler_error_permanent(a: impl Into<r::HandlerError>) -> r::HandlerError { r::HandlerError::permanent(a) }
fn handler_error_not_before(a: Duration, b: impl Into<r::HandlerError>) -> r::HandlerError { r::HandlerError::not_before(a, b) }
fn handler_error_discard(a: impl Into<r::HandlerError>) -> r::HandlerError { r::HandlerError::discard(a) }
const _: fn(r::HandlerError, &str) -> r::HandlerError = r::HandlerError::with_class;
const _: fn(r::HandlerError) -> Box<dyn std::error::Error + Send + Sync> = r::HandlerError::boxed;

fn message_traits(it: r::Message) -> impl Clone + Debug + Auto { it }
const _: fn(&r::Message) -> &[u8] = r::Message::body;
fn message_json<T: serde::de::DeserializeOwned>(a: &r::Message) -> Result<T, r::HandlerError> { r::Message::json::<T>(a) }
const _: fn(&r::Message) -> Option<&str> = r::Message::id;
const _: fn(&r::Message) -> u32 = r::Message::attempt;
const _: fn(&r::Message) -> bool = r::Message::is_last_attempt;
const _: fn(&r::Message) -> &str = r::Message::queue;
const _: fn(&r::Message) -> &str = r::Message::exchange;
const _: fn(&r::Message) -> &str = r::Message::routing_key;
const _: fn(&r::Message) -> &lapin::BasicProperties = r::Message::properties;
const _: for<'s> fn(&'s r::Message, &str) -> Option<&'s lapin::types::AMQPValue> = r::Message::header;
const _: for<'s> fn(&'s r::Message, &str) -> Option<&'s str> = r::Message::header_text;
const _: fn(&r::Message) -> &[rehop_core::Death] = r::Message::history;
const _: fn(&r::Message) -> u32 = r::Message::replays;

fn queue_traits(it: r::Queue) -> impl Send + Sync + Unpin + Clone + Debug { it }
fn queue_from_file(a: impl AsRef<Path>, b: &str) -> Result<r::Queue, r::Error> { r::Queue::from_file(a, b) }
const _: fn(&[rehop_topology::Topology], &str) -> Result<r::Queue, r::Error> = r::Queue::from_topologies;
const _: fn(&str, rehop_core::RetryPolicy) -> r::Queue = r::Queue::new;
const _: fn(&str, r::HandWritten) -> r::Queue = r::Queue::hand_written;
const _: fn(r::Queue, u16) -> r::Queue = r::Queue::concurrency;
const _: fn(r::Queue, u16) -> r::Queue = r::Queue::prefetch;
const _: fn(r::Queue, Duration) -> r::Queue = r::Queue::timeout;
const _: fn(r::Queue, rehop_core::HaltPolicy) -> r::Queue = r::Queue::halt;
const _: fn(r::Queue, Duration) -> r::Queue = r::Queue::longest_wait;
const _: fn(r::Queue, &str) -> r::Queue = r::Queue::id_header;
fn queue_on_park(a: r::Queue, b: impl Fn(&r::Message, &rehop_core::FailureRecord) + Send + Sync + 'static) -> r::Queue { r::Queue::on_park(a, b) }
fn queue_on_halt(a: r::Queue, b: impl Fn(&r::Halt) + Send + Sync + 'static) -> r::Queue { r::Queue::on_halt(a, b) }
fn queue_on_span(a: r::Queue, b: impl Fn(&tracing::Span, &r::Message) + Send + Sync + 'static) -> r::Queue { r::Queue::on_span(a, b) }

fn result_ext_traits<T, E: Into<r::HandlerError>>(it: Result<T, E>) -> impl r::ResultExt<T> { it }
fn result_ext_permanent<T>(a: impl r::ResultExt<T>) -> Result<T, r::HandlerError> { a.permanent() }
fn result_ext_not_before<T>(a: impl r::ResultExt<T>, b: Duration) -> Result<T, r::HandlerError> { a.not_before(b) }
struct Own;
impl r::ResultExt<()> for Own { fn permanent(self) -> Result<(), r::HandlerError> { Ok(()) } fn not_before(self, _: Duration) -> Result<(), r::HandlerError> { Ok(()) } }

fn retry_traits_6<S>(it: r::Retry<S>) -> impl tower::Service<lapin::message::Delivery, Response = r::Action, Error = r::Error, Future = Pin<Box<dyn Future<Output = Result<r::Action, r::Error>> + Send>>> where S: tower::Service<r::Message, Response = (), Error: Into<r::HandlerError>, Future: Send> + Clone + Send + 'static { it }
fn retry_traits_5<S: Clone>(it: r::Retry<S>) -> impl Clone { it }
fn retry_traits_4<S: Debug>(it: r::Retry<S>) -> impl Debug { it }
fn retry_traits_3<S>(it: r::Retry<S>) -> impl Unpin where S: Unpin { it }
fn retry_traits_2<S>(it: r::Retry<S>) -> impl Sync where S: Sync { it }
fn retry_traits<S>(it: r::Retry<S>) -> impl Send where S: Send { it }

fn retry_layer_traits_2<S>(it: r::RetryLayer) -> impl tower::Layer<S, Service = r::Retry<S>> { it }
fn retry_layer_traits(it: r::RetryLayer) -> impl Send + Sync + Unpin + Debug + Clone { it }
async fn retry_layer_connect(a: &rehop_broker::Broker, b: r::Queue) -> Result<r::RetryLayer, r::Error> { send(r::RetryLayer::connect(a, b)).await }
const _: fn(&r::RetryLayer) -> r::Handle = r::RetryLayer::handle;

fn state_variants(it: r::State) { match it {
    r::State::Starting | r::State::Consuming | r::State::Stopped => {}
    r::State::Reconnecting(a) => { is::<String>(a); }
    r::State::Holding(a) => { is::<String>(a); }
    r::State::Halted(a) => { is::<r::Halt>(a); }
    r::State::Probing(a) => { is::<r::Halt>(a); }
    _ => {} } }
fn state_traits(it: r::State) -> impl Debug + Clone + PartialEq + Eq + Auto { it }
fn handler<F, Fut>(a: F) -> r::Handler where F: Fn(r::Message) -> Fut + Send + Sync + 'static, Fut: Future<Output = Result<(), r::HandlerError>> + Send + 'static { r::handler::<F, Fut>(a) }
fn json_handler<T, F, Fut>(a: F) -> r::Handler where T: serde::de::DeserializeOwned, F: Fn(T, r::Message) -> Fut + Send + Sync + 'static, Fut: Future<Output = Result<(), r::HandlerError>> + Send + 'static { r::json_handler::<T, F, Fut>(a) }
use r::testing as _;

fn testing_test_message_traits(it: r::testing::TestMessage) -> impl Debug + Clone + Auto { it }
fn testing_test_message_new(a: impl Into<Vec<u8>>) -> r::testing::TestMessage { r::testing::TestMessage::new(a) }
const _: fn(r::testing::TestMessage, u32) -> r::testing::TestMessage = r::testing::TestMessage::attempt;
const _: fn(r::testing::TestMessage, &str, &str) -> r::testing::TestMessage = r::testing::TestMessage::route;
const _: fn(r::testing::TestMessage, &str) -> r::testing::TestMessage = r::testing::TestMessage::id;
const _: fn(r::testing::TestMessage, &str, &str) -> r::testing::TestMessage = r::testing::TestMessage::header;
const _: fn(r::testing::TestMessage, &r::Queue) -> r::Message = r::testing::TestMessage::build;
async fn testing_test_message_run<S>(a: r::testing::TestMessage, b: &r::Queue, c: S) -> r::Action where S: tower::Service<r::Message, Response = (), Error: Into<r::HandlerError>, Future: Send> + Send { send(r::testing::TestMessage::run::<S>(a, b, c)).await }
