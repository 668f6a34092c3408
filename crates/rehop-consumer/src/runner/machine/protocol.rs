//! What a session's machine is told, and what it asks for.

use std::time::Duration;

use rehop_core::{BrokerVersion, Receipt, order::OrderKey};

use super::settler::Frames;
use crate::{
    Message,
    handling::BatchLimits,
    preflight::Presence,
    verdict::{Settlement, Verdict},
};

/// What the machine needs to know of a delivery.
pub(crate) trait Delivery {
    fn tag(&self) -> u64;
    fn bytes(&self) -> usize;
    /// Whether its body takes more memory once it is loaded.
    fn is_on_disk(&self) -> bool;
    /// Whether a consumer may have died while holding it.
    fn may_have_crashed(&self) -> bool;
    /// How often its queue has taken it back.
    fn returns(&self) -> u64;
    /// The same for its copies, and for few other messages.
    fn fingerprint(&self) -> u64;
    /// Only on a queue with an order.
    fn key(&self) -> Option<OrderKey>;
    /// What it is after a wait in place.
    fn for_next_attempt(self, message: Option<Message>) -> Self;
    fn receipt(&self, verdict: &Verdict) -> Option<Receipt>;
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) concurrency: u16,
    pub(crate) prefetch: u16,
    pub(crate) batch: BatchLimits,
    /// The time that each message takes of the rate limit.
    pub(crate) interval: Duration,
    /// The most bytes of bodies that are being handled or moved. One body always fits.
    pub(crate) active_bytes: usize,
    pub(crate) delivery_limit: u32,
    pub(crate) shutdown_timeout: Duration,
    /// `None` unless the queue is halted, and the session probes.
    pub(crate) probe_after: Option<Duration>,
    /// The fingerprint of the last probe that failed.
    pub(crate) last_probe: u64,
    pub(crate) version: Option<BrokerVersion>,
    pub(crate) single_active: Option<SingleActive>,
}

/// For a queue with a single active consumer.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SingleActive {
    /// The queue's, whether or not it is halted.
    pub(crate) probe_after: Option<Duration>,
    /// The message at the head of the queue is parked once it has come back this often.
    pub(crate) parks_at: Option<u64>,
    /// For a test, which has no standby: a shutdown handles all that is held.
    pub(crate) drains: bool,
}

#[derive(Debug)]
pub(crate) enum Event<D> {
    Delivered(D),
    /// No more deliveries will come, and the channel is still open.
    Cancelled,
    /// The answer to [`Command::LookForQueue`], if the broker gave one.
    QueueIs(Option<Presence>),
    /// The answer to [`Command::CountConsumers`].
    Consumers(Option<u64>),
    /// Those with no verdict failed together, and any one of them may be the cause.
    Judged(Vec<(D, Option<Verdict>)>),
    /// The answer to [`Command::Run`] on a closed channel: lapin hands over what it had buffered
    /// before it reports the loss.
    NotRun(Vec<D>),
    /// It is safe to settle this delivery in this way.
    Moved(D, Settlement),
    /// The queue has confirmed its copy, so it is safe to ack.
    SentToBack(D),
    /// The queue may be full.
    NotSentToBack(D),
    /// A task was aborted or gave up, and its delivery stays unsettled.
    Unfinished(Task),
    /// A task panicked or could not read its body. Only a new channel gives its delivery back.
    Broken(Task),
    /// Whether the frames of [`Command::Settle`] went out.
    Settled(bool),
    /// The channel is gone, or a request on it has failed.
    Lost,
    Stop,
    Pause,
    /// The application wants the halt to end.
    Resume,
    /// The time has come that [`Machine::deadline`](super::Machine::deadline) gave.
    Woken,
}

/// A command that has an answer is awaited, and its answer is the next event. One that starts a
/// [`Task`] leads to exactly one event, at any later time.
#[derive(Debug)]
pub(crate) enum Command<D> {
    /// Starts a [`Task::Handler`] for one message or one batch.
    Run(Vec<D>),
    /// Starts a [`Task::Move`] that carries the verdict out.
    Move(D, Verdict),
    /// Starts a [`Task::Move`] that tries once to copy it to the back of its queue.
    SendToBack(D),
    Abort(Task),
    Settle(Frames),
    Report(Receipt),
    /// Replaces the subscription by one with this prefetch. A failure answers [`Event::Lost`].
    Resubscribe(u16),
    /// Cancels the subscription. A failure answers [`Event::Lost`].
    Cancel,
    /// Asks whether the queue still exists. From here on no nack is safe.
    LookForQueue,
    /// Asks how many consumers the queue has.
    CountConsumers,
    EndHalt,
    /// Closes the channel, which gives back all that is unsettled, and ends the session.
    Close(Ending),
    /// Ends the session of a channel that is lost.
    GiveUp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    Handler,
    Move,
}

/// How a session ended, if not by a loss.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// By a shutdown, a halt, a pause or the broker's cancel.
    Done,
    /// It was idle, and another should follow on the same connection.
    Renew,
}
