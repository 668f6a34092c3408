//! A moved message is what it was, or it does not move.

use lapin::types::AMQPValue;
use rehop_broker::{Outgoing, Publisher};
use rehop_tests::{User, Vhost, header, persistent, table, text};
use rehop_topology::MigrationPhase;

use super::support::*;

const OLD: &str =
    "queues: {q: {type: classic, parking: false, bindings: [{exchange: amq.fanout}]}}";
const NEW: &str = "queues: {q: {bindings: [{exchange: amq.fanout}]}}";

async fn publish_signed(user: &User, number: u64) {
    let message = Outgoing::new("amq.fanout", "", number.to_string().into_bytes());
    let message = message.with_properties(persistent().with_user_id(user.name.as_str().into()));
    let publisher = Publisher::new(user.url.parse().unwrap(), "signing");
    publisher.publish(message).await.unwrap();
}

#[tokio::test]
async fn another_users_id_stays_or_the_queue_does() {
    let vhost = Vhost::new().await;
    apply(&vhost, OLD).await;
    let user = vhost.user("", ".*", ".*", ".*").await;
    publish_numbers(&vhost, "amq.fanout", "", 0..3).await;
    publish_signed(&user, 3).await;
    publish_numbers(&vhost, "amq.fanout", "", 4..6).await;
    let before = objects(&vhost).await.queues["q"].clone();

    let undone = rehop(&vhost, &MIGRATE, NEW).run().await.exits(1);
    undone.says("was undone").says("`impersonator`");
    assert_eq!(objects(&vhost).await.queues["q"], before);

    let trusted = vhost
        .user("management,impersonator", ".*", ".*", ".*")
        .await;
    let migrating = rehop(&vhost, &MIGRATE, NEW).env("REHOP_URL", &trusted.url);
    let migrating = migrating.env("REHOP_MANAGEMENT_URL", &trusted.management_url);
    migrating.run().await.success();
    let messages = vhost.drain("q").await;
    assert_eq!(numbers(&messages), [0, 1, 2, 3, 4, 5]);
    let signed = messages[3].properties.user_id();
    assert_eq!(signed, &Some(user.name.as_str().into()));
}

#[tokio::test]
async fn one_that_has_no_queue_left_to_stay_in_moves_with_a_warning() {
    let vhost = Vhost::new().await;
    apply(&vhost, OLD).await;
    let user = vhost.user("", ".*", ".*", ".*").await;
    stop_migration_at(&vhost, NEW, MigrationPhase::MoveBack).await;
    publish_signed(&user, 0).await;

    let finished = rehop(&vhost, &MIGRATE, NEW).run().await.exits(1);
    finished.says("1 message of queue q could neither stay nor move unchanged");
    assert_no_drift(&vhost, NEW).await;
    let message = vhost.take("q").await;
    assert_eq!(header(&message, "rehop-user-id"), Some(&text(&user.name)));
}

#[tokio::test]
async fn a_property_that_is_not_text_is_not_rewritten() {
    let vhost = Vhost::new().await;
    apply(&vhost, OLD).await;
    let pika = |code: &str| {
        let start = "import sys, pika\n\
             channel = pika.BlockingConnection(pika.URLParameters(sys.argv[1])).channel()\n\
             channel.confirm_delivery()\n";
        let script = format!("{start}{code}");
        rehop_tests::Cli::program(rehop_tests::python()).args(["-c", &script, vhost.url()])
    };
    let publish =
        r"channel.basic_publish('', 'q', 'm', pika.BasicProperties(correlation_id=b'\xff'))";
    pika(publish).run().await.success();

    let undone = rehop(&vhost, &MIGRATE, NEW).run().await.exits(1);
    undone.says("was undone").says("not UTF-8");
    let read = pika("print(channel.basic_get('q')[1].correlation_id)")
        .run()
        .await;
    read.success().says(r"b'\xff'");
}

#[tokio::test]
async fn headers_that_fill_a_frame_move_without_rehops_own() {
    let vhost = Vhost::new().await;
    apply(&vhost, OLD).await;
    let padding = AMQPValue::LongString(vec![b'x'; 131_000].into());
    let properties = persistent().with_headers(table([("pad", padding)]));
    vhost.publish_with("", "q", "m", properties.clone()).await;

    let classic = "queues: {q: {type: classic, bindings: [{exchange: amq.fanout}]}}";
    rehop(&vhost, &MIGRATE, classic).run().await.success();
    assert!(vhost.take("q").await.properties == properties);
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_that_would_expire_on_the_way_undo_the_migration() {
    let vhost = Vhost::new().await;
    apply(&vhost, OLD).await;
    let mut consumer = Plain::on(&vhost, "q").await;
    let before = objects(&vhost).await;
    let yaml = OLD.replace("classic", "quorum");
    let mut migrating = rehop(&vhost, &MIGRATE, &yaml).spawn();
    while migrating.is_running() {
        let properties = persistent().with_expiration("30000".into());
        vhost.publish_with("amq.fanout", "", "m", properties).await;
        consumer.next().await.ack(Default::default()).await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    let undone = migrating.wait().await.exits(1);
    undone
        .says("was undone")
        .says("expiration of under a minute");
    assert_eq!(objects(&vhost).await, before);
}

#[tokio::test]
async fn what_expires_in_the_holding_queue_is_parked_as_its_queues() {
    let vhost = Vhost::new().await;
    apply(&vhost, OLD).await;
    stop_migration_at(&vhost, NEW, MigrationPhase::ProveOldEmpty).await;
    let properties = persistent().with_expiration("1".into());
    vhost.publish_with("amq.fanout", "", "m", properties).await;
    vhost.wait_for_depth("q.parked", 1).await;
    let expired = vhost.cli(&["parked", "list", "q", "--reason", "expired"]);
    expired.run().await.success().says("1 of 1");
}
