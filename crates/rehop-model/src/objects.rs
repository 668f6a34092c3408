//! What a vhost holds, in the broker's own terms.
//!
//! A topology file, a definitions file and a live broker all become [`Objects`].

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The argument that marks an object with the `owner` of the file that created it.
#[doc(hidden)]
pub const OWNER_ARGUMENT: &str = "x-rehop-owner";

/// The arguments of a queue, exchange or binding, or the definition of a policy.
pub type Arguments = BTreeMap<String, Value>;

/// The exchanges, queues, bindings and policies of one vhost.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Objects {
    /// Exchanges by name. The broker's own (`""` and `amq.*`) are left out.
    pub exchanges: BTreeMap<String, Exchange>,
    /// Queues by name.
    pub queues: BTreeMap<String, Queue>,
    /// Bindings. The default exchange's implicit ones are left out.
    pub bindings: BTreeSet<Binding>,
    /// User policies by name.
    pub policies: BTreeMap<String, Policy>,
    /// Operator policies by name.
    pub operator_policies: BTreeMap<String, Policy>,
}

/// An exchange.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exchange {
    /// How it routes.
    pub kind: ExchangeKind,
    /// Whether it survives a broker restart.
    pub durable: bool,
    /// Whether it is deleted with its last binding.
    pub auto_delete: bool,
    /// Whether clients are barred from publishing to it.
    pub internal: bool,
    /// Its arguments, `alternate-exchange` among them.
    pub arguments: Arguments,
}

/// How an exchange routes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExchangeKind {
    /// By equal routing key.
    Direct,
    /// To every binding.
    Fanout,
    /// By a pattern of words.
    Topic,
    /// By headers.
    Headers,
    /// A plugin's type, such as `x-consistent-hash`.
    Plugin(String),
}

/// A queue.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Queue {
    /// Its type.
    pub kind: QueueKind,
    /// Whether it survives a broker restart.
    pub durable: bool,
    /// Whether it is deleted with its last consumer.
    pub auto_delete: bool,
    /// Its arguments, without `x-queue-type`, which is `kind`.
    pub arguments: Arguments,
}

/// The type of a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum QueueKind {
    /// Replicated, with at-least-once dead-lettering.
    Quorum,
    /// On one node.
    Classic,
    /// A log, which never dead-letters.
    Stream,
}

/// A binding. Two that differ only in their arguments are two bindings.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Binding {
    /// The exchange that routes.
    pub source: String,
    /// Where it routes to.
    pub destination: Destination,
    /// The binding key.
    pub key: String,
    /// Its arguments.
    pub arguments: Arguments,
}

/// The far end of a binding.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    /// The queue of this name.
    Queue(String),
    /// The exchange of this name.
    Exchange(String),
}

/// A user or operator policy.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// The regular expression that names are matched against.
    pub pattern: String,
    /// The kinds of object that it can match.
    pub apply_to: ApplyTo,
    /// Of the policies that match, the highest applies.
    pub priority: i64,
    /// The keys that it sets.
    pub definition: Arguments,
}

/// The kinds of object that a policy can match.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ApplyTo {
    /// Exchanges and queues.
    All,
    /// Exchanges.
    Exchanges,
    /// Queues of every type.
    Queues,
    /// Classic queues.
    ClassicQueues,
    /// Quorum queues.
    QuorumQueues,
    /// Streams.
    Streams,
}

/// Names one object of a vhost.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ObjectName {
    /// An exchange.
    Exchange(String),
    /// A queue.
    Queue(String),
    /// A policy.
    Policy(String),
}

/// The value of an argument. Integers of every width are one kind, as they are to the broker.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// A number with a fraction.
    Float(Float),
    /// Text.
    Text(String),
    /// A list.
    List(Vec<Value>),
    /// A nested table.
    Table(Arguments),
}

/// A float with a total order, so that bindings can be kept in a set.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Float(pub f64);

// The types may gain fields, so rehop's other crates make them through these.
#[doc(hidden)]
impl Exchange {
    /// A durable exchange with no arguments.
    pub fn new(kind: ExchangeKind) -> Self {
        Self {
            kind,
            durable: true,
            auto_delete: false,
            internal: false,
            arguments: Arguments::new(),
        }
    }
}

#[doc(hidden)]
impl Queue {
    /// A durable queue.
    pub fn new(kind: QueueKind, arguments: Arguments) -> Self {
        Self {
            kind,
            durable: true,
            auto_delete: false,
            arguments,
        }
    }
}

#[doc(hidden)]
impl Binding {
    /// A binding with no arguments.
    pub fn new(
        source: impl Into<String>,
        destination: Destination,
        key: impl Into<String>,
    ) -> Self {
        Self {
            source: source.into(),
            destination,
            key: key.into(),
            arguments: Arguments::new(),
        }
    }

    /// A binding to a queue, with no arguments.
    pub fn to_queue(source: &str, queue: &str, key: &str) -> Self {
        Self::new(source, Destination::Queue(queue.to_owned()), key)
    }

    pub(crate) fn to_exchange(source: &str, exchange: &str, key: &str) -> Self {
        Self::new(source, Destination::Exchange(exchange.to_owned()), key)
    }

    pub(crate) fn with_arguments(self, arguments: Arguments) -> Self {
        Self { arguments, ..self }
    }
}

#[doc(hidden)]
impl Policy {
    pub fn new(
        pattern: impl Into<String>,
        apply_to: ApplyTo,
        priority: i64,
        definition: Arguments,
    ) -> Self {
        Self {
            pattern: pattern.into(),
            apply_to,
            priority,
            definition,
        }
    }
}

impl ExchangeKind {
    /// The kind with this name on the broker.
    pub fn from_name(name: &str) -> Self {
        match name {
            "direct" => Self::Direct,
            "fanout" => Self::Fanout,
            "topic" => Self::Topic,
            "headers" => Self::Headers,
            plugin => Self::Plugin(plugin.to_owned()),
        }
    }

    /// Its name on the broker.
    pub fn name(&self) -> &str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
            Self::Plugin(name) => name,
        }
    }
}

impl QueueKind {
    /// The kind with this `x-queue-type`.
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Quorum, Self::Classic, Self::Stream]
            .into_iter()
            .find(|kind| kind.name() == name)
    }

    /// Its `x-queue-type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Quorum => "quorum",
            Self::Classic => "classic",
            Self::Stream => "stream",
        }
    }
}

impl Value {
    /// The text, if this is text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The number, if this is a whole number.
    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            _ => None,
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| std::fmt::Error)?)
    }
}

impl Ord for Float {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Float {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Float {}
