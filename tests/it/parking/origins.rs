//! Finding the queue where each message of a shared error queue failed.

use lapin::{
    options::BasicNackOptions,
    types::{AMQPValue, FieldTable},
};
use rehop_tests::{Finished, Vhost, eventually, header, table, text};
use serde_json::{Value, json};

use super::support::{id_of, with_id};

/// `sales` gets every order from `events`, and `billing` the paid ones. Nothing feeds `error`.
async fn shop() -> Vhost {
    let vhost = Vhost::new().await;
    let plain = "type: classic, parking: false";
    vhost
        .apply(&format!(
            "exchanges: {{events: {{type: topic}}}}
queues:
  sales: {{{plain}, bindings: [{{exchange: events, key: order.*}}]}}
  billing: {{{plain}, bindings: [{{exchange: events, key: order.paid}}]}}
  error: {{{plain}}}"
        ))
        .await;
    vhost
}

async fn rehop(vhost: &Vhost, words: &str) -> Finished {
    let words: Vec<_> = words.split(' ').collect();
    vhost.cli(&words).args(["--from", "error"]).run().await
}

async fn preview(vhost: &Vhost) -> Value {
    rehop(vhost, "replay --dry-run --json")
        .await
        .success()
        .json()
}

async fn fail(vhost: &Vhost, number: u32, headers: FieldTable) {
    (vhost.publish_with("", "error", "{}", with_id(number).with_headers(headers))).await;
}

async fn ids_and_keys(vhost: &Vhost, queue: &str) -> Vec<String> {
    let all = vhost.drain(queue).await;
    all.iter()
        .map(|it| format!("{} {}", id_of(it), it.routing_key))
        .collect()
}

fn by_spring(exchange: &str, key: &str) -> FieldTable {
    table([
        ("x-exception-message", text("too slow")),
        ("x-original-exchange", text(exchange)),
        ("x-original-routingKey", text(key)),
    ])
}

fn list(only: AMQPValue) -> AMQPValue {
    AMQPValue::FieldArray(vec![only].into())
}

fn dead_letters_to(queue: &str) -> FieldTable {
    table([
        ("x-queue-type", text("classic")),
        ("x-dead-letter-exchange", text("")),
        ("x-dead-letter-routing-key", text(queue)),
    ])
}

async fn reject_next(vhost: &Vhost, queue: &str) {
    let channel = vhost.channel().await;
    let get = async || {
        channel
            .basic_get(queue.into(), Default::default())
            .await
            .unwrap()
    };
    let got = eventually("a message", get).await;
    got.delivery
        .nack(BasicNackOptions::default())
        .await
        .unwrap();
    channel.close(200, "done".into()).await.unwrap();
}

#[tokio::test]
async fn a_shared_queue_goes_back_to_each_origin_and_to_says_what_it_overrides() {
    let shop = shop().await;
    fail(&shop, 0, table([("NServiceBus.FailedQ", text("sales"))])).await;
    let rebus = [
        ("rbs2-source-queue", "billing"),
        ("rbs2-error-details", "it broke"),
    ];
    fail(
        &shop,
        1,
        table(rebus.map(|(name, value)| (name, text(value)))),
    )
    .await;
    let forced = rehop(&shop, "replay --to sales --dry-run").await.success();
    forced
        .says("2 go to queue sales")
        .says("overrides the origin of 1, which failed in queue billing");

    rehop(&shop, "replay -y --no-sample").await.success();
    assert_eq!(ids_and_keys(&shop, "sales").await, ["o-0 sales"]);
    let billed = shop.take("billing").await;
    assert_eq!(
        (id_of(&billed), header(&billed, "rbs2-source-queue")),
        ("o-1".into(), None)
    );
}

