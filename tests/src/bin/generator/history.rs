//! What other people did to the vhost: their queues, retry loops and policies.

use anyhow::Result;
use lapin::Channel;
use lapin::options::QueueDeclareOptions;
use lapin::types::AMQPValue;
use rehop_tests::{Vhost, table, text};
use serde_json::{Value, json};

use crate::bindings::{bind, declare_exchange};
use crate::ledger::Home;
use crate::message::Route;
use crate::scenario::{LookedAt, Loop, Old, OperatorPolicy, Policy, QueueType, Scenario, Shape};
use crate::traffic::Inflow;
use crate::{DEAD_LETTERS, NEIGHBOUR, OLD, QUEUE};

/// Leads to a hand-written loop's wait queue.
pub(crate) const WAITING: &str = "orders.waiting";
pub(crate) const SHARED_WAIT: &str = "team.wait";
/// Leads from a wait queue, unless the default exchange does.
const BACK: &str = "orders.back";
pub(crate) const OLD_EXCHANGE: &str = "orders.old.in";
/// Dead-letters every message to the old queue.
pub(crate) const FEEDER: &str = "team.jobs";
pub(crate) const LOW_DELIVERY_LIMIT: usize = 3;
const OPERATOR_POLICY: &str = "operator-policies/{vhost}/operator";

pub(crate) fn wait_queue(retry_loop: Loop) -> &'static str {
    if retry_loop.shared {
        SHARED_WAIT
    } else {
        "orders.wait"
    }
}

/// Declares what the file takes for granted.
pub(crate) async fn before_file(scenario: &Scenario, channel: &Channel) -> Result<()> {
    declare_queue(channel, NEIGHBOUR, QueueType::Classic, vec![]).await?;
    if matches!(scenario.queue.shape, Shape::Loop(_)) {
        declare_exchange(channel, WAITING, "fanout").await?;
    }
    let (queue_type, argument) = match scenario.looked_at {
        LookedAt::Lot => return Ok(()),
        LookedAt::AutoDelete => {
            let mut options = QueueDeclareOptions::durable();
            options.auto_delete = true;
            let declaring = channel.queue_declare(DEAD_LETTERS.into(), options, table([]));
            return Ok(declaring.await.map(drop)?);
        }
        LookedAt::Classic => (QueueType::Classic, None),
        LookedAt::Priorities => (QueueType::Classic, Some(("x-max-priority", 5.into()))),
        LookedAt::SingleActive => (
            QueueType::Classic,
            Some(("x-single-active-consumer", true.into())),
        ),
        LookedAt::Quorum => (QueueType::Quorum, None),
        LookedAt::QuorumWithoutLimit => (
            QueueType::Quorum,
            Some(("x-delivery-limit", i32::MAX.into())),
        ),
    };
    declare_queue(channel, DEAD_LETTERS, queue_type, Vec::from_iter(argument)).await
}

/// Declares what refers to the file's queues, and gives the ways in that lead through a wait queue.
pub(crate) async fn after_file(scenario: &Scenario, channel: &Channel) -> Result<Vec<Inflow>> {
    if let Old::DeadLetterTarget { default_exchange } = scenario.old.1 {
        let exchange = if default_exchange { "" } else { OLD_EXCHANGE };
        let arguments = vec![
            ("x-message-ttl", 50.into()),
            ("x-dead-letter-exchange", text(exchange)),
            ("x-dead-letter-routing-key", text(OLD)),
        ];
        declare_queue(channel, FEEDER, QueueType::Classic, arguments).await?;
    }
    match scenario.queue.shape {
        Shape::Loop(retry_loop) => declare_loop(retry_loop, channel).await,
        _ => Ok(Vec::new()),
    }
}

async fn declare_loop(retry_loop: Loop, channel: &Channel) -> Result<Vec<Inflow>> {
    let mut arguments = vec![("x-message-ttl", 400.into())];
    if retry_loop.default_exchange {
        arguments.push(("x-dead-letter-exchange", text("")));
    } else {
        arguments.push(("x-dead-letter-exchange", text(BACK)));
        declare_exchange(channel, BACK, "direct").await?;
        bind(channel, QUEUE, BACK, QUEUE).await?;
        bind(channel, NEIGHBOUR, BACK, NEIGHBOUR).await?;
    }
    let inflow = |key, home| Inflow {
        route: Route::new(WAITING, key),
        homes: [home].into(),
        waits: true,
    };
    let mut inflows = vec![inflow(QUEUE, Home::Queue); 3];
    if retry_loop.shared {
        inflows.push(inflow(NEIGHBOUR, Home::Neighbour));
    } else {
        arguments.push(("x-dead-letter-routing-key", text(QUEUE)));
    }
    let wait = wait_queue(retry_loop);
    declare_queue(channel, wait, retry_loop.wait_type, arguments).await?;
    bind(channel, wait, WAITING, "").await?;
    Ok(inflows)
}

async fn declare_queue(
    channel: &Channel,
    name: &str,
    queue_type: QueueType,
    mut arguments: Vec<(&str, AMQPValue)>,
) -> Result<()> {
    arguments.push(("x-queue-type", text(queue_type.name())));
    let options = QueueDeclareOptions::durable();
    let declaring = channel.queue_declare(name.into(), options, table(arguments));
    Ok(declaring.await.map(drop)?)
}

pub(crate) async fn set_policies(scenario: &Scenario, vhost: &Vhost) {
    if let Some(choice) = scenario.policy {
        let body = match choice {
            Policy::HostedDefault => {
                let definition = json!({"max-length": 8_000_000, "overflow": "reject-publish"});
                policy(".*", 1, definition)
            }
            Policy::Outranking => policy("^orders$", 200, json!({"max-length": 1_000_000})),
            Policy::DelayedRetry => {
                let definition = json!({"delayed-retry-type": "all", "delayed-retry-min": 2000});
                policy(r"\.(parked|dead)$", 1, definition)
            }
        };
        vhost.management().put("policies/{vhost}/team", body).await;
    }
    if let Some(choice) = scenario.operator_policy {
        let (pattern, definition) = match choice {
            OperatorPolicy::IdleExpiry => (".*", json!({"expires": 2_419_200_000_u64})),
            OperatorPolicy::LowDeliveryLimit => (
                "^(orders|team)",
                json!({"delivery-limit": LOW_DELIVERY_LIMIT}),
            ),
            OperatorPolicy::ShortTtl => ("^orders$", json!({"message-ttl": 1000})),
        };
        let body = policy(pattern, 0, definition);
        vhost.management().put(OPERATOR_POLICY, body).await;
    }
}

/// Ends the short TTL, which could send a probe to the parking lot.
pub(crate) async fn end_short_ttl(scenario: &Scenario, vhost: &Vhost) {
    if scenario.operator_policy == Some(OperatorPolicy::ShortTtl) {
        vhost.management().delete(OPERATOR_POLICY).await;
    }
}

fn policy(pattern: &str, priority: u32, definition: Value) -> Value {
    json!({"pattern": pattern, "priority": priority, "apply-to": "queues", "definition": definition})
}
