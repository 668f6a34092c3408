//! Keeping a move within its target's length limits, where a message more would be refused, or
//! would push out an older one.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{tally::Tally, transfer::End};
use crate::live::{ProvisionError, execute::Context, observe, plan::Limits, session::Depth};

const POLL: Duration = Duration::from_millis(20);
/// Others may publish to the queue too, so its depth is asked for again after this long.
const FRESH_FOR: Duration = Duration::from_millis(100);
/// How long a full queue may be without a consumer. Those of the old queue subscribe again.
const UNREAD_LIMIT: Duration = Duration::from_secs(45);

pub(super) struct Room<'a> {
    context: Context<'a>,
    queue: End<'a>,
    /// Set once the bindings lead to the queue again: half of it is then left to them.
    is_shared: &'a AtomicBool,
    fill: Fill,
    last_look: Option<(Instant, Depth)>,
}

/// The most that the queue may hold, with what is on its way to it.
#[derive(Debug, Default)]
struct Fill {
    messages: u64,
    bytes: u64,
    largest: u64,
}

impl<'a> Room<'a> {
    pub(super) fn new(context: Context<'a>, queue: End<'a>, is_shared: &'a AtomicBool) -> Self {
        Self {
            context,
            queue,
            is_shared,
            fill: Fill::default(),
            last_look: None,
        }
    }

    /// Whether even the empty queue would not keep a message of this size.
    pub(super) fn is_too_small_for(&self, bytes: u64) -> bool {
        self.queue.limits.bytes.is_some_and(|limit| bytes > limit)
    }

    /// Waits until the queue can take a message of this size, and counts it as sent.
    pub(super) async fn take(&mut self, bytes: u64, tally: &Tally) -> Result<(), ProvisionError> {
        let limits = self.queue.limits;
        if limits.messages.or(limits.bytes).is_none() {
            return Ok(());
        }
        let mut last_read = Instant::now();
        let mut known = self.last_look.filter(|(at, _)| at.elapsed() < FRESH_FOR);
        loop {
            if let Some((_, depth)) = known {
                let is_read = depth.consumers > 0;
                let halved = is_read && self.is_shared.load(Ordering::Relaxed);
                if self.fill.has_room(limits, halved, bytes) {
                    self.fill.add(bytes);
                    return Ok(());
                } else if is_read {
                    last_read = Instant::now();
                } else if last_read.elapsed() > UNREAD_LIMIT {
                    return Err(ProvisionError::Full {
                        queue: self.queue.name.to_owned(),
                    });
                }
                sleep(POLL).await;
            }
            known = self.look(tally).await?;
        }
    }

    /// `None` if the answer cannot be trusted yet.
    async fn look(&mut self, tally: &Tally) -> Result<Option<(Instant, Depth)>, ProvisionError> {
        // Read first: a message that is confirmed meanwhile then counts twice, and never not at all.
        let in_flight = tally.counts().in_flight;
        let depth = self.context.session.look_at(self.queue.name).await?;
        // Of a queue that is gone, the publish itself gives the error.
        let depth = depth.unwrap_or_default();
        let before = self.last_look.replace((Instant::now(), depth));
        // A slow leader answers with zeros, so they count only the second time.
        if depth == Depth::default() && before.is_none_or(|(_, before)| before != depth) {
            return Ok(None);
        }
        if self.fill.messages == 0 && depth.ready > 0 && self.queue.limits.bytes.is_some() {
            self.fill.add(self.bytes_of_others(depth.ready).await?);
        }
        self.fill.set_messages(depth.ready + in_flight);
        Ok(self.last_look)
    }

    /// The size of messages that this move has not sent. Without a current count, they fill it.
    async fn bytes_of_others(&self, ready: u64) -> Result<u64, ProvisionError> {
        let queue = BTreeSet::from([self.queue.name.to_owned()]);
        let loads = observe::statistics(self.context.api()?, &queue).await?;
        let current = loads.values().find(|load| load.ready >= Some(ready));
        let bytes = current.and_then(|load| load.bytes);
        Ok(bytes.or(self.queue.limits.bytes).unwrap_or(0))
    }
}

impl Fill {
    fn has_room(&self, limits: Limits, halved: bool, bytes: u64) -> bool {
        let share = |limit: u64| if halved { limit.div_ceil(2) } else { limit };
        let fits = |limit: u64| self.messages == 0 || self.bytes + bytes <= share(limit);
        limits.messages.is_none_or(|it| self.messages < share(it)) && limits.bytes.is_none_or(fits)
    }

    fn add(&mut self, bytes: u64) {
        self.messages += 1;
        self.bytes += bytes;
        self.largest = self.largest.max(bytes);
    }

    /// AMQP does not say which messages have left, so those that remain count as the largest.
    fn set_messages(&mut self, messages: u64) {
        self.messages = messages;
        self.bytes = self.bytes.min(messages.saturating_mul(self.largest));
        self.largest = self.largest.min(self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_queue_stays_within_its_limits_in_whatever_order_it_is_read(
            messages in 1..20_u64,
            steps in vec((0..=100_u64, any::<prop::sample::Index>(), any::<bool>()), 1..200),
        ) {
            let limits = Limits { messages: Some(messages), bytes: Some(100), deliveries: None };
            let (mut fill, mut queue) = (Fill::default(), Vec::new());
            for (bytes, taken, halved) in steps {
                while !fill.has_room(limits, halved, bytes) {
                    prop_assert!(!queue.is_empty(), "no room in an empty queue: {fill:?}");
                    queue.remove(taken.index(queue.len()));
                    fill.set_messages(queue.len() as u64);
                }
                fill.add(bytes);
                queue.push(bytes);
                prop_assert!(queue.len() as u64 <= messages && queue.iter().sum::<u64>() <= 100);
            }
        }
    }
}
