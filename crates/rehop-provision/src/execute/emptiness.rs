//! Proof that queues hold nothing.
//!
//! AMQP counts only ready messages. The statistics count all, but they are seconds old and do not
//! say how old. So the proof adds or cancels a consumer and waits for the number of consumers in
//! the statistics to change, which shows that a new sample has come in. Of two new samples in a
//! row, the second was taken after the first had been seen, and so after the proof began. Asking
//! that both are empty also catches a message that passed from unacked to pending, two counts that
//! the broker collects at different moments.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rehop_broker::Backoff;
use rehop_core::Safety;
use tokio::time::Instant;

use super::{Context, consumers::QueueConsumers};
use crate::{QueueLoad, Result, observe};

/// The broker samples every 5 s unless it is told otherwise, and some are told 60 s.
pub(super) const SAMPLE_LIMIT: Duration = Duration::from_secs(150);
/// Someone else's change of the consumers can undo the proof's without that showing.
const ASK_AGAIN: Duration = Duration::from_secs(20);
/// The most that a proof leaves on one queue.
pub(super) const MOST_CONSUMERS: usize = 3;

/// Whether a queue is empty; if not provably so, what it holds or what is not known.
pub(super) type Emptiness = Safety<String>;

/// The samples of one queue so far.
struct Samples {
    consumers: Option<u64>,
    seen: u32,
    empty_in_a_row: u32,
    since: Instant,
    /// When the proof last changed the consumers, if it has since the last sample.
    asked: Option<Instant>,
}

/// `Verified` means that a queue was empty at some time since the call. From the call on it has
/// one of `consumers`, so that the caller learns of later arrivals.
pub(super) async fn prove(
    context: Context<'_>,
    consumers: &QueueConsumers<'_>,
    queues: &BTreeSet<String>,
) -> Result<BTreeMap<String, Emptiness>> {
    let api = context.api()?;
    let first = observe::statistics(api, queues).await?;
    let shown = |queue: &String| first.get(queue).and_then(|load| load.consumers);
    if queues.iter().all(|queue| shown(queue).is_none()) && !api.collects_statistics().await? {
        let unknown = Safety::Unknown("the broker gives no statistics".to_owned());
        return Ok((queues.iter().map(|it| (it.clone(), unknown.clone()))).collect());
    }
    let mut open: BTreeMap<_, _> = (queues.iter())
        .map(|queue| (queue.clone(), Samples::after(shown(queue))))
        .collect();
    let mut verdicts = BTreeMap::new();
    let mut pauses = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
    while !open.is_empty() {
        for (queue, samples) in &mut open {
            let verdict = ask_for_sample(context, consumers, queue, samples).await?;
            verdicts.extend(verdict.map(|verdict| (queue.clone(), verdict)));
        }
        context.pause(pauses.next_pause()).await?;
        for (queue, load) in observe::statistics(api, queues).await? {
            if let Some(verdict) = open.get_mut(&queue).and_then(|it| it.add(load)) {
                verdicts.entry(queue).or_insert(verdict);
            }
        }
        open.retain(|queue, _| !verdicts.contains_key(queue));
    }
    Ok(verdicts)
}

/// [`prove`] for one queue.
pub(super) async fn prove_one(
    context: Context<'_>,
    consumers: &QueueConsumers<'_>,
    queue: &str,
) -> Result<Emptiness> {
    let verdicts = prove(context, consumers, &BTreeSet::from([queue.to_owned()])).await?;
    Ok(verdicts.into_values().collect())
}

/// Makes the number of consumers differ from the last sample's, or says why no sample will come.
async fn ask_for_sample(
    context: Context<'_>,
    consumers: &QueueConsumers<'_>,
    queue: &str,
    samples: &mut Samples,
) -> Result<Option<Emptiness>> {
    if samples.since.elapsed() > SAMPLE_LIMIT {
        let reason = format!("the broker gave no new statistics of it in {SAMPLE_LIMIT:?}");
        return Ok(Some(Safety::Unknown(reason)));
    }
    let Some(depth) = context.session.look_at(queue).await? else {
        let reason = "someone else has deleted it".to_owned();
        return Ok(Some(Safety::Unknown(reason)));
    };
    let own = consumers.count(queue).await;
    // With a single active consumer, AMQP counts that one alone, and the statistics count all.
    let is_as_sampled = depth.consumers >= own && Some(depth.consumers) == samples.consumers;
    if is_as_sampled || samples.asked.is_none_or(|at| at.elapsed() > ASK_AGAIN) {
        samples.asked = Some(Instant::now());
        match own < MOST_CONSUMERS as u64 {
            true => consumers.add(queue).await?,
            false => drop(consumers.cancel_one(queue).await?),
        }
    }
    Ok(None)
}

impl Samples {
    fn after(consumers: Option<u64>) -> Self {
        Self {
            consumers,
            seen: 0,
            empty_in_a_row: 0,
            since: Instant::now(),
            asked: None,
        }
    }

    /// The verdict, if this is a new sample and decides it.
    fn add(&mut self, load: QueueLoad) -> Option<Emptiness> {
        let is_whole = load.ready.and(load.unacked).and(load.consumers).is_some();
        if !is_whole || load.consumers == self.consumers {
            return None;
        }
        (self.consumers, self.since, self.asked) = (load.consumers, Instant::now(), None);
        self.seen += 1;
        if load.is_empty() {
            self.empty_in_a_row += 1;
            return (self.empty_in_a_row == 2).then_some(Safety::Verified);
        }
        let load = QueueLoad {
            consumers: None,
            ..load
        };
        // The first may be from before the proof began.
        (self.seen > 1).then(|| Safety::Unsafe(format!("it has {load}")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The verdict on these samples: the number of consumers, and the total of messages.
    fn verdict(samples: &[(u64, Option<u64>)]) -> Option<Emptiness> {
        let mut seen = Samples::after(Some(0));
        samples.iter().find_map(|(consumers, total)| {
            let queue = json!({
                "name": "q", "type": "quorum", "consumers": consumers, "messages": total,
                "messages_ready": 0, "messages_unacknowledged": 0, "messages_dlx": 0,
            });
            seen.add(QueueLoad::of(&serde_json::from_value(queue).unwrap()))
        })
    }

    #[test]
    fn only_two_new_samples_with_a_total_of_zero_prove_a_queue_empty() {
        let (none, ten) = (Some(0), Some(10));
        assert_eq!(verdict(&[(0, none), (1, none), (1, none)]), None);
        assert_eq!(verdict(&[(1, none), (2, none)]), Some(Safety::Verified));
        assert_eq!(verdict(&[(1, ten), (2, none)]), None);
        let hidden = "it has 0 messages ready, 10 in delayed retry".to_owned();
        assert_eq!(
            verdict(&[(1, none), (2, ten)]),
            Some(Safety::Unsafe(hidden))
        );
        assert!(!verdict(&[(1, None), (2, None)]).unwrap().is_verified());
    }
}
