//! What a queue's arguments and its two policies come to.

use std::{fmt, time::Duration};

use rehop_core::BrokerVersion;

use super::PolicyChoice;
use crate::objects::{Policy, Queue, QueueKind, Value};

/// The delivery limit of a quorum queue that sets none, from RabbitMQ 4.0.
const DEFAULT_DELIVERY_LIMIT: u64 = 20;
/// A delivery limit from here up is a way of saying "none" that works on every broker version.
/// A look every minute would take two years to reach it.
const UNREACHABLE_DELIVERY_LIMIT: u64 = 1_000_000;

/// How a queue really behaves, with its arguments and policies taken together.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSettings<'a> {
    /// The user policy.
    pub policy: PolicyChoice<'a>,
    /// The operator policy.
    pub operator_policy: PolicyChoice<'a>,
    /// Where dead letters go. The empty name is the default exchange.
    pub dead_letter_exchange: Option<Setting<'a, &'a str>>,
    /// The key that dead letters get in place of their own.
    pub dead_letter_key: Option<Setting<'a, &'a str>>,
    /// The strategy that is asked for. At-least-once is in force only with a dead-letter
    /// exchange and the overflow `reject-publish`.
    pub dead_letter_strategy: Setting<'a, DeadLetterStrategy>,
    /// How long a message may wait.
    pub message_ttl: Option<Setting<'a, Duration>>,
    /// How long the queue may be unused before it is deleted with its messages.
    pub expires: Option<Setting<'a, Duration>>,
    /// How long a consumer may hold a message, where the queue has a time of its own.
    #[doc(hidden)]
    pub consumer_timeout: Option<Setting<'a, Duration>>,
    /// The most ready messages.
    pub max_length: Option<Setting<'a, u64>>,
    /// The most bytes of ready messages.
    pub max_length_bytes: Option<Setting<'a, u64>>,
    /// What happens at either limit.
    pub overflow: Setting<'a, Overflow>,
    /// How often a message may be requeued; the next requeue dead-letters or drops it.
    pub delivery_limit: Option<Setting<'a, u64>>,
    /// If the broker's own delayed retry is in effect, the longest that it holds back a message
    /// which is handed back. Meanwhile the message is neither ready nor unacked.
    #[doc(hidden)]
    pub delayed_retry: Option<Setting<'a, Duration>>,
    /// The type of delayed retry that is asked for, where the broker has one.
    #[doc(hidden)]
    pub delayed_retry_type: Option<Setting<'a, &'a str>>,
}

/// Where a dead letter goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeadLetterTarget<'a> {
    Exchange(&'a str),
    /// By the default exchange, to the queue that the dead-letter key names.
    Queue(&'a str),
    /// By the default exchange, to the queue that the message's own key names.
    QueueOfOwnKey,
}

impl<'a> DeadLetterTarget<'a> {
    pub(crate) fn new(exchange: &'a str, key: Option<&'a str>) -> Self {
        match exchange {
            "" => key.map_or(Self::QueueOfOwnKey, Self::Queue),
            name => Self::Exchange(name),
        }
    }
}

/// A value in force, and what set it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting<'a, T> {
    /// The value.
    pub value: T,
    /// What set it.
    pub set_by: SetBy<'a>,
}

/// What set a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SetBy<'a> {
    /// The object's own argument.
    Argument,
    /// The user policy of this name.
    Policy(&'a str),
    /// The operator policy of this name.
    OperatorPolicy(&'a str),
    /// Nothing: it is the broker's default.
    Default,
}

/// What a full queue does with one more message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overflow {
    /// Dead-letters or drops its oldest.
    DropHead,
    /// Refuses the new one.
    RejectPublish,
    /// Refuses the new one and dead-letters it. Classic queues only.
    RejectPublishDlx,
}

/// How hard a quorum queue tries to deliver its dead letters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeadLetterStrategy {
    /// Publishes and forgets.
    AtMostOnce,
    /// Keeps each until its target has confirmed it.
    AtLeastOnce,
}

