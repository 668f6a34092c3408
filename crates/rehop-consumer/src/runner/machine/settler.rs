//! Gathers acks and nacks, and makes as few frames of them as possible.

use std::{collections::BTreeSet, time::Duration};

use crate::verdict::Settlement;

/// The pause between batches once the session is ending. A channel keeps settlements to itself
/// while a quorum queue has 32 commands of its to apply, and drops them if it closes then.
const ENDING_PACE: Duration = Duration::from_millis(25);

/// How long a settlement may wait for others. The broker's work is by the frame, not the message.
const GATHERING_TIME: Duration = Duration::from_millis(2);

/// How long one may wait for earlier messages to finish, so that it needs no frame of its own.
const OVERTAKING_TIME: Duration = Duration::from_millis(50);

pub(super) struct Settler {
    state: State,
    /// Oldest first, each with its time.
    batch: Vec<((u64, Settlement), Duration)>,
    /// How many of those were kept back from the last frames.
    kept: usize,
    batch_size: usize,
    /// How many may wait for earlier messages.
    most_overtaking: usize,
    /// When the batch goes out even if it is not full.
    due: Duration,
    ledger: Ledger,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Gathering,
    Sending,
    Pausing {
        until: Duration,
    },
    /// A frame may have been dropped, and a later one for several could settle its message wrongly.
    Stopped,
}

/// Knows which deliveries are unsettled, so that no frame for several covers one of those.
#[derive(Debug, Default)]
struct Ledger {
    highest: u64,
    open: BTreeSet<u64>,
}

/// In the order in which they go out: the frames that the one for several must not cover, that one,
/// and those for later messages. So no ack overtakes that of an earlier message of its key.
pub(crate) type Frames = [Vec<Frame>; 3];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Frame {
    pub(crate) settlement: Settlement,
    pub(crate) tag: u64,
    pub(crate) multiple: bool,
}

impl Settler {
    /// `active` is the most that the handlers work on at once.
    pub(super) fn new(prefetch: u16, active: u16) -> Self {
        Self {
            state: State::Gathering,
            batch: Vec::new(),
            kept: 0,
            batch_size: usize::from(prefetch / 4),
            // These wait far longer, so they are few enough to leave most handlers a message.
            most_overtaking: usize::from((prefetch.saturating_sub(active) / 2).max(prefetch / 8)),
            due: Duration::ZERO,
            ledger: Ledger::default(),
        }
    }

    pub(super) fn add(&mut self, tag: u64, settlement: Settlement, now: Duration) {
        if self.batch.is_empty() {
            self.due = now + GATHERING_TIME;
        }
        self.ledger.close(tag);
        self.batch.push(((tag, settlement), now));
    }

    /// The frames to send now, if any. No more follow until they are [`sent`](Self::sent).
    pub(super) fn frames(&mut self, now: Duration) -> Option<Frames> {
        if matches!(self.state, State::Pausing { until } if until <= now) {
            self.state = State::Gathering;
        }
        let is_due = self.batch.len() - self.kept >= self.batch_size.max(1) || self.due <= now;
        if self.state != State::Gathering || self.batch.is_empty() || !is_due {
            return None;
        }
        let first_open = self.ledger.first_open();
        let mut overtaking = self
            .batch
            .iter()
            .filter(|((tag, _), _)| *tag > first_open)
            .count();
        let ready = self.batch.extract_if(.., |((tag, _), since)| {
            let goes = *tag < first_open
                || overtaking > self.most_overtaking
                || *since + OVERTAKING_TIME <= now;
            overtaking -= usize::from(goes && *tag > first_open);
            goes
        });
        let ready = Vec::from_iter(ready.map(|(settlement, _)| settlement));
        (self.kept, self.due) = (self.batch.len(), now + GATHERING_TIME);
        if ready.is_empty() {
            return None;
        }
        self.state = State::Sending;
        Some(self.ledger.frames(&ready))
    }

    pub(super) fn sent(&mut self, now: Duration, is_ending: bool) {
        self.state = match self.state {
            State::Stopped => State::Stopped,
            _ if is_ending => State::Pausing {
                until: now + ENDING_PACE,
            },
            _ => State::Gathering,
        };
    }

