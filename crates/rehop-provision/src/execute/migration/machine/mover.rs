//! Which delivered messages move, and when. Each is acked only once its copy is confirmed.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{Command, Delivered, Direction, MoverEvent, WINDOW, WINDOW_BYTES, room::Room};
use crate::ProvisionError;

/// The first window is whole once nothing has come for this long.
const FIRST_WINDOW_PAUSE: Duration = Duration::from_millis(100);

const WOULD_EXPIRE: &str = "its expiration of under a minute would run out while consumers get nothing; pause its \
     publisher, or give the queue a parking lot";

pub(super) struct Mover {
    pub(super) mode: Mode,
    pub(super) counts: Counts,
    /// Why the first message that cannot be moved cannot.
    pub(super) unmovable: Option<String>,
    pub(super) failure: Option<ProvisionError>,
    /// How often the source takes a message back.
    delivery_limit: Option<u64>,
    room: Room,
    stage: Stage,
    waiting: VecDeque<Delivered>,
    /// Sent, and not confirmed yet.
    in_flight: BTreeMap<u64, Delivered>,
    bytes_in_flight: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) taken: u64,
    pub(super) moved: u64,
    pub(super) left: u64,
    /// Moved with a change.
    pub(super) changed: u64,
    pub(super) published_directly: u64,
    /// Taken, and not given back to their queue by anyone before.
    pub(super) never_returned: u64,
}

/// Which messages move. In every mode one does that its queue would not take back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Those that stay the same. Any other ends the move.
    Unchanged,
    /// All that can be sent, since there is no queue for them to stay in.
    All,
    /// None.
    Ending,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The head of the queue is seen before any of it moves, so that a refusal leaves it in order.
    FirstWindow {
        last_delivery: Duration,
    },
    Moving,
    Closed,
}

impl Mode {
    pub(super) fn of(direction: Direction) -> Self {
        match direction {
            Direction::Out => Self::Unchanged,
            Direction::Back => Self::All,
        }
    }
}

impl Counts {
    pub(super) fn settled(self) -> u64 {
        self.moved + self.left
    }
}

impl Mover {
    pub(super) fn new(mode: Mode, delivery_limit: Option<u64>, room: Room) -> Self {
        Self {
            mode,
            counts: Counts::default(),
            unmovable: None,
            failure: None,
            delivery_limit,
            room,
            stage: Stage::FirstWindow {
                last_delivery: Duration::ZERO,
            },
            waiting: VecDeque::new(),
            in_flight: BTreeMap::new(),
            bytes_in_flight: 0,
        }
    }

    pub(super) fn wants_delivery(&self) -> bool {
        self.stage != Stage::Moving || self.waiting.is_empty()
    }

    /// Whether a message that it has taken is yet to be dealt with.
    pub(super) fn is_busy(&self) -> bool {
        self.stage != Stage::Closed && self.counts.settled() < self.counts.taken
    }

    /// The bindings lead to the target from here on.
    pub(super) fn share_target(&mut self) {
        self.room.is_shared = true;
    }

    pub(super) fn shares_target(&self) -> bool {
        self.room.is_shared
    }

    pub(super) fn close(&mut self) -> Counts {
        self.stage = Stage::Closed;
        self.counts
    }

    pub(super) fn step(&mut self, event: MoverEvent, now: Duration, commands: &mut Vec<Command>) {
        match event {
            _ if self.stage == Stage::Closed => return,
            MoverEvent::Delivered(message) => self.take(message, now, commands),
            MoverEvent::Confirmed(id) => {
                if let Some(message) = self.land(id) {
                    self.counts.changed += u64::from(message.change.is_some());
                    commands.push(Command::Ack(id));
                }
            }
            MoverEvent::Unsendable(id, reason) => {
                self.land(id);
                self.refuse(reason);
                self.leave(id, commands);
            }
            MoverEvent::Acked => self.counts.moved += 1,
            MoverEvent::Target(depth, bytes) => self.room.observe(depth, bytes, now),
            MoverEvent::Woken => match self.stage {
                Stage::FirstWindow { last_delivery }
                    if now < last_delivery + FIRST_WINDOW_PAUSE =>
                {
                    commands.push(Command::WakeAfter(FIRST_WINDOW_PAUSE));
                }
                _ => self.stage = Stage::Moving,
            },
            MoverEvent::Failed(error) => self.fail(error),
        }
        while self.stage == Stage::Moving && self.send_next(now, commands) {}
    }

    fn take(&mut self, message: Delivered, now: Duration, commands: &mut Vec<Command>) {
        self.counts.taken += 1;
        self.counts.published_directly += u64::from(message.was_published_directly);
        self.counts.never_returned += u64::from(message.returns == 0);
        let expiry = message.would_expire.then(|| WOULD_EXPIRE.to_owned());
        if let Some(reason) =
            (message.change.clone().or(expiry)).filter(|_| self.mode == Mode::Unchanged)
        {
            self.refuse(reason);
        }
        self.waiting.push_back(message);
        if self.stage != Stage::Moving {
            let bytes: u64 = self.waiting.iter().map(|message| message.bytes).sum();
            self.stage = match self.waiting.len() >= WINDOW.into() || bytes >= WINDOW_BYTES {
                true => Stage::Moving,
                false => Stage::FirstWindow { last_delivery: now },
            };
            commands
                .extend((self.counts.taken == 1).then_some(Command::WakeAfter(FIRST_WINDOW_PAUSE)));
        }
    }

    /// Deals with the first message that waits, if that can be done now.
    fn send_next(&mut self, now: Duration, commands: &mut Vec<Command>) -> bool {
        let Some(&Delivered {
            id, bytes, returns, ..
        }) = self.waiting.front()
        else {
            return false;
        };
        let is_last_chance = self.delivery_limit.is_some_and(|limit| returns >= limit);
        let is_too_large = self.room.is_too_small_for(bytes);
        if is_too_large {
            self.refuse(format!(
                "its {bytes} bytes are over the queue's limit; raise that limit"
            ));
        }
        if is_too_large || (self.mode == Mode::Ending && !is_last_chance) {
            self.waiting.pop_front();
            self.leave(id, commands);
            return true;
        }
        let flying = self.in_flight.len() as u64;
        if flying >= WINDOW.into() || (flying > 0 && self.bytes_in_flight + bytes > WINDOW_BYTES) {
            return false;
        }
        match self.room.take(bytes, flying, now, commands) {
            Ok(true) => {}
            Ok(false) => return false,
            Err(full) => {
                self.fail(full);
                return false;
            }
        }
        (self.in_flight).extend(self.waiting.pop_front().map(|message| (id, message)));
        self.bytes_in_flight += bytes;
        commands.push(Command::Publish(id));
        true
    }

    fn land(&mut self, id: u64) -> Option<Delivered> {
        let message = self.in_flight.remove(&id)?;
        self.bytes_in_flight -= message.bytes;
        Some(message)
    }

    fn leave(&mut self, id: u64, commands: &mut Vec<Command>) {
        self.counts.left += 1;
        commands.push(Command::Leave(id));
    }

    fn refuse(&mut self, reason: String) {
        self.unmovable.get_or_insert(reason);
        if self.mode == Mode::Unchanged {
            self.mode = Mode::Ending;
        }
    }

    fn fail(&mut self, error: ProvisionError) {
        self.failure.get_or_insert(error);
        self.stage = Stage::Closed;
    }
}
