use std::fmt;

use rehop_core::{Failure, HaltCount, HaltPolicy, text::escape};

/// Why a consumer has stopped taking messages.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Halt {
    /// The work queue.
    pub queue: String,
    /// The threshold that was passed.
    pub policy: HaltPolicy,
    /// The failures in the window.
    pub failures: u32,
    /// The failure that tripped it.
    pub last_failure: Failure,
    pub(crate) is_for_order: bool,
}

impl Halt {
    /// Whether it stands in place of parking, so that the lot says nothing of its cause.
    #[doc(hidden)]
    pub fn is_for_order(&self) -> bool {
        self.is_for_order
    }
}

/// Gives the error's class but not its text, which may quote a body.
impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_for_order {
            let (queue, class) = (&self.queue, escape(&self.last_failure.class));
            return write!(
                f,
                "halted on queue \"{queue}\": a message has failed for good with an error of class {class}, and `on_park` is `halt`"
            );
        }
        let what = match self.policy.count() {
            HaltCount::Parked => "were to be parked",
            _ => "failed their first attempt",
        };
        write!(
            f,
            "halted on queue \"{}\": {} of the last {} messages {what}, which is above {}; the last error was of class {}",
            self.queue,
            self.failures,
            self.policy.window(),
            self.policy.above(),
            escape(&self.last_failure.class),
        )
    }
}
