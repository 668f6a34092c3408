//! One run, from set-up to report.

use std::cell::{RefCell, RefMut};
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::faults::{self, Incident};
use crate::fleet::Fleet;
use crate::ledger::{Journal, Ledger};
use crate::operator::{Job, Operator};
use crate::options::Options;
use crate::report::Report;
use crate::stage::Stage;
use crate::{audit, naive, publisher};

pub(crate) const JOURNAL: &str = "calls.jsonl";

/// What the parts of a run share. They all take turns on one task.
pub(crate) struct Run<'a> {
    pub(crate) options: &'a Options,
    pub(crate) fleet: Fleet,
    pub(crate) operator: Operator,
    pub(crate) stage: Stage,
    pub(crate) incidents: RefCell<Vec<Incident>>,
    /// The consumers' memory after each fault of a soak.
    pub(crate) memory: RefCell<Vec<u64>>,
    ledger: RefCell<Ledger>,
}

pub(crate) async fn run(options: &Options) -> Result<Report> {
    let run = Run {
        options,
        fleet: Fleet::default(),
        operator: Operator::default(),
        stage: Stage::set_up(options).await?,
        incidents: RefCell::default(),
        memory: RefCell::default(),
        ledger: RefCell::default(),
    };
    if options.naive {
        naive::declare(&run.stage.vhost).await?;
    } else {
        run.operator.finish(&run, Job::Deploy).await?;
    }
    let background = async { tokio::try_join!(run.fleet.supervise(&run), run.follow_journal()) };
    tokio::select! {
        report = run.play() => report,
        Err(error) = background => Err(error),
    }
}

impl Run<'_> {
    pub(crate) fn ledger(&self) -> RefMut<'_, Ledger> {
        self.ledger.borrow_mut()
    }

    async fn play(&self) -> Result<Report> {
        let start = Instant::now();
        let (faults_over, traffic_over) = (CancellationToken::new(), CancellationToken::new());
        let causing = async {
            let _over = faults_over.drop_guard_ref();
            faults::cause_all(self, &traffic_over).await
        };
        let publishing = async {
            let _over = traffic_over.drop_guard_ref();
            publisher::publish(self, &faults_over).await
        };
        let operating = async {
            if !self.options.has_operator() {
                return Ok(());
            }
            self.operator.work(self, &traffic_over).await
        };
        // No fault is dropped for another part's failure, since that could leave a node down.
        let (caused, worked) =
            tokio::join!(causing, async { tokio::try_join!(publishing, operating) });
        let played = worked.and(caused);
        if let Err(error) = &played {
            eprintln!("cut short: {error:#}\n{}", self.fleet.last_words());
        }
        eprintln!("waiting for the queues to drain");
        let stuck = audit::settle(self).await?;
        Ok(Report::new(self, stuck, played.err(), start.elapsed()))
    }

    async fn follow_journal(&self) -> Result<()> {
        let mut journal = Journal::open(&self.stage.vhost.folder().join(JOURNAL))?;
        loop {
            for call in journal.news()? {
                self.ledger().call(call);
            }
            sleep(Duration::from_millis(50)).await;
        }
    }
}
