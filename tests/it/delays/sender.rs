use std::collections::BTreeSet;

use futures::FutureExt;
use lapin::types::AMQPValue;
use rehop_broker::{
    Broker, Envelope, Outgoing, PublishError, Publisher, SendError, Sender, TraceContext,
};
use rehop_tests::{PATIENCE, Vhost, header, table, text, until};

use super::{body, ms, sender_for};

async fn vhost_with_inbox() -> Vhost {
    let vhost = Vhost::new().await;
    vhost
        .declare_queue("inbox", table([("x-queue-type", text("quorum"))]))
        .await;
    vhost
}

fn to_inbox(body: impl ToString) -> Envelope {
    Envelope::new("", "inbox", body.to_string())
}

#[tokio::test]
async fn of_4000_pipelined_messages_exactly_the_unroutable_ones_are_reported() {
    let vhost = vhost_with_inbox().await;
    let sender = sender_for(&vhost);
    let mut sendings = Vec::new();
    for number in 0..4000 {
        let key = if number % 10 == 3 { "nowhere" } else { "inbox" };
        sendings.push(
            sender
                .enqueue(Envelope::new("", key, "the same body"))
                .await,
        );
    }
    let mut confirmed = Vec::new();
    for (number, sending) in sendings.into_iter().enumerate() {
        let outcome = sending.await;
        assert_eq!(
            outcome.as_ref().err().map(SendError::is_unroutable),
            (number % 10 == 3).then_some(true),
            "{number}"
        );
        confirmed.extend(outcome);
    }

    vhost.wait_for_depth("inbox", 3600).await;
    let arrived = vhost.drain("inbox").await;
    let ids = arrived
        .iter()
        .map(|message| message.properties.message_id().as_ref().unwrap().as_str());
    assert_eq!(Vec::from_iter(ids), confirmed);
    assert_eq!(BTreeSet::from_iter(confirmed).len(), 3600);
    assert!(
        arrived
            .iter()
            .all(|message| *message.properties.delivery_mode() == Some(2))
    );
}

#[tokio::test]
async fn a_rare_return_amid_a_stream_of_confirms_fails_only_its_own_message() {
    let vhost = vhost_with_inbox().await;
    vhost
        .declare_queue("classic", table([("x-queue-type", text("classic"))]))
        .await;
    let publisher = Publisher::new(vhost.broker(), "test").with_timeout(PATIENCE);
    // The two queues confirm at their own pace, so confirms overtake each other.
    let mut dice = fastrand::Rng::with_seed(1);
    let keys = Vec::from_iter((0..6000).map(|_| match dice.u32(..400) {
        0 => "nowhere",
        1..200 => "classic",
        _ => "inbox",
    }));
    let mut all = Vec::new();
    for key in &keys {
        all.push(
            publisher
                .send(Outgoing::new("", *key, b"the same body".to_vec()))
                .await,
        );
    }
    for (number, (pending, key)) in all.into_iter().zip(&keys).enumerate() {
        match pending.await {
            Ok(()) if *key != "nowhere" => {}
            Err(PublishError::Unroutable { .. }) if *key == "nowhere" => {}
            outcome => panic!("message {number} to {key}: {outcome:?}"),
        }
    }
    for queue in ["inbox", "classic"] {
        let sent = keys.iter().filter(|key| **key == queue).count();
        vhost.wait_for_depth(queue, sent as u32).await;
    }
}

#[tokio::test]
async fn a_full_window_holds_the_caller_and_a_lost_connection_loses_nothing() {
    let vhost = vhost_with_inbox().await;
    let proxy = vhost.proxy().await;
    let sender = Sender::new(Broker::new(proxy.url()).unwrap(), "test").with_timeout(PATIENCE);
    sender.send(to_inbox("first")).await.unwrap();

    proxy.freeze();
    let mut sendings = Vec::new();
    for number in 0..1024 {
        sendings.push(sender.enqueue(to_inbox(number)).await);
    }
    tokio::task::yield_now().await;
    assert!(
        sender
            .enqueue(to_inbox("one too many"))
            .now_or_never()
            .is_none()
    );

    let connections = proxy.accepted();
    proxy.refuse();
    until("a try to reconnect", async || {
        proxy.accepted() > connections
    })
    .await;
    proxy.resume();
    for sending in sendings {
        sending.await.unwrap();
    }

    let mut arrived = BTreeSet::new();
    until("every message", async || {
        arrived.extend(
            vhost
                .drain("inbox")
                .await
                .iter()
                .map(|message| body(message).to_owned()),
        );
        arrived.len() >= 1025
    })
    .await;
    assert_eq!(
        arrived,
        (0..1024)
            .map(|number| number.to_string())
            .chain(["first".into()])
            .collect()
    );
}

