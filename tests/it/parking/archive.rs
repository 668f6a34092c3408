use std::time::{Duration, SystemTime};

use lapin::{
    BasicProperties,
    message::Delivery,
    types::{AMQPValue, DecimalValue},
};
use rehop_tests::{Cli, header, table, text};
use serde_json::json;

use super::support::{Depot, LOT, ids, with_id};

fn every_property(user: &str) -> BasicProperties {
    let values = vec![
        AMQPValue::Void,
        AMQPValue::Boolean(true),
        AMQPValue::ShortShortInt(i8::MIN),
        AMQPValue::ShortShortUInt(u8::MAX),
        AMQPValue::ShortInt(i16::MIN),
        AMQPValue::ShortUInt(u16::MAX),
        AMQPValue::LongInt(i32::MIN),
        AMQPValue::LongUInt(u32::MAX),
        AMQPValue::LongLongInt(i64::MIN),
        AMQPValue::Float(0.1),
        AMQPValue::Double(f64::MIN_POSITIVE),
        AMQPValue::DecimalValue(DecimalValue {
            scale: 2,
            value: 1999,
        }),
        AMQPValue::Timestamp(1_700_000_000),
        text("grüße\0"),
        AMQPValue::LongString(vec![0xff, 0xfe].into()),
        AMQPValue::ByteArray(vec![0, 159].into()),
        AMQPValue::FieldTable(table([("i8", AMQPValue::LongInt(1))])),
    ];
    let names: Vec<_> = (0..values.len()).map(|index| format!("h{index}")).collect();
    let each = names.iter().map(String::as_str).zip(values.clone());
    with_id(100)
        .with_headers(table(
            each.chain([("all", AMQPValue::FieldArray(values.into()))]),
        ))
        .with_content_type("application/octet-stream".into())
        .with_content_encoding("gzip".into())
        .with_priority(3)
        .with_correlation_id("c".into())
        .with_reply_to("answers".into())
        .with_timestamp(1_700_000_001)
        .with_type("order".into())
        .with_user_id(user.into())
        .with_app_id("shop".into())
}

/// All of a message but the broker's count of looks.
fn essence(delivery: &Delivery) -> impl PartialEq + std::fmt::Debug + use<> {
    let mut headers = delivery
        .properties
        .headers()
        .clone()
        .unwrap_or_default()
        .inner()
        .clone();
    headers.remove("x-delivery-count");
    headers.remove("x-acquired-count");
    let properties = delivery.properties.clone().with_headers(headers.into());
    (
        delivery.routing_key.clone(),
        properties,
        delivery.data.clone(),
    )
}

#[tokio::test]
async fn export_then_import_gives_equal_messages() {
    let depot = Depot::new("retry: {delays: [10ms]}").await;
    depot.reject("events", "orders", LOT, 0..1).await;
    depot.park(1..3).await;
    let (body, properties) = (
        Vec::from_iter(0..=255),
        every_property(depot.broker().username()),
    );
    depot
        .publish_with("orders.parking", "k.ö", &body, properties.clone())
        .await;

    depot
        .rehop("parked export orders -o all.jsonl")
        .run()
        .await
        .success();
    let originals = depot.drain(LOT).await;
    depot
        .rehop("parked import orders all.jsonl")
        .run()
        .await
        .success()
        .says("imported 4 of 4");
    let copies = depot.drain(LOT).await;
    assert_eq!(
        Vec::from_iter(copies.iter().map(essence)),
        Vec::from_iter(originals.iter().map(essence))
    );
    assert_eq!(
        (&copies[3].data, copies[3].properties.user_id()),
        (&body, properties.user_id())
    );
    for (name, value) in properties.headers().as_ref().unwrap() {
        assert_eq!(header(&copies[3], name.as_str()), Some(value), "{name}");
    }
    assert_eq!(depot.audit_lines()[1]["ids"], json!(ids([0, 1, 2, 100])));
    depot
        .rehop("parked export orders -o all.jsonl")
        .run()
        .await
        .exits(1)
        .says("never replaces");
}

