//! Says whether a session is its queue's single active consumer, and how its window is doing.

use std::time::{Duration, Instant};

use rehop_broker::{Connection, admin::Admin};

use super::machine::{SingleActive, Window};
use crate::{Queue, State, clock::Clock, engine::Engine, meters::SingleActiveMeters, preflight};

const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// From this many returns on, each session warns of them, however high the delivery limit is.
const MANY_RETURNS: u64 = 10;

pub(super) struct Role<'a> {
    engine: &'a Engine,
    meters: SingleActiveMeters,
    /// Whether the user may ask how many consumers the queue has.
    pub(super) may_count: bool,
    is_standby: bool,
    has_had_delivery: bool,
    has_missed_key: bool,
    window: Window,
    last_warning: Option<Instant>,
}

pub(super) fn settings(queue: &Queue) -> SingleActive {
    let limit = u64::from(delivery_limit(queue));
    SingleActive {
        probe_after: queue.halt.and_then(|halt| halt.probe_after()),
        // What is left of the limit is for further causes among the same messages.
        parks_at: (!queue.halts_before_parking()).then_some(limit - limit / 4),
        drains: matches!(queue.clock, Clock::Laps),
    }
}

fn delivery_limit(queue: &Queue) -> u32 {
    let own = queue
        .order
        .as_ref()
        .and_then(|order| order.consumers_delivery_limit);
    own.unwrap_or(queue.delivery_limit)
}

impl<'a> Role<'a> {
    /// Before the subscription. AMQP tells no consumer its role, but one that finds others is a standby.
    pub(super) async fn find(engine: &'a Engine, connection: &Connection) -> Self {
        let admin = Admin::new(connection, preflight::CONSUMING_LIMITS);
        let depth = admin.depth(&engine.queue.name).await.ok().flatten();
        let _ = admin.leave().await;
        Self {
            engine,
            meters: SingleActiveMeters::new(&engine.queue.name),
            may_count: depth.is_some(),
            is_standby: depth.is_some_and(|depth| depth.consumers > 0),
            has_had_delivery: false,
            has_missed_key: false,
            window: Window::default(),
            last_warning: None,
        }
    }

    /// Once it has subscribed.
    pub(super) fn announce(&self) {
        if self.is_standby && self.engine.halt().is_none() {
            tracing::info!(
                queue = self.engine.queue.name,
                "standing by; another consumer is the active one"
            );
            self.engine.status.set(State::Standby);
            self.meters.standby.set(1);
        }
    }

    pub(super) fn become_active(&mut self) {
        if std::mem::take(&mut self.is_standby) && self.engine.status.end_standby() {
            tracing::info!(
                queue = self.engine.queue.name,
                "taking over as the active consumer"
            );
            self.meters.standby.set(0);
        }
    }

    pub(super) fn note_delivery(&mut self, returns: u64) {
        self.become_active();
        let queue = &self.engine.queue;
        let is_first = !std::mem::replace(&mut self.has_had_delivery, true);
        if is_first
            && returns
                >= MANY_RETURNS
                    .min(delivery_limit(queue).div_ceil(2).into())
                    .max(1)
        {
            tracing::warn!(
                queue = queue.name,
                returns,
                delivery_limit = delivery_limit(queue),
                "the first message keeps coming back, after restarts, crashes or consumer timeouts; each counts toward the delivery limit"
            );
        }
    }

    pub(super) fn note_missing_key(&mut self) {
        let queue = &self.engine.queue;
        if queue.order.is_some() && !std::mem::replace(&mut self.has_missed_key, true) {
            tracing::warn!(
                queue = queue.name,
                "a message has no key where `order.by` says, so it keeps no order; further ones are not logged"
            );
        }
    }

    pub(super) fn note_window(&mut self, window: Window) {
        if std::mem::replace(&mut self.window, window) == window {
            return;
        }
        self.meters.waiting_keys.set(window.waiting_keys as f64);
        self.meters.window_full.set(u8::from(window.is_full));
        if window.is_full
            && self
                .last_warning
                .is_none_or(|at| at.elapsed() > WARNING_INTERVAL)
        {
            self.last_warning = Some(Instant::now());
            let (queue, waiting_keys) = (&self.engine.queue.name, window.waiting_keys);
            tracing::warn!(
                queue,
                waiting_keys,
                "the window is full of keys that wait for a retry, so all others wait too"
            );
        }
    }
}
