//! Handlers that are tower services.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use rehop::{ConsumerError, Handler, HandlerError, Message};
use rehop_consumer::json_handler;
use rehop_tests::header;
use serde::Deserialize;
use tower::{ServiceBuilder, ServiceExt, buffer::BufferLayer};

use super::support::{Calls, Service, Shop, numbers};

/// Its decoder panics at 0.
struct Share;

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: serde::Deserializer<'de>>(body: D) -> Result<Self, D::Error> {
        assert_ne!(u32::deserialize(body)?, 0, "a bug");
        Ok(Self)
    }
}

/// Fails for good after five calls.
#[derive(Clone)]
struct Mortal(Calls);

impl tower::Service<Message> for Mortal {
    type Response = ();
    type Error = HandlerError;
    type Future = std::future::Ready<Result<(), HandlerError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), HandlerError>> {
        Poll::Ready(if self.0.len() < 5 {
            Ok(())
        } else {
            Err("the pool is closed".into())
        })
    }

    fn call(&mut self, message: Message) -> Self::Future {
        self.0.add(&message);
        std::future::ready(Ok(()))
    }
}

#[tokio::test]
async fn a_panic_in_a_decoder_behind_a_buffer_is_that_messages_alone() {
    let (shop, calls) = (Shop::new("").await, Calls::default());
    let count = Arc::new(calls.clone());
    let released = json_handler(move |_: Share, message| {
        count.add(&message);
        async { Ok(()) }
    });
    let released = ServiceBuilder::new()
        .buffer(8)
        .service(released.map_err(HandlerError::boxed));
    let function = (async |calls: Calls, _: Share, message: Message| calls.add(&message))
        .layer(BufferLayer::new(8));
    let starts: [Box<dyn FnOnce() -> Service>; 2] = [
        Box::new(|| {
            Service::start(
                rehop_consumer::Consumer::new(shop.broker()).queue(shop.orders(), released),
            )
        }),
        Box::new(|| {
            Service::run(
                shop.rehop()
                    .consumer()
                    .with_state(calls.clone())
                    .queue(shop.orders(), function),
            )
        }),
    ];
    for (round, start) in (1..).zip(starts) {
        shop.number_orders(0..51).await;
        let service = start();
        calls.reach(50 * round).await;
        service.stop().await;
        assert_eq!(numbers(&shop.drain("orders.parked").await), [0]);
    }
}

#[tokio::test]
async fn a_service_that_fails_stops_the_consumer_and_spends_no_attempt() {
    for is_layered in [false, true] {
        let (shop, calls) = (Shop::new("retry: {delays: [10ms]}").await, Calls::default());
        shop.number_orders(0..50).await;
        let (consumer, mortal) = (shop.rehop().consumer(), Mortal(calls.clone()));
        let service = Service::run(match is_layered {
            true => consumer.queue(
                shop.orders(),
                rehop::Routes::new()
                    .otherwise(mortal)
                    .layer(BufferLayer::new(8)),
            ),
            false => consumer.queue(shop.orders(), mortal),
        });
        let handle = service.handle.clone();
        let error = service.error().await;
        assert!(
            matches!(error, ConsumerError::ServiceFailed { .. })
                && error.to_string().ends_with("the pool is closed"),
            "{error}"
        );
        assert!(!handle.is_ready());
        shop.wait_for_depth("orders", 45).await;
        let left = shop.drain("orders").await;
        assert_eq!(numbers(&left), Vec::from_iter(5..50));
        assert!(left.iter().all(|it| {
            header(it, "x-death")
                .or(header(it, "rehop-attempts"))
                .is_none()
        }));
    }
}
