//! The faults, and how long traffic takes to recover from each.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use nix::sys::signal::Signal;
use rehop_tests::Proxy;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use xtask::broker::Container;

use crate::run::Run;
use crate::{QUEUE, fleet};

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
    /// From the fault's end until a message published after that was handled.
    pub(crate) recovery_seconds: f64,
}

/// Causes one fault after another, each once traffic has recovered from the last.
pub(crate) async fn cause_all(run: &Run<'_>) -> Result<()> {
    let options = run.options;
    let kinds = kinds(run)?;
    let mut dice = fastrand::Rng::with_seed(options.seed);
    let mut deck = Vec::new();
    recovery(run).await.context("traffic did not start")?;
    let start = Instant::now();
    for number in 1.. {
        if options
            .soak
            .map_or(number > options.faults, |soak| start.elapsed() > soak)
        {
            break;
        }
        if deck.is_empty() {
            deck.clone_from(&kinds);
            dice.shuffle(&mut deck);
        }
        let fault = deck.swap_remove(0);
        sleep(options.hold.mul_f64(dice.f64() / 5.0)).await;
        let hold = options.hold.mul_f64(0.1 + 0.9 * dice.f64());
        let named = || format!("fault {number}, {fault}");
        fault
            .cause(run, hold, dice.fork())
            .await
            .with_context(named)?;
        let took = recovery(run).await.with_context(named)?;
        let confirmed = run.ledger().confirmed();
        let (name, at) = (named(), start.elapsed().as_secs());
        eprintln!("{at:>5}s  {name}: recovered in {took:.1?}; {confirmed} confirmed");
        let recovery_seconds = took.as_secs_f64();
        run.incidents.borrow_mut().push(Incident {
            fault,
            recovery_seconds,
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
        let queue = run.stage.ask(&format!("queues/{{vhost}}/{QUEUE}")).await;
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
            "`{QUEUE}` has no leader"
        );
        sleep(Duration::from_millis(500)).await;
    }
}