impl<'a> QueueSettings<'a> {
    /// Whether the queue keeps dead letters until they are confirmed. Asking is not enough: it
    /// also takes a quorum queue, a dead-letter exchange and `reject-publish`.
    #[doc(hidden)]
    pub fn dead_letters_at_least_once(&self) -> bool {
        self.dead_letter_exchange.is_some()
            && self.dead_letter_strategy.value == DeadLetterStrategy::AtLeastOnce
            && self.overflow.value == Overflow::RejectPublish
    }

    #[doc(hidden)]
    pub fn dead_letter_target(&self) -> Option<DeadLetterTarget<'a>> {
        let key = self.dead_letter_key.map(|key| key.value);
        Some(DeadLetterTarget::new(self.dead_letter_exchange?.value, key))
    }

    /// The delivery limit, unless it is so high that it stands for none.
    #[doc(hidden)]
    pub fn reachable_delivery_limit(&self) -> Option<Setting<'a, u64>> {
        (self.delivery_limit).filter(|limit| limit.value < UNREACHABLE_DELIVERY_LIMIT)
    }

    /// Whether the broker moves its messages on after a time.
    pub(crate) fn is_timed(&self) -> bool {
        self.message_ttl.is_some() && self.dead_letter_exchange.is_some()
    }

    /// The limit on messages, or else the one on bytes.
    #[doc(hidden)]
    pub fn length_limit(&self) -> Option<Setting<'a, u64>> {
        self.max_length.or(self.max_length_bytes)
    }

    pub(super) fn resolve(
        queue: &'a Queue,
        user: (PolicyChoice<'a>, Option<&'a Policy>),
        operator: (PolicyChoice<'a>, Option<&'a Policy>),
        version: BrokerVersion,
    ) -> Self {
        let layers = Layers {
            queue,
            user: user.0.applied.zip(user.1),
            operator: operator.0.applied.zip(operator.1),
        };
        let quorum = queue.kind == QueueKind::Quorum;
        let millis = |setting: Setting<'a, u64>| setting.map(Duration::from_millis);
        let expires = if quorum && version.major < 4 {
            // There a quorum queue's argument gives way to any policy, even a higher one.
            let [argument, user, operator] = layers.counts("x-expires");
            lowest([user, operator]).or(argument)
        } else {
            lowest(layers.counts("x-expires"))
        };
        let delayed_retry_type = (layers.policy_first("x-delayed-retry-type"))
            .filter(|_| quorum && version >= BrokerVersion::V4_3);
        Self {
            dead_letter_exchange: layers.argument_first("x-dead-letter-exchange"),
            dead_letter_key: layers.argument_first("x-dead-letter-routing-key"),
            dead_letter_strategy: layers.strategy(),
            message_ttl: lowest(layers.counts("x-message-ttl")).map(millis),
            expires: expires.map(millis),
            consumer_timeout: lowest(layers.counts("x-consumer-timeout")).map(millis),
            max_length: lowest(layers.counts("x-max-length")),
            max_length_bytes: lowest(layers.counts("x-max-length-bytes")),
            overflow: layers.overflow(),
            delivery_limit: quorum.then(|| layers.delivery_limit(version)).flatten(),
            delayed_retry: delayed_retry_type
                .and_then(|kind| layers.delayed_retry(kind).map(millis)),
            delayed_retry_type,
            policy: user.0,
            operator_policy: operator.0,
        }
    }
}

impl<'a, T> Setting<'a, T> {
    pub(super) fn new(value: T, set_by: SetBy<'a>) -> Self {
        Self { value, set_by }
    }

    fn map<U>(self, change: impl FnOnce(T) -> U) -> Setting<'a, U> {
        Setting::new(change(self.value), self.set_by)
    }
}

impl fmt::Display for SetBy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument => f.write_str("its argument"),
            Self::Policy(name) => write!(f, "policy `{name}`"),
            Self::OperatorPolicy(name) => write!(f, "operator policy `{name}`"),
            Self::Default => f.write_str("the broker's default"),
        }
    }
}

