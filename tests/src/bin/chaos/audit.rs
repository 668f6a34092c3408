//! The end of a run: waiting until nothing moves, and seeing where everything is.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rehop_core::Names;
use tokio::time::{Instant, sleep};

use crate::fate::Order;
use crate::run::Run;

const SAMPLE: Duration = Duration::from_secs(1);
/// The broker's counts can be five seconds old, so only this many equal samples mean rest.
const SAMPLES_OF_REST: u32 = 7;

/// Empties the parking lot into the ledger, and returns what the other queues still hold.
pub(crate) async fn settle(run: &Run<'_>) -> Result<BTreeMap<String, u64>> {
    let lot = Names::of(&run.operator.queue()).parked_queue();
    let mut last = None;
    let mut quiet = 0;
    let mut fewest_missing = u64::MAX;
    let mut progressed = Instant::now();
    loop {
        sleep(SAMPLE).await;
        for message in run.stage.vhost.drain(&lot).await {
            let order: Order = serde_json::from_slice(&message.data)?;
            run.ledger().park(order.id);
        }
        let left = leftovers(run, &lot).await;
        let balance = run.ledger().balance();
        if balance.missing < fewest_missing {
            (fewest_missing, progressed) = (balance.missing, Instant::now());
        }
        let at_rest =
            left.as_ref().is_some_and(BTreeMap::is_empty) && last.as_ref() == Some(&balance);
        quiet = if at_rest { quiet + 1 } else { 0 };
        last = Some(balance);
        if quiet >= SAMPLES_OF_REST || progressed.elapsed() > run.options.patience {
            return left
                .ok_or_else(|| anyhow::anyhow!("the broker does not say what its queues hold"));
        }
    }
}

/// Ready and unacked messages and pending dead letters; `None` while any count is unknown.
async fn leftovers(run: &Run<'_>, lot: &str) -> Option<BTreeMap<String, u64>> {
    let queues = run.stage.ask("queues/{vhost}").await?;
    let mut left = BTreeMap::new();
    for queue in queues.as_array()? {
        let dead_letters = queue["messages_dlx"].as_u64().unwrap_or(0);
        let held = queue["messages"].as_u64()?.max(dead_letters);
        if held > 0 && queue["name"] != lot {
            left.insert(queue["name"].as_str()?.to_owned(), held);
        }
    }
    Some(left)
}