#[tokio::test]
async fn giving_up_says_whether_a_queue_may_have_the_message() {
    let vhost = vhost_with_inbox().await;
    let proxy = vhost.proxy().await;
    let patient = Sender::new(Broker::new(proxy.url()).unwrap(), "test").with_timeout(PATIENCE);
    patient.send(to_inbox("first")).await.unwrap();
    proxy.freeze();
    let hasty = patient.clone().with_timeout(ms(300));
    assert!(
        hasty
            .send(to_inbox("unconfirmed"))
            .await
            .unwrap_err()
            .is_in_doubt()
    );

    let wrong_vhost = vhost
        .broker()
        .with_vhost(&format!("{}-missing", vhost.name()))
        .unwrap();
    let error = Sender::new(wrong_vhost, "test")
        .send(to_inbox("refused"))
        .await
        .unwrap_err();
    assert!(matches!(error, SendError::Publish(PublishError::Connect(_))) && !error.is_in_doubt());
}

#[tokio::test]
async fn a_refusal_after_an_unconfirmed_try_is_still_in_doubt() {
    let vhost = vhost_with_inbox().await;
    let proxy = vhost.proxy().await;
    let sender = Sender::new(Broker::new(proxy.url()).unwrap(), "test").with_timeout(PATIENCE);
    sender.send(to_inbox("first")).await.unwrap();
    proxy.freeze_open();
    let sending = sender.enqueue(to_inbox("unconfirmed")).await;
    vhost.management().delete("queues/{vhost}/inbox").await;
    proxy.cut();
    let error = sending.await.unwrap_err();
    assert!(error.is_in_doubt() && error.is_unroutable(), "{error:?}");
    assert!(
        !sender
            .send(to_inbox("new"))
            .await
            .unwrap_err()
            .is_in_doubt()
    );
}

#[tokio::test]
async fn one_refused_message_fails_alone() {
    let vhost = vhost_with_inbox().await;
    let full = [
        ("x-max-length", AMQPValue::LongInt(0)),
        ("x-overflow", text("reject-publish")),
    ];
    vhost.declare_queue("full", table(full)).await;
    let sender = sender_for(&vhost);
    let mut sendings = Vec::new();
    for envelope in [
        to_inbox("a"),
        Envelope::new("missing", "", ""),
        Envelope::new("", "full", ""),
        Envelope::new("", "nowhere", "").may_be_unroutable(),
        to_inbox("b"),
    ] {
        sendings.push(sender.enqueue(envelope).await.into_future());
    }
    sender.close().await;
    assert_eq!(
        Vec::from_iter(vhost.drain("inbox").await.iter().map(body)),
        ["a", "b"]
    );
    let outcomes = futures::future::join_all(sendings).await;
    assert!(
        matches!(
            outcomes[..],
            [
                Ok(_),
                Err(SendError::Publish(PublishError::Refused(_))),
                Err(SendError::Publish(PublishError::Nacked)),
                Ok(_),
                Ok(_)
            ]
        ),
        "{outcomes:?}"
    );
}

#[tokio::test]
async fn a_message_joins_the_current_trace_unless_it_has_its_own() {
    let vhost = vhost_with_inbox().await;
    let parent = |digit: &str| format!("00-{}-{}-01", digit.repeat(32), digit.repeat(16));
    let [current, own] = ["1", "2"].map(|digit| TraceContext::new(&parent(digit)).unwrap());
    let sender = sender_for(&vhost).with_trace_source(move || Some(current.clone()));
    for (envelope, digit) in [
        (to_inbox("a"), "1"),
        (to_inbox("b").with_trace_context(&own), "2"),
    ] {
        sender.send(envelope).await.unwrap();
        assert_eq!(
            header(&vhost.take("inbox").await, "traceparent"),
            Some(&text(&parent(digit)))
        );
    }
}
