//! Publishes and dead-letters through random topologies, and expects what the model predicts.

use std::{collections::BTreeMap, ops::Range};

use futures::{
    FutureExt, StreamExt,
    stream::{BoxStream, SelectAll},
};
use lapin::{
    BasicProperties, Channel,
    message::Delivery,
    options::{BasicAckOptions, BasicConsumeOptions, BasicPublishOptions, BasicRejectOptions},
    types::{AMQPValue, FieldTable},
};
use rehop_core::{BrokerVersion, DeathReason};
use rehop_tests::{PATIENCE, Vhost, table, text};
use rehop_topology::{
    Definitions, Envelope, Policies, Router,
    objects::{Objects, Value},
};
use serde_json::Value as Json;

use super::random::{Dice, Message};

const MESSAGES: usize = 8;
/// Messages times this stays below the 32 stuck dead letters that stop a quorum queue.
const DEATHS_OF_EACH: usize = 3;
const TOPOLOGIES_IN_A_VHOST: usize = 20;
/// More deaths in a row than a topology has queues for.
const LONGEST_WAY: usize = 32;

/// How often each thing happened, to show that the topologies were not all dead ends.
type Tally = BTreeMap<String, usize>;
type Deliveries = SelectAll<BoxStream<'static, (String, Delivery)>>;

#[tokio::test]
async fn the_model_predicts_every_destination_in_20_random_topologies() {
    predicts(0..20).await;
}

#[tokio::test]
#[ignore = "scale"]
async fn the_model_predicts_every_destination_in_200_random_topologies() {
    predicts(1_000..1_200).await;
}

async fn predicts(seeds: Range<u64>) {
    let mut tally = Tally::new();
    for batch in seeds.collect::<Vec<_>>().chunks(TOPOLOGIES_IN_A_VHOST) {
        let vhost = Vhost::new().await;
        let mut finished = Vec::new();
        for &seed in batch {
            finished.push((seed, try_topology(&vhost, seed, &mut tally).await));
        }
        // A copy that the model did not predict has had the later topologies' time to arrive.
        for (seed, (_channel, mut deliveries)) in finished {
            let stray = deliveries.next().now_or_never().flatten();
            assert!(stray.is_none(), "seed {seed}: unpredicted {stray:?}");
        }
    }
    println!("{tally:?}");
    for event in [
        "delivered",
        "rejected",
        "expired",
        "maxlen",
        "delivery_limit",
        "cycle",
        "dropped",
    ] {
        assert!(tally.contains_key(event), "nothing was {event}: {tally:?}");
    }
}

async fn try_topology(vhost: &Vhost, seed: u64, tally: &mut Tally) -> (Channel, Deliveries) {
    let mut dice = Dice::new(seed, vhost);
    let file = dice.definitions();
    vhost
        .management()
        .post("definitions/{vhost}", file.clone())
        .await;
    let definitions = Definitions::parse("random", file.to_string().as_bytes()).unwrap();
    let model = Model::new(
        definitions.vhosts()[0].objects(),
        vhost.version().parse().unwrap(),
    );
    let channel = vhost.channel().await;
    let mut deliveries = consume(&channel, &model).await;

    for number in 0..MESSAGES {
        let message = dice.message();
        let mut moving = Some(publish(&channel, &message, number).await);
        for deaths in 0..=DEATHS_OF_EACH {
            let Some(envelope) = moving.take() else { break };
            let context = format!("seed {seed}, message {number}, {envelope:?} in {file}");
            let expected = model.resting_places(&envelope, tally);
            let mut held = receive(&mut deliveries, &expected, number, &context).await;

            // Copies in one queue cannot be told apart, so only a single one is followed.
            let mut single: Vec<_> = (0..expected.len())
                .filter(|&at| {
                    expected
                        .iter()
                        .filter(|other| other.0 == expected[at].0)
                        .count()
                        == 1
                })
                .collect();
            if deaths < DEATHS_OF_EACH && !single.is_empty() {
                let at = single.swap_remove(dice.below(single.len()));
                let ((queue, envelope), delivery) = (&expected[at], held.remove(at));
                let crash = model.dies_when_requeued(queue) && dice.below(2) == 0;
                let reason = if crash {
                    DeathReason::DeliveryLimit
                } else {
                    DeathReason::Rejected
                };
                if model.never_rests(envelope, queue, &reason, LONGEST_WAY) {
                    assert!(!vhost.at_least(3, 13), "an endless loop: {context}");
                    held.push(delivery);
                } else {
                    // From 4.3 a nack does not count toward the delivery limit.
                    let options = BasicRejectOptions { requeue: crash };
                    delivery.reject(options).await.unwrap();
                    moving = model.die(envelope, queue, &reason, tally);
                }
            }
            for delivery in held {
                delivery.ack(BasicAckOptions::default()).await.unwrap();
            }
        }
    }
    (channel, deliveries)
}

struct Model<'a> {
    objects: &'a Objects,
    policies: Policies<'a>,
    router: Router<'a>,
}

impl<'a> Model<'a> {
    fn new(objects: &'a Objects, version: BrokerVersion) -> Self {
        Self {
            objects,
            policies: Policies::new(objects, version),
            router: Router::new(objects, version),
        }
    }

