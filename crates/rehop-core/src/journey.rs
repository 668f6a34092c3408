use std::time::{Duration, SystemTime};

use amq_protocol_types::FieldTable;

use crate::{
    Death, DeathReason, Failure, LadderKind, MAX_NAME_BYTES, Names, ReplayMark, Route, death,
    detour::BeforeDetour, headers,
};

/// What a message's headers say of its past on one work queue.
///
/// Reading never fails: headers come from publishers, and may be forged or broken.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Journey {
    pub(crate) queue: String,
    pub(crate) origin: Route,
    pub(crate) before_detour: Option<BeforeDetour>,
    /// `None` where a count is negative or no integer.
    pub(crate) failed_attempts: Option<u32>,
    /// The entries from before the latest republish, then those of `x-death`.
    history: Vec<Death>,
    earlier_deaths: usize,
    pub(crate) first_failed_at: Option<SystemTime>,
    pub(crate) not_before: Option<SystemTime>,
    /// All that its handler has deferred it for.
    pub(crate) deferred: Duration,
    pub(crate) last_failure: Option<Failure>,
    pub(crate) replays: u32,
    pub(crate) replay: Option<ReplayMark>,
    /// The rung that the delivery's routing key says it came back from.
    pub(crate) after_rung: Option<u32>,
    /// Whether the broker would count a nack, and route it by its routing key alone.
    pub(crate) is_safe_to_nack: bool,
    /// Whether it carries any of the broker's dead-letter headers.
    pub(crate) has_died: bool,
}

impl Journey {
    /// Reads the past, on the work queue `queue`, of a message that was delivered by `delivered`:
    /// from that queue, or from its parking lot.
    pub fn read(queue: &str, delivered: Route, table: Option<&FieldTable>) -> Self {
        let mut journey = Self {
            queue: queue.to_owned(),
            after_rung: Names::of(queue).parse_after_key(&delivered.routing_key),
            origin: delivered,
            before_detour: None,
            failed_attempts: Some(0),
            history: Vec::new(),
            earlier_deaths: 0,
            first_failed_at: None,
            not_before: None,
            deferred: Duration::ZERO,
            last_failure: None,
            replays: 0,
            replay: None,
            is_safe_to_nack: true,
            has_died: false,
        };
        if let Some(table) = table {
            journey.read_deaths(table);
            let is_copy = headers::text(table, headers::QUEUE) == Some(queue);
            if is_copy {
                journey.read_own_headers(table);
            }
            if journey.origin.is_straight_to(queue) {
                let (earlier, deaths) = journey.history.split_at(journey.earlier_deaths);
                let earlier = is_copy.then_some(earlier);
                journey.before_detour = BeforeDetour::read(queue, table, deaths, earlier);
            }
        }
        journey
    }

    /// Takes a message that comes from the parking lot with its old headers, as the management UI
    /// and the shovel move it, for one that was replayed. Only for a delivery from the work queue.
    pub fn restart_if_moved_back(&mut self, table: &FieldTable, ladder: LadderKind) {
        let is_ours = |name| headers::text(table, name) == Some(&self.queue);
        // One that comes back by the ladder has last died on a rung.
        let was_parked_by_broker = ladder == LadderKind::Generated
            && self.after_rung.is_none()
            && is_ours("x-last-death-queue");
        if was_parked_by_broker {
            self.failed_attempts = Some(0);
            self.earlier_deaths = self.history.len();
        } else if is_ours(headers::QUEUE) && table.contains_key(headers::PARKED_AT) {
            self.failed_attempts = death::rejections(table, &self.queue).map(saturate);
        } else {
            return;
        }
        self.replays = self.replays.saturating_add(1);
        (self.first_failed_at, self.not_before) = (None, None);
        (self.deferred, self.last_failure, self.replay) = (Duration::ZERO, None, None);
        // Only a copy leaves the old headers behind.
        self.is_safe_to_nack = false;
    }

    /// Notes a wait that is made in the consumer, with no copy. `failure` spends an attempt.
    pub fn wait_in_place(
        &mut self,
        failure: Option<&Failure>,
        deferred: Option<Duration>,
        now: SystemTime,
    ) {
        if let Some(failure) = failure {
            self.failed_attempts = self.failed_attempts.map(|failed| failed.saturating_add(1));
            self.first_failed_at.get_or_insert(now);
            self.last_failure = Some(failure.clone());
        }
        (self.not_before, self.deferred) = (None, deferred.unwrap_or(self.deferred));
    }

    /// The work queue.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// How the message first reached the work queue, before any retry rewrote its routing key.
    pub fn origin(&self) -> &Route {
        &self.origin
    }

