use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use rehop_core::{
    Decider, Failure, FailureRecord, HaltPolicy, LadderKind, RetryPolicy,
    order::{OnPark, Order},
};

#[cfg(feature = "topology")]
use crate::Error;
use crate::{
    Classify, Halt, HandWritten, HandlerError, Message,
    classify::{Classifier, classifier},
    clock::Clock,
    message::{Outbox, Source},
};

type ParkHook = Arc<dyn Fn(&Message, &FailureRecord) + Send + Sync>;
type HaltHook = Arc<dyn Fn(&Halt) + Send + Sync>;
type SpanHook = Arc<dyn Fn(&tracing::Span, &Message) + Send + Sync>;

/// Is told what happens to each message.
pub type Observer = Arc<dyn Fn(&Message, Observation<'_>) + Send + Sync>;

/// What has happened to one delivery.
#[derive(Debug)]
pub enum Observation<'a> {
    /// It has its verdict.
    Judged {
        /// Whether the handler got it.
        was_called: bool,
        /// The handler's error.
        failure: Option<&'a Failure>,
        /// The delay of the rung that it goes to.
        wait: Option<Duration>,
    },
    /// The parking lot has it.
    Parked(&'a FailureRecord),
}

/// A work queue, and how its messages are handled.
#[derive(Clone)]
pub struct Queue {
    pub(crate) name: String,
    prefix: String,
    pub(crate) vhost: Option<String>,
    pub(crate) decider: Decider,
    pub(crate) ladder: Ladder,
    pub(crate) delivery_limit: u32,
    pub(crate) concurrency: u16,
    pub(crate) prefetch: Option<u16>,
    pub(crate) timeout: Duration,
    pub(crate) halt: Option<HaltPolicy>,
    pub(crate) order: Option<Order>,
    pub(crate) is_single_active: bool,
    id_header: Option<String>,
    pub(crate) on_park: Option<ParkHook>,
    pub(crate) on_halt: Option<HaltHook>,
    pub(crate) on_span: Option<SpanHook>,
    pub(crate) rate_limit: Option<u32>,
    /// The most messages in one call.
    pub(crate) batch_size: u16,
    classifiers: Vec<Classifier>,
    pub(crate) clock: Clock,
    pub(crate) observer: Option<Observer>,
}

#[derive(Debug, Clone)]
pub(crate) enum Ladder {
    /// rehop's own, named by the work queue's arguments.
    ByArguments,
    /// rehop's own, attached by a policy.
    #[cfg_attr(not(feature = "topology"), expect(dead_code))]
    ByPolicy,
    HandWritten(Box<HandWritten>),
}

impl Queue {
    /// The queue of this name in a topology file or folder, with its vhost, retries and halt.
    #[cfg(feature = "topology")]
    pub fn from_file(path: impl AsRef<std::path::Path>, name: &str) -> Result<Self, Error> {
        let audience = rehop_model::Audience::Consumer(vec![name.to_owned()]);
        let loader = rehop_model::Loader::new().path(path).for_audience(audience);
        Self::from_topologies(&loader.load_all()?, name)
    }

    /// As [`from_file`](Self::from_file), from what is already loaded: one topology for each vhost.
    #[cfg(feature = "topology")]
    pub fn from_topologies(
        topologies: &[rehop_model::Topology],
        name: &str,
    ) -> Result<Self, Error> {
        let mut found = topologies
            .iter()
            .filter_map(|topology| Some((topology, topology.work_queue(name)?)));
        let Some((topology, work_queue)) = found.next() else {
            let known = topologies
                .iter()
                .flat_map(|topology| topology.work_queues());
            return Err(Error::UnknownQueue {
                queue: name.to_owned(),
                known: known.map(|queue| queue.name().to_owned()).collect(),
            });
        };
        if found.next().is_some() {
            return Err(Error::AmbiguousQueue {
                queue: name.to_owned(),
            });
        }
        let mut queue = Self::new(name, work_queue.retry().clone());
        queue.vhost = topology.vhost().map(str::to_owned);
        queue.prefix = work_queue.names().prefix().to_owned();
        queue.halt = work_queue.halt();
        queue.order = work_queue.order().cloned();
        queue.is_single_active = work_queue.is_single_active();
        queue.delivery_limit = work_queue.delivery_limit().unwrap_or(queue.delivery_limit);
        queue.ladder = match work_queue.attach() {
            rehop_model::Attach::Policy { .. } => Ladder::ByPolicy,
            _ => Ladder::ByArguments,
        };
        Ok(queue)
    }

    /// A queue whose ladder rehop made, with the same policy as in its topology file.
    pub fn new(name: &str, policy: RetryPolicy) -> Self {
        Self {
            name: name.to_owned(),
            prefix: name.to_owned(),
            vhost: None,
            decider: Decider::new(policy, LadderKind::Generated),
            ladder: Ladder::ByArguments,
            delivery_limit: 20,
            concurrency: 1,
            prefetch: None,
            timeout: Duration::from_secs(600),
            halt: None,
            order: None,
            is_single_active: false,
            id_header: None,
            on_park: None,
            on_halt: None,
            on_span: None,
            rate_limit: None,
            batch_size: 1,
            classifiers: Vec::new(),
            clock: Clock::System,
            observer: None,
        }
    }

    /// The queue's `ladder_prefix`, where that does not come from its topology file.
    #[must_use]
    pub fn ladder_prefix(mut self, prefix: &str) -> Self {
        prefix.clone_into(&mut self.prefix);
        self
    }

    pub(crate) fn names(&self) -> rehop_core::Names<'_> {
        rehop_core::Names::of(&self.name).with_prefix(&self.prefix)
    }

    /// A queue with a retry loop that rehop did not make.
    pub fn hand_written(name: &str, retry_loop: HandWritten) -> Self {
        Self {
            decider: Decider::new(retry_loop.policy.clone(), LadderKind::SingleQueue),
            ladder: Ladder::HandWritten(Box::new(retry_loop)),
            ..Self::new(name, RetryPolicy::none())
        }
    }

    /// How many messages are handled at once. The default of 1 keeps their order. Fewer are
    /// handled where their bodies would take more than 48 MiB.
    #[must_use]
    pub fn concurrency(self, concurrency: u16) -> Self {
        Self {
            concurrency,
            ..self
        }
    }

    /// How many unsettled messages the consumer may hold: by default twice the concurrency, and at
    /// least 16. More is faster for quick handlers, but all of them must be handled within the
    /// broker's consumer timeout, and a shutdown waits for them. With `order`, it is the window.
    #[must_use]
    pub fn prefetch(self, prefetch: u16) -> Self {
        Self {
            prefetch: Some(prefetch),
            ..self
        }
    }

    /// How long one attempt may take before it is dropped and counts as failed; 10 minutes by default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Hands the handler at most this many messages a second, evenly spaced, retries included. The
    /// limit is this consumer's alone, and waiting for it counts toward no timeout.
    #[must_use]
    pub fn rate_limit(self, per_second: u32) -> Self {
        Self {
            rate_limit: Some(per_second),
            ..self
        }
    }

    /// Treats and classes errors of this type as their [`Classify`] says.
    #[must_use]
    pub fn classify<E: Classify>(mut self) -> Self {
        self.classifiers.push(classifier::<E>());
        self
    }

    /// Says that the queue has `x-single-active-consumer`, as a topology file does by itself. The
    /// consumer then keeps its one subscription, so that no other overtakes it.
    #[must_use]
    pub fn single_active_consumer(mut self) -> Self {
        self.is_single_active = true;
        self
    }

    /// Stops consuming when too many messages fail.
    #[must_use]
    pub fn halt(self, policy: HaltPolicy) -> Self {
        Self {
            halt: Some(policy),
            ..self
        }
    }

    /// Parks a message whose handler asks to wait longer than this, at once or in all its deferrals
    /// together; 24 hours by default.
    #[must_use]
    pub fn longest_wait(self, wait: Duration) -> Self {
        Self {
            decider: self.decider.clone().with_longest_wait(wait),
            ..self
        }
    }

    /// Takes [`Message::id`] from this header, in place of `message_id`.
    #[must_use]
    pub fn id_header(self, name: &str) -> Self {
        Self {
            id_header: Some(name.to_owned()),
            ..self
        }
    }

    /// Calls this once the parking lot has a message. It must not block.
    #[must_use]
    pub fn on_park(self, hook: impl Fn(&Message, &FailureRecord) + Send + Sync + 'static) -> Self {
        Self {
            on_park: Some(Arc::new(hook)),
            ..self
        }
    }

    /// Calls this when the halt threshold is passed. It must not block.
    #[must_use]
    pub fn on_halt(self, hook: impl Fn(&Halt) + Send + Sync + 'static) -> Self {
        Self {
            on_halt: Some(Arc::new(hook)),
            ..self
        }
    }

    /// Calls this with each attempt's span before it is entered: the place to make the message's
    /// `traceparent` its parent.
    #[must_use]
    pub fn on_span(self, hook: impl Fn(&tracing::Span, &Message) + Send + Sync + 'static) -> Self {
        Self {
            on_span: Some(Arc::new(hook)),
            ..self
        }
    }

    /// The work queue's name.
    #[doc(hidden)]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its file gives it an `order`.
    #[doc(hidden)]
    pub fn has_order(&self) -> bool {
        self.order.is_some()
    }

    /// The vhost that its topology file names.
    #[doc(hidden)]
    pub fn vhost(&self) -> Option<&str> {
        self.vhost.as_deref()
    }

    /// For the test kit: it does not halt, and only laps on the ladder make time pass.
    #[doc(hidden)]
    #[must_use]
    pub fn under_test(self, observer: Observer) -> Self {
        Self {
            vhost: None,
            halt: None,
            order: self.order.map(|order| Order {
                on_park: OnPark::Continue,
                ..order
            }),
            rate_limit: None,
            clock: Clock::Laps,
            observer: Some(observer),
            ..self
        }
    }

    pub(crate) fn halts_before_parking(&self) -> bool {
        (self.order.as_ref()).is_some_and(|order| order.on_park == OnPark::Halt)
    }

    /// The most messages that handlers have at once.
    pub(crate) fn most_active(&self) -> u32 {
        u32::from(self.concurrency) * u32::from(self.batch_size)
    }

    pub(crate) fn full_prefetch(&self) -> u16 {
        if let Some(order) = &self.order {
            return order.window;
        }
        let twice = self.most_active().saturating_mul(2).max(16);
        self.prefetch
            .unwrap_or(twice.try_into().unwrap_or(u16::MAX))
    }

    pub(crate) fn source(&self, outbox: Outbox) -> Arc<Source> {
        Arc::new(Source {
            queue: self.name.clone(),
            id_header: self.id_header.clone(),
            attempts: self.decider.policy().attempts(),
            ladder: match self.ladder {
                Ladder::HandWritten(_) => LadderKind::SingleQueue,
                _ => LadderKind::Generated,
            },
            order_by: self.order.as_ref().map(|order| order.by.clone()),
            has_acquired_count: true.into(),
            outbox: AssertUnwindSafe(outbox),
        })
    }

    /// An application's `Classify` must not decide a message's fate by a panic.
    pub(crate) fn classify_error(&self, error: HandlerError) -> HandlerError {
        if self.classifiers.is_empty() {
            return error;
        }
        let classify = AssertUnwindSafe(|| error.clone().classified(&self.classifiers));
        catch_unwind(classify).unwrap_or(error)
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("name", &self.name)
            .field("policy", self.decider.policy())
            .field("concurrency", &self.concurrency)
            .field("prefetch", &self.full_prefetch())
            .finish_non_exhaustive()
    }
}

/// Runs an application's hook, whose panic must not decide a message's fate.
pub(crate) fn run_hook(hook: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(hook)).is_err() {
        tracing::error!("a hook panicked");
    }
}
