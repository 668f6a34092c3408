//! One seed, from an empty vhost to its verdict.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use lapin::Connection;
use rehop_tests::Vhost;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::access::Access;
use crate::command::Rehop;
use crate::draw::{self, Features};
use crate::fault::Kind;
use crate::file::{self, Edits};
use crate::ledger::Ledger;
use crate::message::Route;
use crate::objects::Objects;
use crate::probes::{Routing, TARGETS};
use crate::reader::Reader;
use crate::report::Report;
use crate::scenario::{Consumer, LookedAt, Scenario};
use crate::steps::{FILE, Steps};
use crate::traffic::{Inflow, Traffic};
use crate::{DEAD_LETTERS, EVENTS, LOT, application, history};

/// The messages in the queue that is looked at.
const PARKED: usize = 15;

/// Runs a seed on a runtime of its own, whose end also ends the seed's servers.
pub(crate) fn run(seed: u64, binary: &Path, patience: Duration) -> Result<Report> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    Ok(runtime.enable_all().build()?.block_on(async {
        let vhost = Vhost::new().await;
        let scenario = draw::scenario(seed, &features(&vhost).await);
        let mut report = Report::new(seed, vhost.version(), &scenario);
        let rehop = Rehop {
            binary,
            vhost: &vhost,
            patience,
            start: Instant::now(),
        };
        let connection = vhost.connection().await;
        if let Err(error) = play(seed, &scenario, &rehop, &connection, &mut report).await {
            let fault = Kind::Harness.because(format!("{error:#}"));
            report.faults.push(fault);
        }
        let _ = connection.close(200, "done".into()).await;
        report.took = rehop.start.elapsed();
        report
    }))
}

async fn features(vhost: &Vhost) -> Features {
    let overview = vhost.management().get("overview?disable_stats=true").await;
    let types = overview["exchange_types"].as_array().into_iter().flatten();
    let names = types.filter_map(|kind| Some(kind["name"].as_str()?.to_owned()));
    Features {
        delayed_retry: vhost.at_least(4, 3),
        exchange_types: names.collect(),
    }
}

async fn play(
    seed: u64,
    scenario: &Scenario,
    rehop: &Rehop<'_>,
    connection: &Connection,
    report: &mut Report,
) -> Result<()> {
    let vhost = rehop.vhost;
    let (routes, mut inflows) = build(scenario, rehop, connection).await?;
    let mut reader = Reader::of(connection, TARGETS.map(String::from).into()).await?;
    let routing = Routing::probe("before", &routes, vhost, &mut reader).await?;
    reader.close().await?;
    ensure!(
        !routing.0[0].is_empty(),
        "the file's binding routes nothing"
    );
    let routed = routes.iter().zip(&routing.0);
    let routed = routed.filter(|(_, homes)| !homes.is_empty());
    inflows.extend(routed.map(|(route, homes)| Inflow {
        route: route.clone(),
        homes: homes.clone(),
        waits: false,
    }));
    history::set_policies(scenario, vhost).await;

    let traffic = Traffic {
        scenario,
        vhost,
        ledger: RefCell::new(Ledger::new(
            scenario.queue.after(scenario.change).has_ladder(),
        )),
        inflows,
        user: Url::parse(vhost.url())?.username().to_owned(),
        rng: RefCell::new(Rng::with_seed(seed)),
        start: rehop.start,
        migrating: Cell::new(false),
    };
    under_traffic(rehop, &traffic, report).await?;

    let handled = std::fs::read_to_string(vhost.folder().join("handled")).unwrap_or_default();
    for id in handled.lines() {
        traffic.ledger.borrow_mut().handled(id);
    }
    history::end_short_ttl(scenario, vhost).await;
    let queues = Objects::of(vhost).await.queues;
    let mut reader = Reader::of(connection, Vec::from_iter(queues)).await?;
    reader.drain(vhost, &traffic.ledger).await?;
    report.counts = traffic.ledger.borrow().counts();
    let kills = report.kills();
    report.faults.extend(traffic.ledger.borrow().faults(kills));
    let after = Routing::probe("after", &routes, vhost, &mut reader).await?;
    report.faults.extend(routing.changes(&after, &routes));
    Ok(())
}

/// Declares everything. Gives the routes to probe, and the ways in that are too slow for a probe.
async fn build(
    scenario: &Scenario,
    rehop: &Rehop<'_>,
    connection: &Connection,
) -> Result<(Vec<Route>, Vec<Inflow>)> {
    let channel = connection.create_channel().await?;
    history::before_file(scenario, &channel).await?;
    let text = file::text(scenario, Edits::default());
    rehop.vhost.write(FILE, text);
    let arguments = ["apply", FILE];
    let running = rehop.spawn(&Access::administrator(rehop.vhost), &arguments);
    let applied = rehop.wait(running).await;
    let transcript = rehop.transcript(&arguments, &applied);
    ensure!(
        applied.code == Some(0),
        "the first apply failed\n{transcript}"
    );
    let inflows = history::after_file(scenario, &channel).await?;
    let keys = ["order.placed", "order.paid", "bill.paid"];
    let mut routes = Vec::from(keys.map(|key| Route::new(EVENTS, key)));
    for (number, binding) in scenario.bindings.iter().enumerate() {
        routes.extend(binding.declare(&channel, number).await?);
    }
    Ok((routes, inflows))
}

async fn under_traffic(
    rehop: &Rehop<'_>,
    traffic: &Traffic<'_>,
    report: &mut Report,
) -> Result<()> {
    let scenario = traffic.scenario;
    let looked_at = match scenario.looked_at {
        LookedAt::Lot => LOT,
        _ => DEAD_LETTERS,
    };
    let steps = Steps {
        rehop,
        traffic,
        report,
        parked: traffic.fill_queue(looked_at, PARKED).await,
        edits: Edits::default(),
        consumer: None,
    };
    traffic.fill().await;
    let stop = CancellationToken::new();
    let commands = async {
        let _stops = stop.drop_guard_ref();
        steps.run().await
    };
    let consuming = async {
        if scenario.consumer == Some(Consumer::Application) {
            application::run(traffic, &stop).await;
        }
    };
    tokio::join!(commands, traffic.flow(&stop), consuming).0
}
