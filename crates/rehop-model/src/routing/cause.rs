//! The ways in which a message dies in a queue.

use rehop_core::DeathReason;

use crate::{Overflow, QueueSettings};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
}

impl Cause {
    const ALL: [Self; 4] = [
        Self::Rejected,
        Self::Expired,
        Self::MaxLength,
        Self::DeliveryLimit,
    ];

    /// Those that a queue's settings allow. A publisher's own `expiration` cannot be seen.
    pub fn possible(settings: &QueueSettings<'_>) -> impl Iterator<Item = Self> {
        Self::ALL
            .into_iter()
            .filter(|cause| cause.can_happen(settings))
    }

    fn can_happen(self, settings: &QueueSettings<'_>) -> bool {
        match self {
            Self::Rejected => true,
            Self::Expired => settings.message_ttl.is_some(),
            Self::MaxLength => {
                settings.length_limit().is_some()
                    && settings.overflow.value != Overflow::RejectPublish
            }
            Self::DeliveryLimit => settings.reachable_delivery_limit().is_some(),
        }
    }

    pub(crate) fn from_reason(reason: &DeathReason) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|cause| cause.name() == reason.name())
    }

    /// Its name in `x-death`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }

    /// Completes "a message that ...".
    pub fn verb(self) -> &'static str {
        match self {
            Self::Rejected => "is rejected",
            Self::Expired => "expires",
            Self::MaxLength => "overflows",
            Self::DeliveryLimit => "passes the delivery limit",
        }
    }
}
