//! Keeping a move within its target's length limits, where a message more would be refused, or
//! would push out an older one.

use std::time::Duration;

use super::Command;
use crate::{ProvisionError, Result, plan::Limits, session::Depth};

const POLL: Duration = Duration::from_millis(20);
/// Others may publish to the queue too, so its depth is asked for again after this long.
const FRESH_FOR: Duration = Duration::from_millis(100);
/// How long a full queue may be without a consumer. Those of the old queue subscribe again.
const UNREAD_LIMIT: Duration = Duration::from_secs(45);

#[derive(Default)]
pub(super) struct Room {
    queue: String,
    limits: Limits,
    /// The bindings lead to the queue again, so half of it is left to them.
    pub(super) is_shared: bool,
    /// The most that the queue may hold, with what is on its way to it.
    messages: u64,
    bytes: u64,
    largest: u64,
    /// The copies that were in flight when the look that is under way was asked for. One that is
    /// confirmed meanwhile counts twice, and never not at all.
    looking: Option<u64>,
    last_depth: Option<Depth>,
    trusted_at: Option<Duration>,
    unread_since: Option<Duration>,
}

impl Room {
    pub(super) fn new(queue: &str, limits: Limits) -> Self {
        Self {
            queue: queue.to_owned(),
            limits,
            ..Self::default()
        }
    }

    /// Whether even the empty queue would not keep a message of this size.
    pub(super) fn is_too_small_for(&self, bytes: u64) -> bool {
        self.limits.bytes.is_some_and(|limit| bytes > limit)
    }

    /// Counts a message of this size as sent, or asks for a look and says no.
    pub(super) fn take(
        &mut self,
        bytes: u64,
        in_flight: u64,
        now: Duration,
        commands: &mut Vec<Command>,
    ) -> Result<bool> {
        if self.limits.messages.or(self.limits.bytes).is_none() {
            return Ok(true);
        } else if self.looking.is_some() {
            return Ok(false);
        }
        let mut after = Duration::ZERO;
        if self.trusted_at.is_some_and(|at| now - at < FRESH_FOR) {
            let is_read = self.last_depth.is_some_and(|depth| depth.consumers > 0);
            if self.has_room(is_read && self.is_shared, bytes) {
                self.unread_since = None;
                self.add(bytes);
                return Ok(true);
            } else if is_read {
                self.unread_since = None;
            } else if now - *self.unread_since.get_or_insert(now) > UNREAD_LIMIT {
                let queue = self.queue.clone();
                return Err(ProvisionError::Full { queue });
            }
            after = POLL;
        }
        self.looking = Some(in_flight);
        let with_bytes = self.messages == 0 && self.limits.bytes.is_some();
        commands.push(Command::LookAtTarget { after, with_bytes });
        Ok(false)
    }

    pub(super) fn observe(&mut self, depth: Depth, bytes: Option<u64>, now: Duration) {
        let in_flight = self.looking.take().unwrap_or(0);
        // A slow leader answers with zeros, so they count only the second time.
        if self.last_depth.replace(depth) != Some(depth) && depth == Depth::default() {
            self.trusted_at = None;
            return;
        }
        // Messages that this move has not sent fill the queue, unless their size is known.
        if self.messages == 0 && depth.ready > 0 {
            self.add(bytes.or(self.limits.bytes).unwrap_or(0));
        }
        // AMQP does not say which messages have left, so those that remain count as the largest.
        self.messages = depth.ready + in_flight;
        self.bytes = self.bytes.min(self.messages.saturating_mul(self.largest));
        self.largest = self.largest.min(self.bytes);
        self.trusted_at = Some(now);
    }

    fn has_room(&self, halved: bool, bytes: u64) -> bool {
        let share = |limit: u64| if halved { limit.div_ceil(2) } else { limit };
        let fits = |limit: u64| self.messages == 0 || self.bytes + bytes <= share(limit);
        let has_place = |limit: u64| self.messages < share(limit);
        self.limits.messages.is_none_or(has_place) && self.limits.bytes.is_none_or(fits)
    }

    fn add(&mut self, bytes: u64) {
        self.messages += 1;
        self.bytes += bytes;
        self.largest = self.largest.max(bytes);
    }
}