    pub(super) fn stop(&mut self) {
        self.state = State::Stopped;
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        match self.state {
            State::Gathering if !self.batch.is_empty() => Some(self.due),
            State::Pausing { until } => Some(until),
            _ => None,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.state == State::Stopped || self.state == State::Gathering && self.batch.is_empty()
    }
}

impl Ledger {
    fn close(&mut self, tag: u64) {
        // Tags count up from 1, so every tag below a settled one has been delivered.
        self.open.extend(self.highest + 1..tag);
        self.highest = self.highest.max(tag);
        self.open.remove(&tag);
    }

    fn first_open(&self) -> u64 {
        self.open.first().copied().unwrap_or(u64::MAX)
    }

    /// `batch` must have every closed tag below the first open one that no frame has covered yet.
    fn frames(&self, batch: &[(u64, Settlement)]) -> Frames {
        let first_open = self.first_open();
        let below = |kind| {
            batch
                .iter()
                .filter(move |&&(tag, settlement)| tag < first_open && settlement == kind)
                .map(|&(tag, _)| tag)
        };
        let common = if below(Settlement::Nack).count() > below(Settlement::Ack).count() {
            Settlement::Nack
        } else {
            Settlement::Ack
        };
        let single = batch
            .iter()
            .filter(|&&(tag, settlement)| tag > first_open || settlement != common)
            .map(|&(tag, settlement)| Frame {
                settlement,
                tag,
                multiple: false,
            });
        let (before, after) = single.partition(|frame| frame.tag < first_open);
        let multiple = below(common).max().map(|tag| Frame {
            settlement: common,
            tag,
            multiple: true,
        });
        [before, Vec::from_iter(multiple), after]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_run_of_acks_is_one_frame() {
        let batch: Vec<_> = (1..=100).map(|tag| (tag, Settlement::Ack)).collect();
        let all = Frame {
            settlement: Settlement::Ack,
            tag: 100,
            multiple: true,
        };
        assert_eq!(
            Ledger::default().frames(&batch),
            [vec![], vec![all], vec![]]
        );
    }

    #[test]
    fn an_ack_that_overtakes_waits_for_the_earlier_ones_but_not_for_long() {
        let (mut settler, now) = (Settler::new(9, 1), Duration::ZERO);
        let ack = |settler: &mut Settler, tags: &[u64], now| {
            tags.iter()
                .for_each(|tag| settler.add(*tag, Settlement::Ack, now));
            let frames = settler.frames(now).unwrap_or_default().concat();
            settler.sent(now, false);
            Vec::from_iter(frames.iter().map(|frame| (frame.tag, frame.multiple)))
        };
        assert_eq!(ack(&mut settler, &[2, 3], now), []);
        assert_eq!(ack(&mut settler, &[1, 5], now), [(3, true)]);
        assert_eq!(ack(&mut settler, &[6, 7, 8, 9], now), [(5, false)]);
        assert_eq!(
            ack(&mut settler, &[], OVERTAKING_TIME),
            [6, 7, 8, 9].map(|tag| (tag, false))
        );
        assert!(settler.is_done());
    }

    #[test]
    fn the_broker_settles_exactly_what_was_asked_in_any_order() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let kinds = [
                Settlement::Ack,
                Settlement::Ack,
                Settlement::Nack,
                Settlement::Requeue,
            ];
            let mut wanted: Vec<_> = (1..=random.u64(1..40))
                .map(|tag| (tag, kinds[random.usize(..4)]))
                .collect();
            for _ in 0..random.usize(..10) {
                let (a, b) = (random.usize(..wanted.len()), random.usize(..wanted.len()));
                wanted.swap(a, b);
            }
            let mut unsettled: BTreeSet<u64> = wanted.iter().map(|&(tag, _)| tag).collect();
            let mut ledger = Ledger::default();
            for batch in wanted.chunks(random.usize(1..8)) {
                let mut done = BTreeMap::new();
                batch.iter().for_each(|&(tag, _)| ledger.close(tag));
                for frame in ledger.frames(batch).concat() {
                    assert!(
                        unsettled.contains(&frame.tag),
                        "seed {seed}: an unknown tag closes the channel"
                    );
                    let lowest = if frame.multiple { 0 } else { frame.tag };
                    done.extend(
                        unsettled
                            .extract_if(lowest..=frame.tag, |_| true)
                            .map(|tag| (tag, frame.settlement)),
                    );
                }
                assert_eq!(done, batch.iter().copied().collect(), "seed {seed}");
            }
        }
    }
}
