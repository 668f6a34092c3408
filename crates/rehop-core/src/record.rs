use std::{fmt, time::SystemTime};

use amq_protocol_types::FieldTable;

use crate::{Route, headers, text::truncate};

/// What went wrong in one attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// A short name for the kind of error, by which failures are grouped.
    pub class: String,
    /// What the error said.
    pub text: String,
}

/// Why the middleware parks a message.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParkReason {
    /// Every attempt failed.
    Exhausted,
    /// The handler said that no retry can help.
    Permanent,
    /// The body does not decode as the handler's type.
    Undecodable,
    /// Its count of attempts or its due time makes no sense.
    Malformed,
    /// It has already passed the queue's delivery limit, so it probably crashes consumers.
    DeliveryLimit,
    /// The handler asked for a longer wait than the consumer allows.
    WaitTooLong,
    /// A reason from a later version of rehop.
    Other(String),
}

pub(crate) static PARK_REASONS: [ParkReason; 6] = [
    ParkReason::Exhausted,
    ParkReason::Permanent,
    ParkReason::Undecodable,
    ParkReason::Malformed,
    ParkReason::DeliveryLimit,
    ParkReason::WaitTooLong,
];

/// What the middleware writes on a message that it parks.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailureRecord {
    /// The work queue.
    pub queue: String,
    /// Why it was parked.
    pub reason: ParkReason,
    /// The last error.
    pub failure: Failure,
    /// The attempts that failed.
    pub attempts: u32,
    /// How it first reached the work queue.
    pub origin: Route,
    /// When the first attempt failed.
    pub first_failed_at: SystemTime,
    /// When it was parked.
    pub parked_at: SystemTime,
    /// The name of the consumer that parked it.
    pub consumer: String,
}

impl Failure {
    /// The most bytes of a class that are kept.
    #[doc(hidden)]
    pub const MAX_CLASS_BYTES: usize = 128;
    /// The most bytes of an error's text that are kept.
    #[doc(hidden)]
    pub const MAX_TEXT_BYTES: usize = 4096;

    /// A failure, cut to the limits.
    pub fn new(class: &str, text: &str) -> Self {
        Self {
            class: truncate(class, Self::MAX_CLASS_BYTES).into_owned(),
            text: truncate(text, Self::MAX_TEXT_BYTES).into_owned(),
        }
    }

    pub(crate) fn read(table: &FieldTable) -> Option<Self> {
        let text = headers::text(table, headers::ERROR).unwrap_or_default();
        Some(Self::new(headers::text(table, headers::ERROR_CLASS)?, text))
    }

    pub(crate) fn write(&self, table: &mut FieldTable) {
        headers::put_text(table, headers::ERROR_CLASS, &self.class);
        headers::put_text(table, headers::ERROR, &self.text);
    }
}

impl ParkReason {
    /// Its name in the `rehop-reason` header.
    pub fn name(&self) -> &str {
        match self {
            Self::Exhausted => "exhausted",
            Self::Permanent => "permanent",
            Self::Undecodable => "undecodable",
            Self::Malformed => "malformed",
            Self::DeliveryLimit => "delivery_limit",
            Self::WaitTooLong => "wait_too_long",
            Self::Other(name) => name,
        }
    }

    fn from_name(name: &str) -> Self {
        let known = PARK_REASONS.iter().find(|reason| reason.name() == name);
        known.map_or_else(|| Self::Other(name.to_owned()), Self::clone)
    }
}

impl fmt::Display for ParkReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FailureRecord {
    /// The record on a message, if it has one. A message that the broker parked has none, or the
    /// record of another queue that it was forwarded from: compare [`queue`](Self::queue).
    pub fn read(table: &FieldTable) -> Option<Self> {
        let text = |name| headers::text(table, name);
        let parked_at = headers::time(table, headers::PARKED_AT)?;
        Some(Self {
            queue: text(headers::QUEUE)?.to_owned(),
            reason: ParkReason::from_name(text(headers::REASON)?),
            failure: Failure::read(table)?,
            attempts: headers::count(table, headers::ATTEMPTS)?
                .try_into()
                .unwrap_or(u32::MAX),
            origin: Route::read(table)?,
            first_failed_at: headers::time(table, headers::FIRST_FAILED_AT).unwrap_or(parked_at),
            parked_at,
            consumer: text(headers::CONSUMER).unwrap_or_default().to_owned(),
        })
    }
}