/// The three places where a queue's setting can be given.
struct Layers<'a> {
    queue: &'a Queue,
    user: Option<(&'a str, &'a Policy)>,
    operator: Option<(&'a str, &'a Policy)>,
}

impl<'a> Layers<'a> {
    /// The argument's, the user policy's and the operator policy's value.
    fn read<T>(
        &self,
        argument: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> [Option<Setting<'a, T>>; 3] {
        if self.queue.kind == QueueKind::Stream && argument != "x-max-length-bytes" {
            return [None, None, None];
        }
        let key = argument.trim_start_matches("x-");
        let set = |value: Option<&'a Value>, set_by| Some(Setting::new(read(value?)?, set_by));
        [
            set(self.queue.arguments.get(argument), SetBy::Argument),
            self.user
                .and_then(|(name, policy)| set(policy.definition.get(key), SetBy::Policy(name))),
            self.operator.and_then(|(name, policy)| {
                set(policy.definition.get(key), SetBy::OperatorPolicy(name))
            }),
        ]
    }

    fn counts(&self, argument: &str) -> [Option<Setting<'a, u64>>; 3] {
        self.read(argument, |value| u64::try_from(value.as_integer()?).ok())
    }

    fn argument_first(&self, argument: &str) -> Option<Setting<'a, &'a str>> {
        let [argument, user, operator] = self.read(argument, Value::as_text);
        argument.or(operator).or(user)
    }

    fn policy_first(&self, argument: &str) -> Option<Setting<'a, &'a str>> {
        let [argument, user, operator] = self.read(argument, Value::as_text);
        operator.or(user).or(argument)
    }

    fn strategy(&self) -> Setting<'a, DeadLetterStrategy> {
        match self.argument_first("x-dead-letter-strategy") {
            Some(asked) if self.queue.kind == QueueKind::Quorum => asked.map(|text| match text {
                "at-least-once" => DeadLetterStrategy::AtLeastOnce,
                _ => DeadLetterStrategy::AtMostOnce,
            }),
            _ => Setting::new(DeadLetterStrategy::AtMostOnce, SetBy::Default),
        }
    }

    fn overflow(&self) -> Setting<'a, Overflow> {
        let classic = self.queue.kind == QueueKind::Classic;
        let chosen = if classic {
            self.argument_first("x-overflow")
        } else {
            self.policy_first("x-overflow")
        };
        chosen
            .unwrap_or(Setting::new("drop-head", SetBy::Default))
            .map(|text| match text {
                "reject-publish" => Overflow::RejectPublish,
                "reject-publish-dlx" if classic => Overflow::RejectPublishDlx,
                _ => Overflow::DropHead,
            })
    }

    /// An operator can only narrow the range of the delays.
    fn delayed_retry(&self, kind: Setting<'a, &str>) -> Option<Setting<'a, u64>> {
        if !matches!(kind.value, "all" | "failed" | "returned") {
            return None;
        }
        let [argument, user, operator] = self.counts("x-delayed-retry-min");
        let by_policy = user.into_iter().chain(operator).max_by_key(|min| min.value);
        let min = lowest([argument, by_policy]).filter(|min| min.value > 0)?;
        let max = lowest(self.counts("x-delayed-retry-max")).filter(|max| max.value > 0);
        Some(kind.map(|_| max.unwrap_or(min).value))
    }

    /// From 4.0 a negative limit means none, and gives way to any other. Before, it is just low.
    fn delivery_limit(&self, version: BrokerVersion) -> Option<Setting<'a, u64>> {
        let given = self.read("x-delivery-limit", Value::as_integer);
        if version.major < 4 {
            return lowest(given).map(|limit| limit.map(|n| u64::try_from(n).unwrap_or(0)));
        }
        if given.iter().all(Option::is_none) {
            return Some(Setting::new(DEFAULT_DELIVERY_LIMIT, SetBy::Default));
        }
        lowest(self.counts("x-delivery-limit"))
    }
}

fn lowest<T: Ord + Copy, const N: usize>(
    settings: [Option<Setting<'_, T>>; N],
) -> Option<Setting<'_, T>> {
    settings.into_iter().flatten().min_by_key(|s| s.value)
}
