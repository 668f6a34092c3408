//! Finding the ladders and error queues of a broker that has 5,000 queues.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rehop_monitor::Monitor;
use serde_json::{Value, json};

use super::timed;
use crate::{
    Bench,
    table::{Table, Target::AtMost, Unit::Milliseconds},
    vhost::PATIENCE,
};

/// Each has a dead-letter queue of its own.
const WORK_QUEUES: usize = 2_500;

pub async fn discovery(bench: &Bench, table: &mut Table) -> Result<()> {
    const REHOP: &str = "rehop";
    const LISTING: &str = "plain listing of the queues";
    let server = &bench.server;
    server.empty_vhost().await?.close().await?;
    server.import(definitions().to_string()).await?;
    let monitor = Monitor::new(&server.broker()?, &server.management()?, [])?.with_discovery();
    let discover = async || {
        let queues = monitor.status().await.queues.into_iter();
        let counted = queues.filter(|it| it.vhost == server.vhost() && it.parked == Some(0));
        anyhow::Ok(counted.count())
    };

    // Until the statistics have come, both answers are smaller than on a broker in use.
    let started = Instant::now();
    while discover().await? < WORK_QUEUES {
        ensure!(started.elapsed() < PATIENCE, "not all queues were found");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    for name in bench.turns(&[REHOP, LISTING]) {
        let time = match name {
            REHOP => {
                let (found, time) = timed(discover()).await?;
                ensure!(found == WORK_QUEUES, "{found} error queues were found");
                time
            }
            _ => timed(server.get("queues/{vhost}")).await?.1,
        };
        table.record_time(name, time);
    }
    table.compare(Milliseconds, REHOP, LISTING, AtMost(2.0))
}

/// The dead-letter queues have no telling names, so only their routes give them away.
fn definitions() -> Value {
    let (mut queues, mut bindings) = (Vec::new(), Vec::new());
    for number in 0..WORK_QUEUES {
        let (work, end) = (format!("work{number}"), format!("end{number}"));
        let route = json!({"x-dead-letter-exchange": "dead", "x-dead-letter-routing-key": work});
        for (queue, arguments, exchange, key) in [
            (&work, route, "events", format!("kind{number}.*")),
            (&end, json!({}), "dead", work.clone()),
        ] {
            queues.push(json!({
                "name": queue, "durable": true, "auto_delete": false, "arguments": arguments,
            }));
            bindings.push(json!({
                "source": exchange, "destination": queue, "destination_type": "queue",
                "routing_key": key, "arguments": {},
            }));
        }
    }
    let exchanges = [("events", "topic"), ("dead", "direct")].map(|(name, kind)| {
        json!({"name": name, "type": kind, "durable": true, "auto_delete": false, "arguments": {}})
    });
    json!({"exchanges": exchanges, "queues": queues, "bindings": bindings})
}