    /// Why every message in this queue dies at once, if it does.
    fn passes_on(&self, queue: &str) -> Option<DeathReason> {
        let settings = self.policies.queue(queue, &self.objects.queues[queue]);
        (settings.message_ttl.map(|_| DeathReason::Expired))
            .or(settings.max_length.map(|_| DeathReason::MaxLength))
    }

    fn dies_when_requeued(&self, queue: &str) -> bool {
        let settings = self.policies.queue(queue, &self.objects.queues[queue]);
        settings
            .delivery_limit
            .is_some_and(|limit| limit.value == 0)
    }

    fn die(
        &self,
        message: &Envelope,
        queue: &str,
        reason: &DeathReason,
        tally: &mut Tally,
    ) -> Option<Envelope> {
        count(tally, reason.name());
        let dead = self.router.dead_letter(message, queue, reason)?;
        let as_rejected = self
            .router
            .dead_letter(message, queue, &DeathReason::Rejected)?;
        if self.router.route(&as_rejected).contains(&queue)
            && !self.router.route(&dead).contains(&queue)
        {
            count(tally, "cycle");
        }
        Some(dead)
    }

    /// Before 3.13 the broker misses some cycles, and such a death would never end.
    fn never_rests(&self, message: &Envelope, queue: &str, why: &DeathReason, left: usize) -> bool {
        let Some(dead) = self.router.dead_letter(message, queue, why) else {
            return false;
        };
        left == 0
            || self.router.route(&dead).into_iter().any(|next| {
                (self.passes_on(next))
                    .is_some_and(|why| self.never_rests(&dead, next, &why, left - 1))
            })
    }

    /// Each copy that ends up in a queue with a consumer.
    fn resting_places(&self, message: &Envelope, tally: &mut Tally) -> Vec<(&'a str, Envelope)> {
        let queues = self.router.route(message);
        if queues.is_empty() {
            count(tally, "dropped");
        }
        let mut places = Vec::new();
        for queue in queues {
            let Some(reason) = self.passes_on(queue) else {
                count(tally, "delivered");
                places.push((queue, message.clone()));
                continue;
            };
            if let Some(dead) = self.die(message, queue, &reason, tally) {
                places.extend(self.resting_places(&dead, tally));
            }
        }
        places
    }
}

fn count(tally: &mut Tally, event: &str) {
    *tally.entry(event.to_owned()).or_default() += 1;
}

async fn consume(channel: &Channel, model: &Model<'_>) -> Deliveries {
    let mut all = SelectAll::new();
    for queue in model
        .objects
        .queues
        .keys()
        .filter(|queue| model.passes_on(queue).is_none())
    {
        let options = BasicConsumeOptions::default();
        let consumer = channel.basic_consume(
            queue.as_str().into(),
            "".into(),
            options,
            FieldTable::default(),
        );
        let queue = queue.clone();
        all.push(
            consumer
                .await
                .unwrap()
                .map(move |delivery| (queue.clone(), delivery.unwrap()))
                .boxed(),
        );
    }
    all
}

async fn publish(channel: &Channel, message: &Message, number: usize) -> Envelope {
    fn amqp(value: &Json) -> AMQPValue {
        match value {
            Json::Bool(flag) => AMQPValue::Boolean(*flag),
            Json::Number(number) => AMQPValue::LongInt(number.as_i64().unwrap() as i32),
            Json::Array(items) => {
                AMQPValue::FieldArray(items.iter().map(amqp).collect::<Vec<_>>().into())
            }
            other => text(other.as_str().unwrap()),
        }
    }
    let headers = table(
        message
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), amqp(value))),
    );
    let (exchange, key) = (message.exchange.as_str(), message.key.as_str());
    let (body, properties) = (
        number.to_string(),
        BasicProperties::default().with_headers(headers),
    );
    let options = BasicPublishOptions::default();
    let sent = channel.basic_publish(
        exchange.into(),
        key.into(),
        options,
        body.as_bytes(),
        properties,
    );
    sent.await.unwrap().await.unwrap();
    (message.headers.iter()).fold(Envelope::new(exchange, key), |envelope, (name, value)| {
        envelope.with_header(
            name,
            serde_json::from_value::<Value>(value.clone()).unwrap(),
        )
    })
}

/// The delivery of each expected copy, in the same order. Any other delivery fails the test.
async fn receive(
    deliveries: &mut Deliveries,
    expected: &[(&str, Envelope)],
    number: usize,
    context: &str,
) -> Vec<Delivery> {
    let mut held: Vec<_> = expected.iter().map(|_| None).collect();
    for _ in expected {
        let Ok(Some((queue, delivery))) = tokio::time::timeout(PATIENCE, deliveries.next()).await
        else {
            let missing: Vec<_> = expected
                .iter()
                .zip(&held)
                .filter(|(_, got)| got.is_none())
                .collect();
            panic!("no delivery for {missing:?}\n{context}");
        };
        let arrival = (
            queue.as_str(),
            delivery.exchange.as_str(),
            delivery.routing_key.as_str(),
        );
        let place = expected
            .iter()
            .zip(&held)
            .position(|((queue, envelope), got)| {
                got.is_none()
                    && arrival == (*queue, envelope.exchange(), envelope.key())
                    && delivery.data == number.to_string().as_bytes()
            });
        let place = place.unwrap_or_else(|| {
            panic!("unpredicted {arrival:?}: {delivery:?}\nexpected {expected:?}\n{context}")
        });
        held[place] = Some(delivery);
    }
    held.into_iter().flatten().collect()
}
