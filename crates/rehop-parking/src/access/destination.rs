//! Whether a queue keeps what is sent to it. A confirm says only that some queue took the copy.

use std::time::Duration;

use rehop_broker::management::read_vhost;
use rehop_core::{Names, Safety, duration};
use rehop_model::{
    Overflow, Policies, QueueSettings,
    flow::DeadLetters,
    objects::{Destination, ExchangeKind},
    routing::Cause,
};

use super::{
    Counts, LotSession, PublishTarget, Source,
    facts::{NoFacts, QueueFacts},
};
use crate::{Error, error::Result};

/// A consumer that keeps up takes a message within this time.
const SAFE_TTL: Duration = Duration::from_secs(10);

/// What is about to be sent to one queue.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    messages: u64,
    bytes: u64,
}

/// What the queue is to the messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    WorkQueue,
    /// Its TTL is the retention, which is meant to delete.
    Lot,
}

impl Load {
    /// Of messages whose size is not known.
    pub(crate) fn of_messages(messages: u64) -> Self {
        Self { messages, bytes: 0 }
    }

    pub(crate) fn add(&mut self, bytes: u64) {
        self.messages += 1;
        self.bytes += bytes;
    }
}

impl LotSession {
    /// Refuses a queue that could lose these messages or its own, and returns what the user should
    /// know of one that is accepted.
    pub(crate) async fn check_destination(
        &mut self,
        queue: &str,
        role: Role,
        target: &PublishTarget,
        load: Load,
    ) -> Result<Option<String>> {
        let counts = self.counts(queue).await?.unwrap_or_default();
        let judging = async {
            let facts = self.facts(queue).await?;
            let mut safety = self.route(&facts, target).await?;
            for settings in facts.outcomes() {
                let mut drops = vec![(Cause::MaxLength, length(&facts, &settings, counts, load))];
                if role == Role::WorkQueue {
                    drops.push((Cause::Expired, expiry(&settings, counts)));
                }
                for (cause, drops) in drops {
                    if !drops.is_verified()
                        && !self.keeps_dead_letters(&facts, &settings, cause).await?
                    {
                        safety = safety.and(drops);
                    }
                }
            }
            Ok((safety, lifetime(&facts)))
        };
        let (safety, notice) = match judging.await {
            Ok(judged) => judged,
            Err(why @ NoFacts::NoApi) => {
                let unchecked = "its length limit, TTL and binding were not checked";
                (Safety::Verified, Some(format!("{unchecked}: {why}")))
            }
            // The one way to work on a lot while its API is down.
            Err(why) if self.lot.accepts_unsafe_look => {
                (Safety::Verified, Some(format!("it was not checked: {why}")))
            }
            Err(why) => (Safety::Unknown(why.to_string()), None),
        };
        safety.require().map_err(|why| Error::UnsafeToSend {
            queue: queue.to_owned(),
            why,
        })?;
        Ok(notice.map(|notice| format!("queue {queue:?}: {notice}")))
    }

    /// How long the lot keeps a message.
    pub(crate) async fn retention(&self) -> Result<Option<Duration>, NoFacts> {
        let facts = self.facts(self.queue()).await?;
        let outcomes = facts.outcomes();
        Ok((outcomes.iter())
            .filter_map(|it| Some(it.message_ttl?.value))
            .min())
    }

    /// Whether a message that `queue` dead-letters is kept whatever routing key it has.
    pub(crate) async fn dead_letters_by_any_key(&self, queue: &str) -> bool {
        let (Ok(api), Ok(facts)) = (self.api(), self.facts(queue).await) else {
            return false;
        };
        let Ok(objects) = read_vhost(api).await else {
            return false;
        };
        facts.outcomes().iter().all(|settings| {
            settings.dead_letter_key.is_some()
                || settings.dead_letter_exchange.is_none_or(|name| {
                    objects.exchanges.get(name.value).is_some_and(|exchange| {
                        matches!(exchange.kind, ExchangeKind::Fanout | ExchangeKind::Headers)
                    })
                })
        })
    }

