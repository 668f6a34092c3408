//! What an attempt leaves in logs, spans and metrics.

use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, Mutex},
};

use metrics_util::debugging::DebuggingRecorder;
use rehop_consumer::{Action, Queue, RetryPolicy, json_handler, testing::TestMessage};
use tracing_subscriber::fmt::format::FmtSpan;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .lock()
            .map_err(|_| io::ErrorKind::Other)?
            .write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn an_attempt_has_a_span_and_metrics_and_its_body_is_in_neither() {
    let (log, recorder) = (Log::default(), DebuggingRecorder::new());
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(move || writer.clone());
    let _tracing = tracing::subscriber::set_default(subscriber.finish());
    let _metrics = metrics::set_default_local_recorder(&recorder);
    let traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let queue = Queue::new("orders", RetryPolicy::none()).on_span(|_, _| panic!("a hook's bug"));

    let message = TestMessage::new(r#""card 4111""#)
        .id("m\x1b[2J")
        .route("events", "order.created")
        .header("traceparent", traceparent);
    let action = message
        .run(&queue, json_handler(|_: u32, _| async { Ok(()) }))
        .await;

    assert!(matches!(action, Action::Park(record) if record.failure.text.contains("card 4111")));
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    for field in [
        "otel.name=process orders",
        r#"messaging.system="rabbitmq""#,
        r#"messaging.destination.name="orders""#,
        r#"messaging.rabbitmq.destination.routing_key="order.created""#,
        "messaging.message.body.size=11",
        r#"error.type="Decode""#,
        traceparent,
    ] {
        assert!(log.contains(field), "{field} is not in\n{log}");
    }
    assert!(!log.contains("4111") && !log.contains('\x1b'), "{log}");
    let recorded = recorder.snapshotter().snapshot().into_vec();
    let names: BTreeSet<_> = recorded.iter().map(|(key, ..)| key.key().name()).collect();
    let documented = include_str!("../../../docs/formats.md");
    assert_eq!(names.len(), 8);
    assert!(
        names.iter().all(|name| documented.contains(name)),
        "{names:?}"
    );
}
