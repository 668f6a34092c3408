//! A consumer that knows nothing of rehop, and keeps up with the traffic.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use lapin::Channel;
use lapin::message::Delivery;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::QUEUE;
use crate::message::{Fate, id_in};
use crate::scenario::Shape;
use crate::traffic::Traffic;

const TAG: &str = "application";
/// Replacing a queue can leave a subscription that is never served.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);

struct Application<'a> {
    traffic: &'a Traffic<'a>,
    rejected: HashSet<String>,
}

pub(crate) async fn run(traffic: &Traffic<'_>, stop: &CancellationToken) {
    let mut application = Application {
        traffic,
        rejected: HashSet::new(),
    };
    while !stop.is_cancelled() {
        let channel = traffic.vhost.channel().await;
        // The queue is missing for a moment of each migration.
        let _ = application.consume(&channel, stop).await;
        let _ = channel.close(200, "done".into()).await;
        sleep(Duration::from_millis(100)).await;
    }
}

impl Application<'_> {
    async fn consume(&mut self, channel: &Channel, stop: &CancellationToken) -> Result<()> {
        channel.basic_qos(5, Default::default()).await?;
        let (options, arguments) = Default::default();
        let subscribing = channel.basic_consume(QUEUE.into(), TAG.into(), options, arguments);
        let mut deliveries = subscribing.await?;
        while let Some(Ok(Some(delivery))) = stop
            .run_until_cancelled(timeout(LONGEST_SILENCE, deliveries.next()))
            .await
        {
            self.handle(delivery?).await?;
        }
        // Nothing is given back, which would count toward a delivery limit.
        channel.basic_cancel(TAG.into(), Default::default()).await?;
        while let Ok(Some(delivery)) = timeout(LONGEST_SILENCE, deliveries.next()).await {
            self.handle(delivery?).await?;
        }
        Ok(())
    }

    /// In a hand-written loop, each message that is not good goes round once.
    async fn handle(&mut self, delivery: Delivery) -> Result<()> {
        let Traffic {
            scenario, ledger, ..
        } = self.traffic;
        let id = id_in(&delivery.data);
        let fails = ledger.borrow_mut().fate(&id) != Some(Fate::Good);
        if fails && matches!(scenario.queue.shape, Shape::Loop(_)) && self.rejected.insert(id) {
            delivery.nack(Default::default()).await?;
        } else {
            ledger.borrow_mut().found(QUEUE, &delivery);
            sleep(Duration::from_millis(5)).await;
            delivery.ack(Default::default()).await?;
        }
        Ok(())
    }
}
