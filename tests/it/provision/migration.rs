//! A classic queue becomes a quorum queue, in use and under kills.

use std::{
    collections::{BTreeSet, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use lapin::types::AMQPValue;
use rehop_consumer::{Consumer, HandlerError, Message, Queue, handler};
use rehop_core::{Journey, Route};
use rehop_tests::{Vhost, eventually_within, persistent, table};
use rehop_topology::{ApplyProgress, MigrationPhase as Phase};
use tokio_util::sync::CancellationToken;

use super::support::*;

const PHASES: [Phase; 11] = [
    Phase::DeclareHolding,
    Phase::MoveOut,
    Phase::RebindOut,
    Phase::ProveOldEmpty,
    Phase::DeleteOld,
    Phase::DeclareNew,
    Phase::MoveBack,
    Phase::RebindBack,
    Phase::ProveHoldingEmpty,
    Phase::DeleteHolding,
    Phase::CleanUp,
];
/// The last phase is over too soon for a signal.
const KILLS: &[Phase] = PHASES.split_at(10).0;
const WINDOW: usize = 256;
const LONG: Duration = Duration::from_secs(600);

fn orders(kind: &str) -> String {
    format!(
        "
        exchanges: {{events: {{type: topic}}}}
        queues:
          orders:
            type: {kind}
            bindings: [{{exchange: events, key: order.*}}]
            retry: {{delays: [300ms, 1h]}}"
    )
}

/// A classic ladder with numbered messages: `0..side` wait on rung 2 after two failures, the next
/// `side` are parked, and the backlog follows. Another team has a binding to the queue.
async fn classic_in_use(side: u64, backlog: u64) -> Vhost {
    let vhost = Vhost::new().await;
    apply(&vhost, &orders("classic")).await;
    bind(
        &vhost,
        "amq.headers",
        "orders",
        "",
        table([("tenant", AMQPValue::ShortInt(7))]),
    )
    .await;
    publish_numbers(&vhost, "events", "order.failing", 0..side).await;
    let mut consumer = Plain::on(&vhost, "orders").await;
    for _ in 0..2 * side {
        consumer.reject_next().await;
    }
    vhost.wait_for_depth("orders.retry.2.1h", side as u32).await;
    consumer.close().await;
    let expiring =
        (side..2 * side).map(|n| (n.to_string(), persistent().with_expiration("0".into())));
    vhost.publish_all("events", "order.stale", expiring).await;
    vhost.wait_for_depth("orders.parked", side as u32).await;
    publish_numbers(
        &vhost,
        "events",
        "order.created",
        2 * side..2 * side + backlog,
    )
    .await;
    vhost
}

fn first_sightings(numbers: Vec<u64>) -> Vec<u64> {
    let mut seen = HashSet::new();
    numbers
        .into_iter()
        .filter(|number| seen.insert(*number))
        .collect()
}

/// Checks the new objects, the other team's binding, the rung and the parking lot.
async fn assert_ladder_came_along(vhost: &Vhost, side: u64) {
    let mut live = objects(vhost).await;
    let theirs = live
        .bindings
        .extract_if(.., |binding| binding.source == "amq.headers");
    assert_eq!(
        theirs
            .map(|binding| binding.arguments["tenant"].as_integer())
            .collect::<Vec<_>>(),
        [Some(7)]
    );
    assert_eq!(&live, topology(&orders("quorum")).objects());

    for (queue, first, attempts, key) in [
        ("orders.retry.2.1h", 0, 2, "order.failing"),
        ("orders.parked", side, 0, "order.stale"),
    ] {
        let messages = vhost.drain(queue).await;
        let found: BTreeSet<_> = numbers(&messages).into_iter().collect();
        assert_eq!(found, (first..first + side).collect(), "{queue}");
        for message in messages {
            let route = Route::new(message.exchange.as_str(), message.routing_key.as_str());
            let journey = Journey::read("orders", route, message.properties.headers().as_ref());
            assert_eq!(journey.failed_attempts(), Some(attempts), "{queue}");
            assert_eq!(journey.origin(), &Route::new("events", key), "{queue}");
        }
    }
}

/// The middleware, slow enough to leave a backlog, and failing every fifth message once.
fn consume(
    vhost: &Vhost,
    handled: Arc<Mutex<Vec<u64>>>,
    stop: CancellationToken,
) -> tokio::task::JoinHandle<()> {
    let handle = move |message: Message| {
        let handled = Arc::clone(&handled);
        async move {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let number = number(message.body());
            assert_eq!(
                (message.exchange(), message.routing_key()),
                ("events", "order.created")
            );
            if number.is_multiple_of(5) && message.attempt() == 1 {
                return Err(HandlerError::from(std::io::Error::other("flaky")));
            }
            handled.lock().unwrap().push(number);
            Ok(())
        }
    };
    let queue = Queue::from_topologies(&[topology(&orders("quorum"))], "orders").unwrap();
    let consumer = Consumer::new(vhost.broker()).queue(queue.concurrency(2), handler(handle));
    tokio::spawn(async move { consumer.run_until(stop.cancelled_owned()).await.unwrap() })
}

async fn migrate_in_use(side: u64, backlog: u64, kills: &[Phase]) {
    let vhost = classic_in_use(side, backlog).await;
    let (handled, stop) = (Arc::default(), CancellationToken::new());
    let consuming = consume(&vhost, Arc::clone(&handled), stop.clone());
    let traffic = Traffic::start(&vhost, "events", "order.created", 2 * side + backlog);
    rehop_tests::until("the consumer to work", async || {
        !handled.lock().unwrap().is_empty()
    })
    .await;

    let started = std::time::Instant::now();
    let migrate = || rehop(&vhost, &["apply", "--migrate", "--yes"], &orders("quorum"));
    for phase in kills {
        let running = migrate().spawn();
        let line = format!("orders: {phase}");
        let waiting = async {
            while !running.stderr().contains(&line) {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::time::timeout(LONG, waiting).await.unwrap();
        let ended = running.kill().await;
        assert_eq!(ended.code, None, "too late at {phase}: {}", ended.stderr);
    }
    migrate().spawn().wait_within(LONG).await.success();
    let took = started.elapsed();

    let mut missing = traffic.stop().await;
    missing.extend(2 * side..2 * side + backlog);
    stop.cancel();
    consuming.await.unwrap();
    let (confirmed, mut found) = (missing.len(), 0);
    let mut batch: Vec<u64> = std::mem::take(&mut handled.lock().unwrap());
    eventually_within(LONG, "every confirmed message", async || {
        batch.extend(numbers(&vhost.drain("orders").await));
        found += batch.len();
        batch
            .drain(..)
            .for_each(|number| _ = missing.remove(&number));
        missing.is_empty().then_some(())
    })
    .await;
    assert_ladder_came_along(&vhost, side).await;
    let (kills, copies) = (kills.len(), found - confirmed);
    // Each kill and each cancelled consumer may repeat a window, and each move of a binding a few.
    assert!(copies <= (kills + 1) * WINDOW, "{copies} copies");
    println!(
        "{}: {confirmed} confirmed, {kills} kills, 0 lost, {copies} copies, {took:.0?}",
        vhost.version()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_in_use_loses_nothing_when_the_apply_is_killed_at_each_step() {
    migrate_in_use(20, 1_000, KILLS).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scale"]
async fn fifty_thousand_messages_are_migrated_in_use() {
    migrate_in_use(1_000, 50_000, &[]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scale"]
async fn fifty_thousand_messages_are_migrated_in_use_with_a_kill_at_each_step() {
    migrate_in_use(1_000, 50_000, KILLS).await;
}

/// A signal lands some time after a phase has begun, and can miss a short one. Unwinding from the
/// progress callback stops the apply at exactly its start.
#[tokio::test(flavor = "multi_thread")]
async fn the_backlog_keeps_its_order_and_keys_when_the_apply_stops_before_each_step() {
    const BACKLOG: u64 = 800;
    let vhost = classic_in_use(5, BACKLOG).await;
    let traffic = Traffic::start(&vhost, "events", "order.created", 10 + BACKLOG);
    for stop_at in PHASES {
        let provisioner = provisioner(&vhost).with_migrate(true).with_progress(move |progress| {
            if matches!(progress, ApplyProgress::Migrating { queue: "orders", phase, .. } if phase == stop_at) {
                std::panic::resume_unwind(Box::new(()));
            }
        });
        let applying =
            tokio::spawn(async move { provisioner.apply(&topology(&orders("quorum"))).await });
        let ended = applying.await;
        assert!(ended.is_err(), "{stop_at} was never reached: {ended:?}");

        let plain = plan(&vhost, &orders("quorum")).await;
        assert!(
            !plain.conflicts().is_empty(),
            "an apply without --migrate would go on at {stop_at}"
        );
    }
    provisioner(&vhost)
        .with_migrate(true)
        .apply(&topology(&orders("quorum")))
        .await
        .unwrap();

    let confirmed = traffic.stop().await;
    let messages = vhost.drain("orders").await;
    assert!(
        messages
            .iter()
            .all(|message| message.routing_key.as_str() == "order.created")
    );
    let order = first_sightings(numbers(&messages));
    let (backlog, later) = order.split_at(BACKLOG as usize);
    assert_eq!(backlog, (10..10 + BACKLOG).collect::<Vec<_>>());
    assert_eq!(later.iter().copied().collect::<BTreeSet<_>>(), confirmed);
    assert_ladder_came_along(&vhost, 5).await;
}
