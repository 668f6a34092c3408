//! A message as exchanges see it.

use rehop_core::BrokerVersion;

use super::{Cause, Key};
use crate::objects::Arguments;

/// The first release that writes `x-last-death-*`.
pub const LAST_DEATH_SINCE: BrokerVersion = BrokerVersion::new(3, 13, 0);

/// All that exchanges can see of a message.
#[derive(Debug, Clone, Copy)]
pub struct Probe<'a> {
    /// Its routing key, and then those of `CC` and `BCC`.
    pub keys: &'a [Key<'a>],
    pub headers: Option<&'a Arguments>,
    pub first_death: Option<Death<'a>>,
    pub last_death: Option<Death<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Death<'a> {
    pub queue: &'a str,
    pub cause: Cause,
    /// The exchange by which the message had come to the queue.
    pub exchange: &'a str,
}
