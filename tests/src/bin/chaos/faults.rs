//! The faults, and how long traffic takes to recover from each.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use nix::sys::signal::Signal;
use rehop_tests::Proxy;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use xtask::broker::Container;

use crate::fleet;
use crate::run::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fault {
    KillConsumer,
    KillCli,
    FreezeConnections,
    CutConnections,
    KillLeader,
    CutOffNode,
    RestartAll,
    MemoryAlarm,
    KillService,
    FreezeService,
}

/// A fault that was caused.
#[derive(Serialize)]
pub(crate) struct Incident {
    pub(crate) fault: Fault,
    /// Whether another was under way at some time during it.
    pub(crate) met_another: bool,
    /// From the fault's end until a message published after that was handled.
    pub(crate) recovery_seconds: f64,
}

/// The faults that have begun, and those of them that have ended.
#[derive(Default)]
struct Count {
    begun: Cell<usize>,
    ended: Cell<usize>,
}

/// With `--overlap`, the nodes' faults and the clients' are two series, which keep their own pace.
pub(crate) async fn cause_all(run: &Run<'_>, traffic_over: &CancellationToken) -> Result<()> {
    let is_apart = |fault: &Fault| run.options.overlap && fault.harms_a_node();
    let (apart, others): (Vec<_>, Vec<_>) = kinds(run)?.into_iter().partition(is_apart);
    recovery(run).await.context("traffic did not start")?;
    let (count, seed) = (Count::default(), run.options.seed);
    // Neither is dropped for the other's failure, since that could leave a node down.
    let (first, second) = tokio::join!(
        cause_in_turn(run, &others, seed, &count, traffic_over),
        cause_in_turn(run, &apart, !seed, &count, traffic_over)
    );
    first.and(second)
}

/// Causes one fault after another, each once traffic has recovered from the last.
async fn cause_in_turn(
    run: &Run<'_>,
    kinds: &[Fault],
    seed: u64,
    count: &Count,
    traffic_over: &CancellationToken,
) -> Result<()> {
    let (options, start) = (run.options, Instant::now());
    let (mut dice, mut deck) = (fastrand::Rng::with_seed(seed), Vec::new());
    let is_over = || {
        (options.soak).map_or(count.begun.get() >= options.faults, |soak| {
            start.elapsed() > soak
        })
    };
    while !kinds.is_empty() {
        if deck.is_empty() {
            deck.extend_from_slice(kinds);
            dice.shuffle(&mut deck);
        }
        let fault = deck.swap_remove(0);
        sleep(options.hold.mul_f64(dice.f64() / 5.0)).await;
        if is_over() || traffic_over.is_cancelled() {
            break;
        }
        let hold = options.hold.mul_f64(0.1 + 0.9 * dice.f64());
        let (number, ended_before) = (count.begun.get() + 1, count.ended.get());
        count.begun.set(number);
        let named = || format!("fault {number}, {fault}");
        fault
            .cause(run, hold, dice.fork())
            .await
            .with_context(named)?;
        let met_another = count.begun.get() > ended_before + 1;
        count.ended.set(count.ended.get() + 1);
        let Some(took) = traffic_over.run_until_cancelled(recovery(run)).await else {
            break;
        };
        let took = took.with_context(named)?;
        let confirmed = run.ledger().confirmed();
        let (name, at) = (named(), start.elapsed().as_secs());
        eprintln!("{at:>5}s  {name}: recovered in {took:.1?}; {confirmed} confirmed");
        run.incidents.borrow_mut().push(Incident {
            fault,
            met_another,
            recovery_seconds: took.as_secs_f64(),
        });
        if options.soak.is_some() {
            run.memory.borrow_mut().push(run.fleet.memory()?);
        }
    }
    Ok(())
}

fn kinds(run: &Run<'_>) -> Result<Vec<Fault>> {
    let options = run.options;
    let possible = |fault: &Fault| match fault {
        Fault::FreezeConnections | Fault::CutConnections => true,
        _ if options.soak.is_some() => false,
        Fault::KillConsumer => true,
        Fault::KillService | Fault::FreezeService => options.http,
        Fault::KillCli => options.has_operator(),
        _ => !run.stage.nodes().is_empty(),
    };
    for fault in &options.only {
        ensure!(
            possible(fault),
            "{fault} is not possible with these options"
        );
    }
    let wanted = |fault: &Fault| options.only.is_empty() || options.only.contains(fault);
    Ok(Fault::value_variants()
        .iter()
        .copied()
        .filter(possible)
        .filter(wanted)
        .collect())
}

