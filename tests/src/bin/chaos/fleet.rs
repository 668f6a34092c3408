//! The consumers' processes, started again whenever they end.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use rehop_tests::{Cli, Port, Running};
use tokio::time::sleep;

use crate::operator::DEPLOYED;
use crate::run::{JOURNAL, Run};

pub(crate) const SIZE: usize = 2;

#[derive(Default)]
pub(crate) struct Fleet {
    members: RefCell<[Option<Running>; SIZE]>,
    /// With `--http`, one for each member.
    services: RefCell<Vec<(Port, Option<Running>)>>,
    starts: Cell<usize>,
    /// What the last consumer that ended with an error said.
    complaint: RefCell<Option<String>>,
}

impl Fleet {
    /// Keeps every consumer running, until it is dropped or fails.
    pub(crate) async fn supervise(&self, run: &Run<'_>) -> Result<()> {
        if run.options.http {
            for index in 0..SIZE {
                self.services.borrow_mut().push((Port::reserve()?, None));
                self.start_service(run, index)?;
            }
        }
        loop {
            for index in 0..SIZE {
                let running = self.members.borrow_mut()[index]
                    .as_mut()
                    .map(Running::is_running);
                if running == Some(true) {
                    continue;
                }
                let fresh = self.start(run, index)?;
                let ended = self.members.borrow_mut()[index].replace(fresh);
                if let Some(ended) = ended {
                    let ended = ended.wait().await;
                    if ended.code.is_some() {
                        self.complaint.replace(Some(ended.stderr));
                        sleep(Duration::from_millis(500)).await;
                    }
                }
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Dropping a process sends it SIGKILL.
    pub(crate) fn kill(&self, index: usize) {
        self.members.borrow_mut()[index] = None;
    }

    pub(crate) fn signal_service(&self, index: usize, signal: Signal) {
        if let (_, Some(service)) = &self.services.borrow()[index] {
            service.signal(signal);
        }
    }

    pub(crate) fn start_service(&self, run: &Run<'_>, index: usize) -> Result<()> {
        let (port, running) = &mut self.services.borrow_mut()[index];
        let service = Cli::program(std::env::current_exe()?).args([
            "service",
            "--journal",
            JOURNAL,
            "--port",
            &port.number().to_string(),
        ]);
        *running = Some(
            service
                .open_stdin()
                .current_dir(run.stage.vhost.folder())
                .spawn(),
        );
        Ok(())
    }

    pub(crate) fn restarts(&self) -> usize {
        self.starts.get().saturating_sub(SIZE)
    }

    /// The last thing that the consumers said, for a run that has gone wrong.
    pub(crate) fn last_words(&self) -> String {
        let members = self.members.borrow();
        let texts = members.iter().flatten().map(Running::stderr);
        let texts: Vec<_> = texts.chain(self.complaint.borrow().clone()).collect();
        let tails = texts.iter().map(|text| xtask::last_lines(text, 6));
        tails.collect::<Vec<_>>().join("\n")
    }

    /// The resident memory of the largest consumer, in KiB.
    pub(crate) fn memory(&self) -> Result<u64> {
        let mut largest = 0;
        for member in self.members.borrow_mut().iter_mut().flatten() {
            if member.is_running() {
                let status = std::fs::read_to_string(format!("/proc/{}/status", member.id()))?;
                let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
                let size = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
                largest = largest.max(size.context("no resident size in /proc")?);
            }
        }
        Ok(largest)
    }

    fn start(&self, run: &Run<'_>, index: usize) -> Result<Running> {
        let turn = self.starts.replace(self.starts.get() + 1);
        let queue = run.operator.queue();
        if let Some((port, _)) = self.services.borrow().get(index) {
            let url = format!("http://127.0.0.1:{}/", port.number());
            let consumer = run
                .stage
                .vhost
                .cli(&["consume", &queue, "-f", DEPLOYED, "--http", &url]);
            let consumer = consumer.args(["--concurrency=16", "--timeout=5s"]);
            let consumer = consumer.args(run.options.keys.is_none().then_some("--prefetch=100"));
            return Ok(consumer
                .env("REHOP_URL", run.stage.proxied_urls(turn))
                .spawn());
        }
        let consumer = Cli::program(std::env::current_exe()?)
            .args(["consumer", "--journal", JOURNAL, "--queue", &queue])
            .args(run.options.batch.then_some("--batch"))
            .env("REHOP_URL", run.stage.proxied_urls(turn))
            .open_stdin()
            .current_dir(run.stage.vhost.folder());
        let consumer = match run.options.naive {
            true => consumer,
            false => consumer.args(["--topology", DEPLOYED]),
        };
        Ok(consumer.spawn())
    }
}
