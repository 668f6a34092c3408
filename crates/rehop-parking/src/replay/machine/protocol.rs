//! What the machine and its driver say to each other.
//!
//! The driver carries out one [`Request`] at a time, and the answer brings the next one. The replay
//! has ended when none follows. A message is named by its index among the selected ones, and a time
//! by how long after the start of the first scan it is.

use std::time::Duration;

use rehop_core::Receipt;

use crate::{
    access::Source,
    message::Identity,
    replay::report::{Progress, Sample},
};

pub(crate) enum Event {
    Answered(Result<Answer, Fault>),
    /// A queue has the copy of this message.
    Confirmed(usize),
    Refused {
        index: usize,
        /// Whether a queue may have the copy all the same.
        is_in_doubt: bool,
        fault: Fault,
    },
    Receipt(Receipt),
    /// No receipts can come from now on.
    NotListening,
    /// There is no way to the queue of this message.
    Unreachable(usize),
    /// The broker has taken the held messages back, as it does at its consumer timeout.
    TakenBack,
    /// A look waits for the lot.
    Wanted,
    Interrupted,
    Notice(String),
}

pub(crate) enum Answer {
    Done,
    Depths(Depths),
    /// By their positions in the scan.
    Found(Vec<Identity>),
}

pub(crate) enum Command {
    Request(Request),
    Notice(String),
    Sampled(Sample),
    Progress(Progress),
}

pub(crate) enum Request {
    /// Open the ways to the queues, and answer with their depths. Each replay begins with it.
    Prepare,
    /// Write the ids of these messages to the audit log.
    Audit(Vec<usize>),
    Send(usize),
    /// Answer at the next confirm or receipt, or at this time.
    Wait(Duration),
    /// Remove the messages at these positions in the scan from the lot.
    Ack(Vec<usize>),
    ReadDepths,
    /// End the scan. Its acks are certain only if this succeeds.
    HandBack,
    /// Leave the lot, none of which is held, to the looks that wait. Answer once it is locked again.
    GiveWay,
    /// Begin another scan.
    TakeAgain,
    /// Answer with the messages of that scan that were delivered before. The others are newcomers.
    FindAgain,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Depths {
    /// In the work queues.
    pub(crate) ready: u64,
    /// In the queues where messages wait for a retry.
    pub(crate) waiting: u64,
    /// In the lot, held or not; `None` if the broker has taken the held ones back.
    pub(crate) parked: Option<u64>,
    /// Whether a queue that was sent to has no consumer.
    pub(crate) lacks_consumer: bool,
    /// The worst source of the work queues' counts.
    pub(crate) source: Source,
}

pub(crate) struct Fault {
    pub(crate) kind: FaultKind,
    pub(crate) text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FaultKind {
    /// The broker cannot take this message, and may take the others.
    Message,
    /// A channel has closed, and the connection is still open.
    Channel,
    Interrupted,
    Other,
}
