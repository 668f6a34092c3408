use crate::{Rung, duration};

/// The longest name or routing key that AMQP can carry, in bytes.
pub const MAX_NAME_BYTES: usize = 255;

/// The names of everything that rehop puts around one work queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Names<'a> {
    queue: &'a str,
    /// What the names of the ladder's exchanges and queues start with.
    prefix: &'a str,
}

impl<'a> Names<'a> {
    /// What the name of every holding queue starts with.
    #[doc(hidden)]
    pub const HOLDING_PREFIX: &'static str = "rehop.migrate.";

    /// The stream of the shared audit log, and the exchange in front of it.
    #[doc(hidden)]
    pub const AUDIT: &'static str = "rehop.audit";

    /// The names around this work queue.
    pub fn of(queue: &'a str) -> Self {
        Self {
            queue,
            prefix: queue,
        }
    }

    /// The same where the queue has a `ladder_prefix`. Routing keys, the ladder's policy and what
    /// exists only while a command runs stay named after the queue.
    #[doc(hidden)]
    #[must_use]
    pub fn with_prefix(self, prefix: &'a str) -> Self {
        Self { prefix, ..self }
    }

    /// The work queue.
    #[doc(hidden)]
    pub fn queue(self) -> &'a str {
        self.queue
    }

    /// The `ladder_prefix`, or else the queue's name.
    #[doc(hidden)]
    pub fn prefix(self) -> &'a str {
        self.prefix
    }

    /// The headers exchange that the work queue dead-letters to.
    pub fn dead_letter_exchange(self) -> String {
        self.in_ladder("dlx")
    }

    /// The direct exchange that picks a rung by routing key.
    pub fn retry_exchange(self) -> String {
        self.in_ladder("retry")
    }

    /// The fanout exchange that takes first failures to rung 1.
    pub fn first_retry_exchange(self) -> String {
        self.in_ladder("retry.first")
    }

    /// The fanout exchange that leads back to the work queue alone.
    pub fn return_exchange(self) -> String {
        self.in_ladder("return")
    }

    /// The fanout exchange in front of the parking lot.
    pub fn parking_exchange(self) -> String {
        self.in_ladder("parking")
    }

    /// The parking lot.
    pub fn parked_queue(self) -> String {
        self.in_ladder("parked")
    }

    /// The exchange on which a running replay listens for receipts. The replay declares it.
    pub fn receipt_exchange(self) -> String {
        self.with("receipts")
    }

    /// The policy that ties the queue to its ladder, with `attach: policy`.
    #[doc(hidden)]
    pub fn ladder_policy(self) -> String {
        self.with("ladder")
    }

    /// The work queue to which `part`, such as [`parked_queue`](Self::parked_queue), gives this name.
    #[doc(hidden)]
    pub fn work_queue_of(name: &'a str, part: fn(Self) -> String) -> Option<&'a str> {
        name.strip_suffix(&part(Self::of("")))
    }

    /// The start of the name of the exclusive queue that a halted consumer holds as a sign.
    #[doc(hidden)]
    pub fn halt_sign_prefix(self) -> String {
        self.with("halted.")
    }

    /// The queue that holds this queue's messages while it is migrated, and the exchange that they
    /// move through. It exists only while a migration is unfinished.
    #[doc(hidden)]
    pub fn holding_queue(self) -> String {
        self.prefixed(Self::HOLDING_PREFIX)
    }

    /// The queue's name behind `prefix`, cut to a name that AMQP can carry and no other queue gets.
    #[doc(hidden)]
    pub fn prefixed(self, prefix: &str) -> String {
        let name = format!("{prefix}{}", self.queue);
        if name.len() <= MAX_NAME_BYTES {
            return name;
        }
        let hash = fnv(self.queue);
        let kept = name.floor_char_boundary(MAX_NAME_BYTES - 17);
        format!("{}.{hash:016x}", &name[..kept])
    }

    /// The queue of one rung.
    pub fn rung_queue(self, rung: Rung) -> String {
        let delay = duration::format(rung.delay());
        format!("{}.retry.{}.{delay}", self.prefix, rung.number())
    }

    /// The rung that a queue of this name is, if it is one of this work queue's.
    #[doc(hidden)]
    pub fn parse_rung_queue(self, name: &str) -> Option<Rung> {
        let (number, delay) = name
            .strip_prefix(self.prefix)?
            .strip_prefix(".retry.")?
            .split_once('.')?;
        let rung = Rung::new(number.parse().ok()?, duration::parse(delay).ok()?);
        (rung.number() > 0 && self.rung_queue(rung) == name).then_some(rung)
    }

    /// The routing key of a message that has come back from the rung with this number.
    pub fn after_key(self, rung_number: u32) -> String {
        format!("{}.after.{rung_number}", self.queue)
    }

    /// The number of the rung that gives this routing key, if one does.
    #[doc(hidden)]
    pub fn parse_after_key(self, key: &str) -> Option<u32> {
        let digits = key.strip_prefix(self.queue)?.strip_prefix(".after.")?;
        if digits.starts_with(['0', '+']) {
            return None;
        }
        digits.parse().ok()
    }

    fn in_ladder(self, suffix: &str) -> String {
        format!("{}.{suffix}", self.prefix)
    }

    fn with(self, suffix: &str) -> String {
        format!("{}.{suffix}", self.queue)
    }
}

/// FNV-1a: a later release must find the same hash, which the standard hasher does not promise.
pub(crate) fn fnv(text: &str) -> u64 {
    fnv_of_bytes(text.bytes())
}

pub(crate) fn fnv_of_bytes(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_rung_is_known_by_its_exact_name() {
        let names = Names::of("orders");
        let rung = Rung::new(3, Duration::from_secs(300));
        assert_eq!(names.rung_queue(rung), "orders.retry.3.5m");
        assert_eq!(names.parse_rung_queue("orders.retry.3.5m"), Some(rung));
        for other in [
            "orders.retry.3.300s",
            "orders.retry.first",
            "orders.eu.retry.3.5m",
        ] {
            assert_eq!(names.parse_rung_queue(other), None, "{other}");
        }
    }

    #[test]
    fn only_the_keys_that_rungs_give_are_read_as_such() {
        let names = Names::of("orders");
        assert_eq!(names.parse_after_key(&names.after_key(12)), Some(12));
        for other in [
            "orders.after.01",
            "orders.after.+1",
            "orders.after.",
            "mail.after.1",
        ] {
            assert_eq!(names.parse_after_key(other), None, "{other}");
        }
    }
}
