//! A connection that has a lot to itself.

use std::time::Duration;

use rehop_broker::{
    Connection,
    admin::{Admin, Limits},
};
use tokio::time::{Instant, sleep};

use super::{ANSWER_LIMIT, Counts, counts::Statistics, safety::Method, signs::ProgressSign};
use crate::{Error, ParkingLot, Place, error::Result};

/// The broker hands back a killed scan's messages a moment after it frees that scan's lock.
const WAIT_FOR_HANDBACK: Duration = Duration::from_secs(5);
pub(super) const POLL: Duration = Duration::from_millis(100);
const LIMITS: Limits = Limits {
    answer_time: ANSWER_LIMIT,
    // For the channels that hold the lot's messages.
    kept_numbers: 100,
};

/// Why a lot is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Look,
    /// A look that nobody is waiting for, and that gives way to any other.
    Watch,
    Replay,
    Discard,
}

pub(crate) struct LotSession {
    pub(crate) lot: ParkingLot,
    /// Whether one more channel could end the connection, as at a user's limit.
    pub(super) has_met_channel_limit: bool,
    pub(super) purpose: Purpose,
    pub(super) method: Method,
    /// Whether it is known to be a classic queue, whose order a partial look keeps.
    pub(crate) keeps_order: bool,
    /// Not where the user may not declare the lock.
    pub(super) has_lock: bool,
    pub(super) progress: ProgressSign,
    pub(super) statistics: Statistics,
    pub(crate) admin: Admin,
}

impl LotSession {
    /// Connects, without taking the lot.
    pub(crate) async fn connect(lot: &ParkingLot) -> Result<Self> {
        lot.broker.identify().await;
        let name = format!("rehop parked {}", lot.lot.queue());
        let mut session = Self {
            lot: lot.clone(),
            has_met_channel_limit: false,
            purpose: Purpose::Look,
            method: Method::default(),
            keeps_order: false,
            has_lock: false,
            progress: ProgressSign::default(),
            statistics: Statistics::default(),
            admin: Admin::new(&lot.broker.connect_to_consume(&name).await?, LIMITS),
        };
        let Err(error) = session.lot_counts().await else {
            return Ok(session);
        };
        let error = match error {
            Error::NoQueue { .. } => session.check_not_migrating().await.err().unwrap_or(error),
            other => other,
        };
        session.close().await;
        Err(error)
    }

    /// Connects, takes the lot, and makes sure that a look is safe and sees all of it.
    pub(crate) async fn open(lot: &ParkingLot, purpose: Purpose) -> Result<Self> {
        let mut session = Self::connect(lot).await?;
        session.purpose = purpose;
        match session.take_lot().await {
            Ok(()) => Ok(session),
            Err(error) => {
                session.close().await;
                Err(error)
            }
        }
    }

    pub(crate) fn queue(&self) -> &str {
        self.lot.lot.queue()
    }

    pub(crate) fn connection(&self) -> &Connection {
        self.admin.connection()
    }

    pub(crate) fn place(&self) -> Place {
        self.lot.place_on(self.connection().server())
    }

    pub(crate) async fn close(self) {
        self.admin.close().await;
    }

    /// Sleeps, unless it is told to stop.
    pub(super) async fn pause(&self, time: Duration) -> Result<()> {
        self.lot.stop.run_until_cancelled(sleep(time)).await;
        self.lot.check_stop()
    }

    /// Gives the lot's counts at a moment when it has no consumer.
    pub(super) async fn wait_for_other_consumers(&mut self) -> Result<Counts> {
        let start = Instant::now();
        loop {
            let counts @ Counts { consumers, .. } = self.lot_counts().await?;
            if consumers == 0 {
                return Ok(counts);
            }
            if start.elapsed() >= self.patience(WAIT_FOR_HANDBACK) {
                return Err(self.busy(format!("{consumers} other consumer(s)")));
            }
            self.pause(POLL).await?;
        }
    }

    /// How long to wait for something that takes at least this long. A monitor never waits.
    pub(super) fn patience(&self, least: Duration) -> Duration {
        match self.purpose {
            Purpose::Watch => Duration::ZERO,
            _ => self.lot.wait.max(least),
        }
    }

    pub(super) fn busy(&self, holder: String) -> Error {
        Error::Busy {
            queue: self.queue().to_owned(),
            holder,
        }
    }

    /// The checks come after the waits, during which a policy or a migration may change the lot.
    pub(super) async fn take_lot(&mut self) -> Result<()> {
        self.lock().await?;
        self.check_not_migrating().await?;
        self.wait_for_other_consumers().await?;
        self.method = self.check_look().await?;
        Ok(())
    }
}
