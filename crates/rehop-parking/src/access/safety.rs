//! Whether a look is safe and sees the whole lot, and how it must go about it.

use lapin::{
    options::BasicConsumeOptions,
    types::{AMQPValue, FieldTable},
};
use rehop_broker::{RefusalKind, admin::Action};
use rehop_core::{BrokerVersion, Names, Safety, text::escape};
use rehop_model::{objects::QueueKind, routing::Cause};
use tokio::time::Instant;

use super::{
    LotSession, STATISTICS_LAG, Source,
    facts::{NoFacts, QueueFacts},
    fitted,
    session::POLL,
};
use crate::{Error, error::Result};

const NEITHER_TYPE: &str = "it is not a quorum or classic queue";

/// How messages are taken and handed back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Method {
    /// By consumers, and by closing the channel, which keeps the order on every version.
    #[default]
    ConsumeAndClose,
    /// From RabbitMQ 4.3 a close counts as a failed delivery, and a requeue does not.
    ConsumeAndRequeue,
    /// One by one, since an auto-delete queue ends with its last consumer. Classic queues only.
    GetAndClose,
}

impl LotSession {
    /// An unfinished migration has some or all of the messages in its holding queue.
    pub(super) async fn check_not_migrating(&mut self) -> Result<()> {
        let holding = Names::of(self.queue()).holding_queue();
        // RabbitMQ 3 ends the connection where it would name such a queue in a refusal.
        if let Some(api) = self.lot.management.as_ref().filter(|_| !holding.is_ascii())
            && let Ok(None) = api.queue(&holding).await
        {
            return Ok(());
        }
        let exists = match self.declare_passively(&holding).await {
            Ok(found) => found.is_some(),
            Err(error) if error.refusal() == Some(RefusalKind::AccessRefused) => {
                match &self.lot.management {
                    Some(api) => match api.queue(&holding).await {
                        Ok(found) => found.is_some(),
                        Err(_) if api.is_guessed() => false,
                        Err(error) => return self.require(unknown(&error.into())),
                    },
                    None => false,
                }
            }
            Err(error) => return Err(error),
        };
        match exists {
            true => Err(Error::Migrating {
                queue: self.queue().to_owned(),
                holding,
            }),
            false => Ok(()),
        }
    }

    pub(super) async fn check_look(&mut self) -> Result<Method> {
        let facts = match self.facts(self.queue()).await {
            Ok(facts) => facts,
            Err(why) => return self.check_look_without_facts(&why).await,
        };
        let method = method(&facts).map_err(|why| self.unsupported(why))?;
        self.keeps_order = facts
            .queue()
            .is_some_and(|it| it.kind == QueueKind::Classic);
        if self.lot.lot.as_rung().is_some() {
            // Messages come and go by themselves, so none is missed by being out of sight.
            let kept = self.rung_keeps_messages(&facts).await;
            self.require(
                kept.unwrap_or_else(|why| unknown(&why))
                    .and(delayed_retry(&facts)),
            )?;
            return Ok(method);
        }
        self.require(delivery_limit(&facts).and(delayed_retry(&facts)))?;
        self.wait_until_none_is_hidden(facts).await?;
        Ok(method)
    }

    /// At its delivery limit a rung sends a message back early, by the way that it does at its time.
    async fn rung_keeps_messages(&self, facts: &QueueFacts) -> Result<Safety<String>, NoFacts> {
        let limit = delivery_limit(facts);
        for settings in facts.outcomes().iter().filter(|_| !limit.is_verified()) {
            if !self
                .keeps_dead_letters(facts, settings, Cause::DeliveryLimit)
                .await?
            {
                return Ok(limit);
            }
        }
        Ok(Safety::Verified)
    }

    async fn check_look_without_facts(&mut self, why: &NoFacts) -> Result<Method> {
        match why {
            // rehop declares its own lots with a limit that no look reaches.
            NoFacts::NoApi
                if self.lot.lot.work_queue().is_some() && self.lot.lot.as_rung().is_none() => {}
            _ => self.require(unknown(why))?,
        }
        let may_be_4_3 = BrokerVersion::V4_3.may_be_reached_by(self.connection().server().version);
        self.lot.warned.call_once(|| {
            let hidden = match may_be_4_3 {
                true => ", and messages in delayed retry or in a migration may be left out",
                false => "",
            };
            let queue = escape(self.queue());
            let why = why.to_string();
            let why = escape(&why);
            tracing::warn!("the delivery limit of {queue} was not checked{hidden}: {why}");
        });
        self.keeps_order = !self.is_quorum().await?;
        Ok(match !self.keeps_order {
            false => Method::GetAndClose,
            true if may_be_4_3 => Method::ConsumeAndRequeue,
            true => Method::ConsumeAndClose,
        })
    }

