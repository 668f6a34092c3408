//! Shows a halt on the broker, where a halted consumer would otherwise look like a missing one.

use std::{convert::Infallible, time::Duration};

use lapin::{
    options::QueueDeclareOptions,
    types::{AMQPValue, FieldTable, ShortString},
};
use rehop_broker::{Broker, Connection, Refusal, RefusalKind};
use rehop_core::Names;
use tokio::time::sleep;

use crate::engine::Engine;

const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// Holds an empty exclusive queue during each halt. A user who may not declare it shows no sign.
pub(super) async fn show(engine: &Engine, broker: &Broker) -> Infallible {
    let mut has_warned = false;
    loop {
        engine.status.halted().await;
        if let Ok(connection) = broker
            .connect(&format!(
                "{} has halted on {}",
                engine.consumer_name, engine.queue.name
            ))
            .await
        {
            if let Err(error) = declare(&connection, &engine.queue.name).await
                && Refusal::of(&error).is_none_or(|it| it.kind != RefusalKind::AccessRefused)
                && !std::mem::replace(&mut has_warned, true)
            {
                tracing::warn!(queue = engine.queue.name, %error, "cannot show the halt on the broker");
            }
            while engine.halt().is_some() && connection.is_open() {
                sleep(LOOK_AGAIN).await;
            }
            connection.close().await;
        }
        sleep(LOOK_AGAIN * 4).await;
    }
}

async fn declare(connection: &Connection, queue: &str) -> Result<lapin::Queue, lapin::Error> {
    let name = format!(
        "{}{:08x}",
        Names::of(queue).halt_sign_prefix(),
        fastrand::u32(..)
    );
    let mut arguments = FieldTable::default();
    arguments.insert(
        "x-queue-type".into(),
        AMQPValue::LongString("classic".into()),
    );
    let options = QueueDeclareOptions {
        exclusive: true,
        ..Default::default()
    };
    connection
        .channel()
        .await?
        .queue_declare(ShortString::truncated(name), options, arguments)
        .await
}