#[tokio::test]
async fn a_message_is_edited_through_an_archive_and_then_replayed() {
    let depot = Depot::new("").await;
    depot.park(0..3).await;
    let discard = depot
        .rehop("parked discard orders --id o-1 -y --json")
        .run()
        .await;
    let archive = discard.success().json()["archive"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(depot.parked_ids().await, ids([0, 2]));
    let edited = std::fs::read_to_string(archive)
        .unwrap()
        .replace(r#""body":"1""#, r#""body":"fixed""#);
    depot
        .rehop("parked import orders -")
        .stdin(edited)
        .run()
        .await
        .success();
    depot
        .rehop("replay orders --id o-1 -y --no-sample")
        .run()
        .await
        .success();
    assert_eq!(depot.take("orders").await.data, b"fixed");
    let log = depot.audit_lines();
    let ends = log
        .iter()
        .filter(|line| line["event"] == "end")
        .map(|line| &line["action"]);
    assert_eq!(
        json!(ends.collect::<Vec<_>>()),
        json!(["discard", "import", "replay"])
    );
}

#[tokio::test]
async fn a_truncated_archive_imports_nothing_unless_told() {
    let depot = Depot::new("").await;
    depot.park(0..5).await;
    let whole = depot
        .rehop("parked export orders")
        .run()
        .await
        .success()
        .stdout;
    depot.write("cut.jsonl", &whole[..whole.len() - 60]);
    let import = depot.rehop("parked import orders cut.jsonl").run().await;
    import.exits(1).says("cut short").says("4 whole message");
    assert_eq!(depot.depth(LOT).await, 5);
    depot
        .rehop("parked import orders cut.jsonl --partial")
        .run()
        .await
        .success();
    assert_eq!(depot.parked_ids().await, ids((0..5).chain(0..4)));
}

#[tokio::test]
async fn a_full_disk_discards_nothing() {
    let depot = Depot::new("").await;
    depot.park_as(0..100, 1_000, SystemTime::now()).await;
    for words in [
        "discard orders -y --archive kept.jsonl",
        "export orders -o kept.jsonl",
    ] {
        // A limit on the size of files makes writes fail halfway, as on a full disk.
        let script = format!("trap '' XFSZ; ulimit -f 32; exec \"$0\" parked {words}");
        let command = Cli::program("sh").args(["-c", &script]).arg(Cli::binary());
        let command = command
            .current_dir(depot.folder())
            .env("XDG_STATE_HOME", depot.folder());
        let failed = command
            .env("REHOP_URL", depot.url())
            .env("REHOP_MANAGEMENT_URL", depot.management_url());
        failed
            .run()
            .await
            .exits(1)
            .says("cannot write the archive to kept.jsonl");
        assert!(!depot.folder().join("kept.jsonl").exists());
    }
    assert_eq!(depot.parked_ids().await, ids(0..100));
    assert!(depot.audit_lines()[1]["outcome"]["error"].is_string());

    depot
        .rehop("parked discard orders")
        .run()
        .await
        .exits(1)
        .says("--yes");
    depot
        .rehop("parked discard orders -y --no-archive --limit 99")
        .run()
        .await
        .success();
    assert_eq!(depot.parked_ids().await, ids([99]));
    assert!(!depot.folder().join("rehop/discarded").exists());
}

#[tokio::test]
async fn messages_past_the_retention_are_imported_only_when_told() {
    let depot = Depot::new("parking: {retention: 30d}").await;
    depot
        .park_as(
            0..2,
            0,
            SystemTime::now() - Duration::from_secs(31 * 86_400),
        )
        .await;
    depot.park(2..3).await;
    depot
        .rehop("parked discard orders -y --archive old.jsonl")
        .run()
        .await
        .success();
    let import = |words: &str| {
        depot
            .rehop(&format!("parked import orders old.jsonl {words}"))
            .run()
    };
    import("")
        .await
        .exits(1)
        .says("2 of the messages were parked more than 30d ago");
    import("--since 30d").await.success();
    import("--allow-expired --id o-0").await.success();
    assert_eq!(depot.parked_ids().await, ids([2, 0]));
}
