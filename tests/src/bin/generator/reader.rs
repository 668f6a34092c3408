//! Taking whatever arrives in several queues.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::{LocalBoxStream, SelectAll};
use lapin::message::Delivery;
use lapin::options::BasicConsumeOptions;
use lapin::{Channel, Connection};
use rehop_tests::Vhost;
use tokio::time::timeout;

use crate::ledger::Ledger;

/// A silence this long ends the reading, once no message is missing.
const QUIET: Duration = Duration::from_millis(400);
/// Longer than the broker's statistics can be old.
const QUIET_WHILE_MISSING: Duration = Duration::from_secs(10);
/// The broker tries a dead letter that found no queue again after three minutes.
const LONGEST: Duration = Duration::from_secs(240);

pub(crate) struct Reader {
    channel: Channel,
    deliveries: SelectAll<LocalBoxStream<'static, (String, lapin::Result<Delivery>)>>,
}

impl Reader {
    pub(crate) async fn of(connection: &Connection, queues: Vec<String>) -> Result<Self> {
        let channel = connection.create_channel().await?;
        let options = BasicConsumeOptions {
            no_ack: true,
            ..Default::default()
        };
        let mut deliveries = SelectAll::new();
        for queue in queues {
            let name = || queue.as_str().into();
            let consumer = channel.basic_consume(name(), name(), options, Default::default());
            let consumer = consumer.await.with_context(|| format!("read {queue}"))?;
            deliveries.push(consumer.map(move |got| (queue.clone(), got)).boxed_local());
        }
        Ok(Self {
            channel,
            deliveries,
        })
    }

    /// The next message and its queue, or `None` after a silence.
    pub(crate) async fn next(&mut self, silence: Duration) -> Result<Option<(String, Delivery)>> {
        let Ok(next) = timeout(silence, self.deliveries.next()).await else {
            return Ok(None);
        };
        let (queue, delivery) = next.context("the broker ended the subscriptions")?;
        Ok(Some((queue, delivery?)))
    }

    /// Empties the queues into the ledger, and waits for what the broker still holds back.
    pub(crate) async fn drain(&mut self, vhost: &Vhost, ledger: &RefCell<Ledger>) -> Result<()> {
        let start = Instant::now();
        let mut silence = QUIET;
        while start.elapsed() < LONGEST {
            if let Some((queue, delivery)) = self.next(silence).await? {
                ledger.borrow_mut().found(&queue, &delivery);
                silence = QUIET;
            } else if ledger.borrow().counts().lost == 0 {
                break;
            } else if silence == QUIET {
                silence = QUIET_WHILE_MISSING;
            } else if !holds_messages(vhost).await {
                break;
            }
        }
        Ok(())
    }

    pub(crate) async fn close(self) -> Result<()> {
        Ok(self.channel.close(200, "done".into()).await?)
    }
}

async fn holds_messages(vhost: &Vhost) -> bool {
    let queues = vhost.management().get("queues/{vhost}").await;
    let mut queues = queues.as_array().into_iter().flatten();
    queues.any(|queue| queue["messages"].as_u64() > Some(0))
}
