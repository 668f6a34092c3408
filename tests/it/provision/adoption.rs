//! `--adopt`, and ladders for queues that are in use.

use rehop_tests::{Vhost, until};

use super::support::*;

#[tokio::test]
async fn what_is_adopted_under_traffic_stays_as_it_is_and_can_be_pruned() {
    let vhost = Vhost::new().await;
    let file = "
exchanges: {events: {type: topic}, spare: {type: fanout}}
defaults: {type: classic, parking: false}
policies: {cap: {pattern: '^unused$', definition: {max-length: 9}}}
queues:
  orders: {bindings: [{exchange: events, key: order}]}
  unused: {bindings: [{exchange: events, key: other}]}";
    apply(&vhost, file).await;
    let before = objects(&vhost).await;
    let (owned, adopt) = (format!("owner: shop{file}"), ["apply", "--adopt"]);
    rehop(&vhost, &adopt, file)
        .run()
        .await
        .exits(1)
        .says("needs an `owner`");

    let traffic = Traffic::start(&vhost, "events", "order", 0);
    let adopted = rehop(&vhost, &adopt, &owned).run().await.success();
    adopted.says("queue orders: adopt it for shop");
    let sent = Vec::from_iter(traffic.stop().await);
    assert_eq!(numbers(&vhost.drain("orders").await), sent);
    assert_eq!(objects(&vhost).await, before);
    rehop(&vhost, &["plan", "--adopt", "--exit-code"], &owned)
        .run()
        .await
        .success();

    let exported = vhost.cli(&["export"]).run().await.success();
    assert!(exported.stdout.contains("owner: shop") && !exported.stdout.contains("rehop.owners"));
    let restorable = vhost
        .cli(&["export", "--definitions"])
        .run()
        .await
        .success();
    assert!(restorable.stdout.contains("rehop.owners"));

    let less = "owner: shop
exchanges: {events: {type: topic}}
queues: {orders: {type: classic, parking: false, bindings: [{exchange: events, key: order}]}}";
    assert!(plan(&vhost, less).await.has_drift());
    prune_until_no_drift(&vhost, less).await;
    assert_eq!(
        &objects(&vhost).await,
        topology(&less.replace("owner: shop", "")).objects()
    );
}

#[tokio::test]
async fn a_plan_says_what_a_new_ladder_means_for_the_queues_applications() {
    let vhost = Vhost::new().await;
    vhost.declare_queue("orders", Default::default()).await;
    let file = "queues: {orders: {type: classic, retry: {delays: [1s]}}}";
    let planned = async || {
        rehop(&vhost, &["plan", "--migrate"], file)
            .run()
            .await
            .success()
    };
    let idle = planned()
        .await
        .says("declares orders with the old arguments will be refused");
    assert!(!idle.stdout.contains("another routing key"));
    let _consumer = Plain::on(&vhost, "orders").await;
    planned()
        .await
        .says("another routing key, such as orders.after.1");
}

#[tokio::test]
async fn the_consumer_and_the_commands_follow_a_ladder_prefix() {
    let vhost = Vhost::new().await;
    let taken = "exchanges: {orders.dlx: {type: fanout}}
queues: {orders.parked: {type: classic, parking: false}}";
    apply(&vhost, taken).await;
    vhost.publish("", "orders.parked", "not rehop's").await;
    let usual = "queues: {orders: {type: classic, retry: {delays: [100ms]}}}";
    rehop(&vhost, &["plan"], usual)
        .run()
        .await
        .exits(1)
        .says("`ladder_prefix`");
    let yaml = usual.replace("type:", "ladder_prefix: orders.v2, type:");
    apply(&vhost, &yaml).await;
    let file = vhost.write("rehop.yaml", &yaml);

    vhost.publish("", "orders", "fails").await;
    let consume = vhost.cli(&["consume", "orders", "-f"]).arg(&file);
    let consumer = consume.args(["--", "false"]).spawn();
    vhost.wait_for_depth("orders.v2.parked", 1).await;
    consumer.terminate().await;

    for with_file in [true, false] {
        until("the status counts the lot", async || {
            let files = ["-f", file.to_str().unwrap()];
            let status = vhost
                .cli(&["status", "--json"])
                .args(files.iter().filter(|_| with_file));
            let status = status.run().await.json();
            let mut queues = status["queues"].as_array().unwrap().iter();
            queues
                .any(|it| it["name"] == "orders" && it["parked"] == 1 && it["rungs"][0].is_object())
        })
        .await;
    }
    let listed = vhost
        .cli(&["parked", "list", "orders", "--json"])
        .run()
        .await
        .success();
    assert_eq!(listed.json_lines()[0]["attempts"], 2);
    vhost
        .cli(&["replay", "orders", "--yes", "--no-sample"])
        .run()
        .await
        .success();
    assert_eq!(vhost.take("orders").await.data, b"fails");
    assert_eq!(vhost.depth("orders.parked").await, 1);
}