async fn recovery(run: &Run<'_>) -> Result<Duration> {
    let (start, next) = (Instant::now(), run.ledger().issued());
    while !run.ledger().has_reached(next) {
        let patience = run.options.patience;
        ensure!(
            start.elapsed() < patience,
            "no new message was handled for {patience:?}"
        );
        sleep(Duration::from_millis(50)).await;
    }
    Ok(start.elapsed())
}

impl Fault {
    fn harms_a_node(self) -> bool {
        matches!(
            self,
            Self::KillLeader | Self::CutOffNode | Self::RestartAll | Self::MemoryAlarm
        )
    }

    async fn cause(self, run: &Run<'_>, hold: Duration, mut dice: fastrand::Rng) -> Result<()> {
        let (nodes, proxies) = (run.stage.nodes(), &run.stage.proxies);
        match self {
            Self::KillConsumer => run.fleet.kill(dice.usize(..fleet::SIZE)),
            Self::KillService => {
                let index = dice.usize(..fleet::SIZE);
                run.fleet.signal_service(index, Signal::SIGKILL);
                sleep(hold).await;
                run.fleet.start_service(run, index)?;
            }
            Self::FreezeService => {
                let index = dice.usize(..fleet::SIZE);
                run.fleet.signal_service(index, Signal::SIGSTOP);
                sleep(hold).await;
                run.fleet.signal_service(index, Signal::SIGCONT);
            }
            Self::KillCli => run.operator.kill_one(dice, run.options.patience).await?,
            Self::CutConnections => proxies.iter().for_each(Proxy::cut),
            Self::FreezeConnections => {
                proxies.iter().for_each(Proxy::freeze_open);
                sleep(hold).await;
                proxies.iter().for_each(Proxy::resume);
            }
            Self::KillLeader => {
                let leader = leader(run).await?;
                for_a_while(leader, hold, Container::kill, Container::boot).await?;
            }
            Self::CutOffNode => {
                let node = match dice.bool() {
                    true => leader(run).await?,
                    false => &nodes[dice.usize(..nodes.len())],
                };
                for_a_while(node, hold, Container::cut_off, Container::reconnect).await?;
                act(node, Container::wait_until_in_cluster).await?;
            }
            Self::RestartAll => {
                for node in nodes {
                    for_a_while(node, Duration::ZERO, Container::stop, Container::boot).await?;
                }
            }
            Self::MemoryAlarm => {
                let node = &nodes[dice.usize(..nodes.len())];
                let raise = |node: &Container| watermark(node, "0");
                for_a_while(node, hold, raise, |node| watermark(node, "0.6")).await?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

type Action = fn(&Container) -> Result<()>;

async fn for_a_while(node: &Container, hold: Duration, harm: Action, heal: Action) -> Result<()> {
    act(node, harm).await?;
    sleep(hold).await;
    act(node, heal).await
}

/// Docker's commands block, and the traffic must go on meanwhile.
async fn act(node: &Container, action: Action) -> Result<()> {
    let node = node.clone();
    tokio::task::spawn_blocking(move || action(&node)).await?
}

fn watermark(node: &Container, fraction: &str) -> Result<()> {
    node.ctl(&["set_vm_memory_high_watermark", fraction])
        .map(drop)
}

/// The node that leads the work queue. There is none during an election or a migration.
async fn leader<'a>(run: &'a Run<'_>) -> Result<&'a Container> {
    let start = Instant::now();
    loop {
        let path = format!("queues/{{vhost}}/{}", run.operator.queue());
        let queue = run.stage.ask(&path).await;
        let name = queue.as_ref().and_then(|queue| queue["leader"].as_str());
        if let Some(node) = run
            .stage
            .nodes()
            .iter()
            .find(|node| Some(&*node.name()) == name)
        {
            return Ok(node);
        }
        ensure!(
            start.elapsed() < run.options.patience,
            "the work queue has no leader"
        );
        sleep(Duration::from_millis(500)).await;
    }
}