    /// A copy that goes nowhere comes back, and stays parked. One that goes astray is confirmed.
    async fn route(
        &self,
        facts: &QueueFacts,
        target: &PublishTarget,
    ) -> Result<Safety<String>, NoFacts> {
        let PublishTarget::Ladder(exchange) = target else {
            return Ok(Safety::Verified);
        };
        let (api, queue) = (self.api()?, &facts.info.name);
        let holding = Names::of(queue).holding_queue();
        let bindings = api.bindings_from(exchange).await?;
        let mut ends = bindings.iter().map(|it| &it.object.destination);
        if ends
            .any(|end| matches!(end, Destination::Queue(name) if name == queue || *name == holding))
        {
            return Ok(Safety::Verified);
        }
        let objects = read_vhost(api).await?;
        let alternate = objects.exchanges.get(exchange).and_then(|found| {
            Policies::live(&objects, facts.version).alternate_exchange(exchange, found)
        });
        let bound = bindings.first().map(|it| it.object.destination.name());
        Ok(match bound.or(alternate.map(|it| it.value)) {
            Some(other) => Safety::Unsafe(format!(
                "it is not bound to exchange {exchange:?}, which would send them to {other:?}"
            )),
            None => Safety::Verified,
        })
    }

    pub(super) async fn keeps_dead_letters(
        &self,
        facts: &QueueFacts,
        settings: &QueueSettings<'_>,
        cause: Cause,
    ) -> Result<bool, NoFacts> {
        if settings.dead_letter_exchange.is_none() {
            return Ok(false);
        }
        let dead_letters = DeadLetters::of(read_vhost(self.api()?).await?, facts.version);
        let policies = Policies::live(&facts.objects, facts.version);
        Ok(dead_letters.arrive(&facts.info.name, cause, &policies))
    }
}

/// A full `drop-head` queue confirms the new message, and drops its oldest.
fn length(
    facts: &QueueFacts,
    settings: &QueueSettings<'_>,
    counts: Counts,
    load: Load,
) -> Safety<String> {
    if settings.overflow.value != Overflow::DropHead {
        return Safety::Verified;
    }
    // What is unacked counts again when it is handed back.
    let messages = counts.ready + facts.info.unacked.unwrap_or(0);
    let messages = (counts.source != Source::Unknown).then_some(messages);
    let bytes = match messages {
        Some(0) => Some(0),
        _ => facts.info.bytes.filter(|bytes| *bytes > 0),
    };
    let limits = [
        (settings.max_length, messages, load.messages, "message(s)"),
        (settings.max_length_bytes, bytes, load.bytes, "bytes"),
    ];
    let checks = limits.map(|(limit, present, more, unit)| {
        let Some(limit) = limit else {
            return Safety::Verified;
        };
        let drops = format!(
            "it drops its oldest past {} {unit} ({})",
            limit.value, limit.set_by
        );
        match present.map(|present| limit.value.saturating_sub(present)) {
            Some(room) if more <= room => Safety::Verified,
            Some(room) => Safety::Unsafe(format!("{drops}, and has room for {room}, not {more}")),
            None => Safety::Unknown(format!(
                "{drops}, and the broker does not say how full it is"
            )),
        }
    });
    checks.into_iter().collect()
}

fn expiry(settings: &QueueSettings<'_>, counts: Counts) -> Safety<String> {
    let is_consumed = counts.consumers > 0 && counts.ready == 0;
    match settings.message_ttl {
        Some(ttl) if ttl.value < SAFE_TTL || !is_consumed => Safety::Unsafe(format!(
            "it drops a message after {} ({}), and no consumer is sure to take them by then",
            duration::format(ttl.value),
            ttl.set_by
        )),
        _ => Safety::Verified,
    }
}

/// How the whole queue can end, which is no more likely for these messages than for its own.
fn lifetime(facts: &QueueFacts) -> Option<String> {
    let expires = facts.outcomes().iter().find_map(|it| it.expires);
    let queue = facts.queue()?;
    let when = match expires {
        _ if queue.auto_delete => "when its last consumer leaves".to_owned(),
        _ if !queue.durable => "when the broker restarts".to_owned(),
        Some(time) => format!("once it is unused for {}", duration::format(time.value)),
        None => return None,
    };
    Some(format!("it is deleted with its messages {when}"))
}
