use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
};

use tokio::sync::watch;

use crate::Halt;

/// Watches and steers a running consumer: for readiness probes, to pause, and to resume.
#[derive(Debug, Clone, Default)]
pub struct Handle {
    queues: watch::Sender<BTreeMap<String, Slot>>,
}

/// What the consumer of one queue is doing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It has not begun to consume yet.
    Starting,
    /// It is taking messages.
    Consuming,
    /// It lost the broker or the queue, for this reason, and is trying again.
    Reconnecting(String),
    /// A rung or the parking lot does not take a message, or a handler in another process cannot be
    /// reached, for this reason. The consumer handles no other message, and is trying again.
    Holding(String),
    /// Too many messages failed.
    Halted(Halt),
    /// It is halted, and is trying one message at a time.
    Probing(Halt),
    /// It is shutting down, or has done so.
    Stopped,
    /// [`Handle::pause`] was called. Handlers that were running may not have finished yet.
    Paused,
    /// Another consumer has the queue, whose single active consumer this one may become. It is ready.
    Standby,
}

#[derive(Debug)]
struct Slot {
    state: State,
    hold: Option<String>,
    is_paused: bool,
    is_resume_wanted: bool,
}

/// One queue's side of a [`Handle`].
#[derive(Debug)]
pub(crate) struct Status {
    handle: Handle,
    queue: String,
    held: AtomicUsize,
    held_gauge: metrics::Gauge,
}

/// One message that cannot be moved or handled for now.
pub(crate) struct HoldingGuard<'a>(&'a Status);

impl Handle {
    /// Whether every queue is being consumed, or is stood by for.
    pub fn is_ready(&self) -> bool {
        let queues = self.queues.borrow();
        !queues.is_empty()
            && queues
                .values()
                .all(|slot| matches!(slot.shown(), State::Consuming | State::Standby))
    }

    /// The state of one queue's consumer.
    pub fn state(&self, queue: &str) -> Option<State> {
        self.queues.borrow().get(queue).map(Slot::shown)
    }

    /// The state of each queue's consumer, by the queue's name.
    pub fn states(&self) -> BTreeMap<String, State> {
        self.queues
            .borrow()
            .iter()
            .map(|(queue, slot)| (queue.clone(), slot.shown()))
            .collect()
    }

    /// Takes no more of a queue's messages until [`resume`](Self::resume). Running handlers finish,
    /// and all else goes back to the queue with no attempt spent. Returns whether the queue is known.
    pub fn pause(&self, queue: &str) -> bool {
        self.queues.send_if_modified(|queues| {
            queues
                .get_mut(queue)
                .map(|slot| slot.is_paused = true)
                .is_some()
        })
    }

    /// Ends a queue's pause, or else its halt, with an empty window. Returns whether it had either.
    pub fn resume(&self, queue: &str) -> bool {
        self.queues
            .send_if_modified(|queues| match queues.get_mut(queue) {
                Some(slot) if slot.is_paused => std::mem::take(&mut slot.is_paused),
                Some(slot) if matches!(slot.state, State::Halted(_) | State::Probing(_)) => {
                    slot.is_resume_wanted = true;
                    true
                }
                _ => false,
            })
    }

    /// Adds a queue, and returns whether it is new.
    pub(crate) fn add(&self, queue: &str) -> bool {
        let slot = Slot {
            state: State::Starting,
            hold: None,
            is_paused: false,
            is_resume_wanted: false,
        };
        self.queues
            .send_if_modified(|queues| queues.insert(queue.to_owned(), slot).is_none())
    }
}

impl Slot {
    fn shown(&self) -> State {
        match (&self.state, &self.hold) {
            (State::Stopped, _) => State::Stopped,
            _ if self.is_paused => State::Paused,
            (State::Consuming | State::Standby, Some(why)) => State::Holding(why.clone()),
            (state, _) => state.clone(),
        }
    }
}

impl Status {
    pub(crate) fn new(handle: Handle, queue: &str, held_gauge: metrics::Gauge) -> Self {
        Self {
            handle,
            queue: queue.to_owned(),
            held: AtomicUsize::new(0),
            held_gauge,
        }
    }

    pub(crate) fn set(&self, state: State) {
        self.change(|slot| slot.state = state);
    }

    /// Returns whether it stood by.
    pub(crate) fn end_standby(&self) -> bool {
        self.handle.queues.send_if_modified(|queues| {
            let standby = queues
                .get_mut(&self.queue)
                .filter(|slot| slot.state == State::Standby);
            standby.map(|slot| slot.state = State::Consuming).is_some()
        })
    }

    pub(crate) fn hold(&self, why: String) -> HoldingGuard<'_> {
        self.hold_as(
            "holding a message that cannot be moved; no other is handled meanwhile",
            why,
        )
    }

    pub(crate) fn hold_for_handler(&self, why: String) -> HoldingGuard<'_> {
        self.hold_as(
            "the handler cannot be reached; no attempt is spent meanwhile",
            why,
        )
    }

    fn hold_as(&self, what: &str, why: String) -> HoldingGuard<'_> {
        self.change(|slot| {
            if self.held.fetch_add(1, Ordering::Relaxed) == 0 {
                tracing::error!(queue = self.queue, error = why, "{what}");
            }
            slot.hold = Some(why);
        });
        self.held_gauge.increment(1);
        HoldingGuard(self)
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.held.load(Ordering::Relaxed) > 0
    }

    /// Waits until it neither holds a message nor is paused.
    pub(crate) async fn released(&self) {
        self.wait(|slot| slot.hold.is_none() && !slot.is_paused)
            .await;
    }

    pub(crate) fn is_paused(&self) -> bool {
        let queues = self.handle.queues.borrow();
        queues.get(&self.queue).is_some_and(|slot| slot.is_paused)
    }

    pub(crate) async fn paused(&self) {
        self.wait(|slot| slot.is_paused).await;
    }

    /// Waits until it is paused, or is shutting down.
    pub(crate) async fn unwanted(&self) {
        self.wait(|slot| slot.is_paused || slot.state == State::Stopped)
            .await;
    }

    pub(crate) async fn halted(&self) {
        self.wait(|slot| matches!(slot.state, State::Halted(_) | State::Probing(_)))
            .await;
    }

    pub(crate) async fn resume_wanted(&self) {
        self.wait(|slot| slot.is_resume_wanted).await;
    }

    /// Whether [`Handle::resume`] was called since this was last asked.
    pub(crate) fn take_resume(&self) -> bool {
        self.handle.queues.send_if_modified(|queues| {
            queues
                .get_mut(&self.queue)
                .is_some_and(|slot| std::mem::take(&mut slot.is_resume_wanted))
        })
    }

    async fn wait(&self, is_over: impl Fn(&Slot) -> bool) {
        let _ = self
            .handle
            .queues
            .subscribe()
            .wait_for(|queues| queues.get(&self.queue).is_some_and(&is_over))
            .await;
    }

    fn change(&self, change: impl FnOnce(&mut Slot)) {
        self.handle.queues.send_modify(|queues| {
            if let Some(slot) = queues.get_mut(&self.queue) {
                change(slot);
            }
        });
    }
}

impl Drop for HoldingGuard<'_> {
    fn drop(&mut self) {
        self.0.held_gauge.decrement(1);
        self.0.change(|slot| {
            if self.0.held.fetch_sub(1, Ordering::Relaxed) == 1 {
                slot.hold = None;
            }
        });
    }
}
