//! A stand-in for a payment provider.

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use rehop::prelude::*;

use crate::{Order, Payment};

#[derive(Default)]
pub struct Provider {
    seen: Mutex<BTreeSet<u64>>,
}

#[derive(Debug, thiserror::Error)]
pub enum PaymentError {
    #[error("the card is declined")]
    Declined,
    #[error("too many requests")]
    Busy { retry_after: Duration },
    #[error("the provider does not answer")]
    Unavailable,
}

impl Classify for PaymentError {
    fn treatment(&self) -> Treatment {
        match self {
            Self::Declined => Treatment::Park,
            Self::Busy { retry_after } => Treatment::Defer(*retry_after),
            Self::Unavailable => Treatment::Retry,
        }
    }
}

impl Provider {
    pub async fn charge(&self, order: &Order) -> Result<Payment, PaymentError> {
        let is_new = self.seen.lock().unwrap().insert(order.id);
        match order.card.as_str() {
            "declined" => Err(PaymentError::Declined),
            "down" => Err(PaymentError::Unavailable),
            "busy" if is_new => Err(PaymentError::Busy {
                retry_after: Duration::from_secs(31),
            }),
            _ => Ok(Payment {
                order: order.id,
                cents: order.cents,
            }),
        }
    }
}