#[tokio::test]
async fn a_route_is_resolved_by_the_bindings_and_an_ambiguous_one_stays() {
    let shop = shop().await;
    for (number, key) in (0..).zip(["order.created", "order.paid", "refund"]) {
        fail(&shop, number, by_spring("events", key)).await;
    }
    let replay = rehop(&shop, "replay -y --no-sample").await.exits(1);
    replay
        .says(r#"1 stay: it may have failed in any of the queues ["billing", "sales"]"#)
        .says("now leads to no queue");
    assert_eq!(
        (shop.depth("error").await, shop.depth("billing").await),
        (2, 0)
    );

    // It fails again, and Spring records the exchange of the replay, which is gone.
    let replayed = shop.take("sales").await;
    assert_eq!(replayed.routing_key.as_str(), "order.created");
    let mut headers = replayed
        .properties
        .headers()
        .clone()
        .unwrap()
        .inner()
        .clone();
    headers.extend(
        by_spring(replayed.exchange.as_str(), "order.created")
            .inner()
            .clone(),
    );
    fail(&shop, 0, headers.into()).await;
    let again = rehop(&shop, "parked show o-0 --json")
        .await
        .success()
        .json();
    assert_eq!(
        json!([again["queue"], again["exchange"], again["replays"]]),
        json!(["sales", "events", 1])
    );

    rehop(&shop, "replay --id o-1 --to billing -y --no-sample")
        .await
        .success();
    assert_eq!(ids_and_keys(&shop, "billing").await, ["o-1 order.paid"]);
}

#[tokio::test]
async fn a_wrapper_that_cannot_be_opened_is_never_sent() {
    let shop = shop().await;
    let wrapper = || with_id(0).with_type("EasyNetQ.SystemMessages.Error, EasyNetQ".into());
    let whole = json!({"Queue": "sales", "Message": "{\"Id\":1}", "BasicProperties": {"Type": "Shop.Order"}}).to_string();
    for body in [&whole[..whole.len() - 2], &whole] {
        shop.publish_with("", "error", body, wrapper()).await;
    }
    let replay = rehop(&shop, "replay --to sales -y --no-sample").await;
    replay
        .exits(1)
        .says("1 stay: its EasyNetQ wrapper cannot be read");
    let sent = shop.take("sales").await;
    assert_eq!(
        (&*sent.data, sent.properties.kind()),
        (&b"{\"Id\":1}"[..], &Some("Shop.Order".into()))
    );
    assert_eq!(
        (shop.depth("sales").await, shop.depth("error").await),
        (0, 1)
    );
}

#[tokio::test]
async fn the_last_move_decides_between_a_header_and_x_death() {
    let shop = shop().await;
    shop.declare_queue("mail", dead_letters_to("error")).await;
    shop.declare_queue("sms", dead_letters_to("billing")).await;
    // An old header on a message that `mail` has rejected.
    let failed_at = |year: &str| text(&format!("{year}-03-01 04:00:00:000000 Z"));
    let old = table([
        ("NServiceBus.FailedQ", text("sales")),
        ("NServiceBus.TimeOfFailure", failed_at("2020")),
    ]);
    shop.publish_with("", "mail", "", with_id(0).with_headers(old))
        .await;
    reject_next(&shop, "mail").await;
    // An old rejection on a message that `billing` has failed.
    shop.publish("", "sms", "").await;
    reject_next(&shop, "sms").await;
    let mut headers = shop
        .take("billing")
        .await
        .properties
        .headers()
        .clone()
        .unwrap();
    headers.insert("NServiceBus.FailedQ".into(), text("billing"));
    fail(&shop, 1, headers).await;
    // An old rejection by `mail`, on one that was moved to `sales` and has failed there.
    for (number, time) in [(2, Some(failed_at("2100"))), (3, None)] {
        let death = table([
            ("queue", text("mail")),
            ("reason", text("rejected")),
            ("count", AMQPValue::LongLongInt(1)),
            ("time", AMQPValue::Timestamp(1_700_000_000)),
            ("exchange", text("")),
            ("routing-keys", list(text("mail"))),
        ]);
        let mut headers = table([
            ("NServiceBus.FailedQ", text("sales")),
            ("x-death", list(AMQPValue::FieldTable(death))),
        ]);
        if let Some(time) = time {
            headers.insert("NServiceBus.TimeOfFailure".into(), time);
        }
        fail(&shop, number, headers).await;
    }
    shop.wait_for_depth("error", 4).await;
    let preview = preview(&shop).await;
    assert_eq!(
        preview["targets"],
        json!({"mail": 1, "billing": 1, "sales": 1})
    );
    assert!(
        preview["staying"]
            .to_string()
            .contains("may have failed in any")
    );
}

#[tokio::test]
async fn a_message_goes_only_where_its_next_failure_is_kept() {
    let shop = Vhost::new().await;
    let plain = "type: classic, parking: false";
    shop.apply(&format!(
        "exchanges: {{events: {{type: direct}}, dead: {{type: direct}}}}
queues:
  error: {{{plain}, bindings: [{{exchange: dead, key: mail}}, {{exchange: dead, key: sms}}]}}"
    ))
    .await;
    for queue in ["mail", "sms"] {
        let name = format!("send-{queue}");
        let arguments = table([
            ("x-queue-type", text("classic")),
            ("x-dead-letter-exchange", text("dead")),
        ]);
        shop.declare_queue(&name, arguments).await;
        let binding = format!("bindings/{{vhost}}/e/events/q/{name}");
        shop.management()
            .post(&binding, json!({"routing_key": queue}))
            .await;
    }
    // Its key is not on record.
    fail(
        &shop,
        0,
        table([("NServiceBus.FailedQ", text("send-mail"))]),
    )
    .await;
    for _ in 0..2 {
        rehop(&shop, "replay -y --no-sample").await.success();
        reject_next(&shop, "send-mail").await;
        shop.wait_for_depth("error", 1).await;
    }
    fail(&shop, 1, by_spring("events", "fax")).await;
    let replay = rehop(&shop, "replay -y --no-sample --to send-sms").await;
    replay.exits(1).says("would drop it if it failed again");
    assert_eq!(ids_and_keys(&shop, "send-sms").await, ["o-0 mail"]);
    assert_eq!(shop.depth("error").await, 1);
    let dry = rehop(&shop, "replay --dry-run --to gone").await;
    dry.success().says("warning: queue \"gone\" does not exist");
}

#[tokio::test]
async fn a_wait_queue_is_not_where_a_message_failed_unless_it_expired_into_the_lot() {
    let shop = shop().await;
    for (number, (queue, next)) in (0..).zip([("wait", "sales"), ("stale", "error")]) {
        shop.declare_queue(queue, dead_letters_to(next)).await;
        shop.publish_with("", queue, "", with_id(number).with_expiration("1".into()))
            .await;
    }
    let failed = shop.take("sales").await;
    shop.publish_with("", "error", "", failed.properties).await;
    shop.wait_for_depth("error", 2).await;
    assert_eq!(
        preview(&shop).await["targets"],
        json!({"sales": 1, "stale": 1})
    );
}

#[tokio::test]
async fn a_message_that_was_shovelled_here_goes_back_only_within_its_vhost() {
    let (here, there) = (shop().await, shop().await);
    let uri = |vhost: &Vhost| format!("amqp:///{}", vhost.name());
    for (number, source) in (0..).zip([&here, &there]) {
        source
            .declare_queue("sales_error", table([("x-queue-type", text("classic"))]))
            .await;
        let fault = with_id(number).with_headers(table([("MT-Reason", text("fault"))]));
        source.publish_with("", "sales_error", "", fault).await;
        let shovel = json!({"value": {
            "src-uri": uri(source), "src-queue": "sales_error", "dest-uri": uri(&here), "dest-queue": "error",
            "dest-add-forward-headers": true, "src-delete-after": 1,
        }});
        here.management()
            .put(&format!("parameters/shovel/{{vhost}}/s{number}"), shovel)
            .await;
    }
    here.wait_for_depth("error", 2).await;
    let remote = rehop(&here, "parked show o-1 --json")
        .await
        .success()
        .json();
    assert_eq!(remote["queue"], "sales");
    rehop(&here, "replay -y --no-sample")
        .await
        .exits(1)
        .says("1 stay: it failed in another vhost");
    assert_eq!(id_of(&here.take("sales").await), "o-0");
    assert_eq!(here.depth("error").await, 1);
}
