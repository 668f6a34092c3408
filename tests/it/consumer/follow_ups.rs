use rehop::{Envelope, Message};
use rehop_tests::{Vhost, header, persistent, table, text};

use super::support::{Service, Shop};

const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

async fn pay(key: String, message: Message) -> anyhow::Result<()> {
    message
        .follow_up(Envelope::json("events", key, &[1]).with_type("Paid"))
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_follow_up_carries_the_trace_and_is_confirmed_before_the_ack() {
    let payments = "payments: {bindings: [{exchange: events, key: paid}]}";
    let shop = Shop::within(Vhost::new().await, "retry: {delays: [10ms]}", payments).await;
    let service = Service::run(shop.rehop().consumer().queue(shop.orders(), pay));
    let traced = persistent()
        .with_message_id("first".into())
        .with_headers(table([("traceparent", text(TRACE))]));
    for (properties, correlation) in [
        (traced.clone(), "first"),
        (traced.with_correlation_id("cart".into()), "cart"),
    ] {
        shop.order_with("\"paid\"", properties).await;
        let paid = shop.take("payments").await;
        assert_eq!(
            (&paid.data[..], header(&paid, "traceparent")),
            (&b"[1]"[..], Some(&text(TRACE)))
        );
        assert_eq!(paid.properties.correlation_id(), &Some(correlation.into()));
        assert_eq!(paid.properties.kind(), &Some("Paid".into()));
    }

    shop.order("\"nowhere\"").await;
    let (_, record) = shop.parked().await;
    service.stop().await;
    assert!(
        record.attempts == 2 && record.failure.text.contains("no queue takes"),
        "{record:?}"
    );
}