    /// How it was published: its [`origin`](Self::origin), unless a wait queue, a shovel or
    /// federation has replaced that route. Copies go by the origin, which the queue's
    /// dead-lettering is known to fit.
    pub fn published_route(&self) -> &Route {
        (self.before_detour.as_ref()).map_or(&self.origin, |before| &before.route)
    }

    /// The attempts that failed since it was published or replayed; `None` if a count in the
    /// headers is negative or no integer.
    pub fn failed_attempts(&self) -> Option<u32> {
        self.failed_attempts
    }

    /// Every dead-lettering that the message has on record, also from before a republish.
    pub fn history(&self) -> &[Death] {
        &self.history
    }

    /// The entries of `x-death` itself: what happened since the latest republish.
    pub fn deaths(&self) -> &[Death] {
        &self.history[self.earlier_deaths..]
    }

    /// When its first attempt failed.
    pub fn first_failed_at(&self) -> Option<SystemTime> {
        self.first_failed_at
    }

    /// How often it was replayed.
    pub fn replays(&self) -> u32 {
        self.replays
    }

    /// The replay that last sent it back.
    pub fn replay(&self) -> Option<&ReplayMark> {
        self.replay.as_ref()
    }

    /// Whether it has come back from a rung of a generated ladder.
    pub fn is_from_rung(&self) -> bool {
        self.after_rung.is_some()
    }

    pub(crate) fn has_passed_delivery_limit(&self) -> bool {
        self.deaths()
            .iter()
            .any(|death| death.queue == self.queue && death.reason == DeathReason::DeliveryLimit)
    }

    fn read_deaths(&mut self, table: &FieldTable) {
        let deaths = Death::read_all(table);
        let names = Names::of(&self.queue);
        let here = || deaths.iter().filter(|death| death.queue == self.queue);
        let first_arrival = here()
            .filter_map(|death| Some((death.time, death.route()?)))
            .min_by_key(|(time, route)| {
                (names.parse_after_key(&route.routing_key).is_some(), *time)
            });
        if let Some((_, route)) = first_arrival {
            self.origin = route;
        }
        if let Some(exchange) = meant_exchange(&self.origin.exchange, &deaths, table) {
            self.origin.exchange = exchange.to_owned();
        }
        self.first_failed_at = here().filter_map(|death| death.time).min();
        self.failed_attempts = death::rejections(table, &self.queue).map(saturate);

        // The ladder parks by the first death's reason, and CC keys would route a dead letter too.
        // A mended message is republished, since the broker's own copy is still unreadable.
        let is_marked_for_parking = headers::text(table, "x-first-death-queue")
            == Some(&self.queue)
            && headers::text(table, "x-first-death-reason") != Some("rejected");
        self.is_safe_to_nack = death::is_regular(table, &deaths)
            && !table.contains_key("CC")
            && !table.contains_key(headers::UNREADABLE)
            && !is_marked_for_parking;
        self.has_died = table
            .inner()
            .keys()
            .any(|name| headers::is_about_death(name.as_str()));
        self.history = deaths;
    }

    fn read_own_headers(&mut self, table: &FieldTable) {
        let folded = match table.contains_key(headers::ATTEMPTS) {
            true => headers::count(table, headers::ATTEMPTS).map(saturate),
            false => Some(0),
        };
        self.failed_attempts = self
            .failed_attempts
            .zip(folded)
            .map(|(a, b)| a.saturating_add(b));
        if let Some(origin) = Route::read(table) {
            self.origin = origin;
        }
        let earlier = death::read_list(table, headers::HISTORY);
        self.earlier_deaths = earlier.len();
        self.history.splice(..0, earlier);
        self.first_failed_at =
            headers::time(table, headers::FIRST_FAILED_AT).or(self.first_failed_at);
        self.not_before = headers::time(table, headers::NOT_BEFORE);
        self.deferred =
            Duration::from_millis(headers::count(table, headers::DEFERRED).unwrap_or(0));
        self.last_failure = Failure::read(table);
        self.replays = headers::count(table, headers::REPLAYS).map_or(0, saturate);
        self.replay = ReplayMark::read(table);
    }
}

/// A message that waited in the delay or scheduler `T` arrives through `T.due`, which its
/// publisher never named.
fn meant_exchange<'a>(
    arrival: &'a str,
    deaths: &[Death],
    table: &'a FieldTable,
) -> Option<&'a str> {
    let timer = arrival.strip_suffix(".due")?;
    let has_waited = |death: &Death| {
        death
            .queue
            .strip_prefix(timer)
            .is_some_and(|rest| rest.starts_with(".wait."))
    };
    let named =
        headers::text(table, headers::DELAY_EXCHANGE).filter(|name| name.len() <= MAX_NAME_BYTES);
    deaths
        .iter()
        .any(has_waited)
        .then(|| named.unwrap_or(timer))
}

fn saturate(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