    /// AMQP does not tell a queue's type, but the broker names it as it refuses a stream's
    /// argument. It does so before the consumer exists. A stream refuses for want of a prefetch.
    async fn is_quorum(&mut self) -> Result<bool> {
        let mut arguments = FieldTable::default();
        arguments.insert("x-stream-offset".into(), AMQPValue::LongLongInt(0));
        let queue = fitted(self.queue());
        let action = Action::new("read queue", self.queue());
        let consuming = self.admin.request(action, async |channel| {
            let options = BasicConsumeOptions::default();
            (channel.basic_consume(queue, "".into(), options, arguments)).await
        });
        match consuming.await.map_err(Error::from) {
            Err(Error::Refused { source, .. })
                if source.kind == RefusalKind::PreconditionFailed =>
            {
                match source.text.contains("x-stream-offset") {
                    true => Ok(source.text.ends_with("rabbit_quorum_queue")),
                    false => Err(self.unsupported(NEITHER_TYPE)),
                }
            }
            Err(error) => Err(error),
            Ok(_) => Err(self.unsupported(NEITHER_TYPE)),
        }
    }

    /// Only the statistics count what is delayed, or held without a consumer. They lag, so a
    /// difference must last before it is believed.
    async fn wait_until_none_is_hidden(&mut self, mut facts: QueueFacts) -> Result<()> {
        let start = Instant::now();
        loop {
            let counts = self.lot_counts().await?;
            let (ready, info) = (counts.ready, &facts.info);
            let delays = facts.may_delay(&["all", "failed", "returned"]);
            let hidden = match delays || info.delayed > Some(0) {
                true => info.total.map(|total| total.saturating_sub(ready)),
                false if ready == 0 && counts.source == Source::Queue => info.total.or(Some(0)),
                false => Some(0),
            };
            let is_overdue = start.elapsed() >= self.patience(STATISTICS_LAG * 2);
            // What was parked and delayed a moment ago is in no count yet.
            let may_be_early = delays && ready == 0 && start.elapsed() < STATISTICS_LAG;
            match hidden {
                Some(0) if !may_be_early || is_overdue => {
                    if let Some(held @ 1..) = info.unacked.filter(|_| info.total > Some(ready)) {
                        let queue = self.queue();
                        tracing::warn!(
                            "another client may hold {held} more message(s) of {queue:?}"
                        );
                    }
                    return Ok(());
                }
                // Without statistics, all that can be refused is to call it empty.
                None if is_overdue && ready > 0 => return Ok(()),
                count if is_overdue => {
                    let queue = self.queue().to_owned();
                    return Err(Error::Hidden { queue, count });
                }
                _ => self.pause(POLL * 3).await?,
            }
            match self.facts(self.queue()).await {
                Ok(newer) => facts = newer,
                Err(why) => return self.require(unknown(&why)),
            }
        }
    }

    fn require(&self, safety: Safety<String>) -> Result<()> {
        match safety.require() {
            Err(why) if !self.lot.accepts_unsafe_look => Err(Error::UnsafeToLook {
                queue: self.queue().to_owned(),
                why,
            }),
            _ => Ok(()),
        }
    }

    fn unsupported(&self, why: &'static str) -> Error {
        let queue = self.queue().to_owned();
        Error::Unsupported { queue, why }
    }
}

/// Whether a consumer and a close see all of the queue, and can cost it no message.
pub(super) fn allows_plain_look(facts: &QueueFacts) -> bool {
    method(facts).is_ok_and(|method| method != Method::GetAndClose)
        && delivery_limit(facts).is_verified()
        && !facts.may_delay(&["all", "failed", "returned"])
}

fn method(facts: &QueueFacts) -> Result<Method, &'static str> {
    let queue = facts.queue().ok_or(NEITHER_TYPE)?;
    if queue.arguments.get("x-single-active-consumer") == Some(&true.into()) {
        return Err("it allows a single active consumer");
    }
    let may_be_4_3 = BrokerVersion::V4_3.may_be_reached_by(facts.version);
    match queue.kind {
        QueueKind::Classic if queue.auto_delete => Ok(Method::GetAndClose),
        QueueKind::Quorum if may_be_4_3 && !facts.may_delay(&["returned"]) => {
            Ok(Method::ConsumeAndRequeue)
        }
        QueueKind::Classic | QueueKind::Quorum => Ok(Method::ConsumeAndClose),
        _ => Err(NEITHER_TYPE),
    }
}

/// A look can count as a delivery, and a quorum queue drops a message at its delivery limit.
fn delivery_limit(facts: &QueueFacts) -> Safety<String> {
    let lowest = (facts.outcomes().iter())
        .filter_map(|settings| settings.reachable_delivery_limit())
        .min_by_key(|limit| limit.value);
    match lowest {
        Some(limit) => Safety::Unsafe(format!(
            "a look can count as a delivery, and its delivery limit is {} ({})",
            limit.value, limit.set_by
        )),
        None => Safety::Verified,
    }
}

/// Type `failed` delays what a close hands back, and `returned` what a requeue does.
fn delayed_retry(facts: &QueueFacts) -> Safety<String> {
    match facts.may_delay(&["all"])
        || facts.may_delay(&["failed"]) && facts.may_delay(&["returned"])
    {
        true => Safety::Unsafe("its delayed retry would hide all that is handed back".to_owned()),
        false => Safety::Verified,
    }
}

fn unknown(why: &NoFacts) -> Safety<String> {
    Safety::Unknown(format!("its delivery limit cannot be known: {why}"))
}
