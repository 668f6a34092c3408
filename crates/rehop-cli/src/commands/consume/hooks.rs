//! The programs behind `--on-park` and `--on-halt`.

use std::{ffi::OsString, sync::Arc};

use rehop_consumer::{FailureRecord, Halt, Message, external::program::Program};
use rehop_parking::hook;
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::task::TaskTracker;

use super::handler;
use crate::exit::Result;

const AT_ONCE: usize = 4;
/// A flood of parked messages must not fill memory with calls that wait.
const BACKLOG: usize = 1000;

#[derive(Debug, Clone)]
pub(super) struct Hooks {
    on_park: Option<Arc<Program>>,
    on_halt: Option<Arc<Program>>,
    turns: Arc<Semaphore>,
    calls: TaskTracker,
}

impl Hooks {
    pub(super) fn new(on_park: Option<&OsString>, on_halt: Option<&OsString>) -> Result<Self> {
        let find = |name: Option<&OsString>| {
            name.map(|name| handler::find(name, &[]).map(Arc::new))
                .transpose()
        };
        Ok(Self {
            on_park: find(on_park)?,
            on_halt: find(on_halt)?,
            turns: Arc::new(Semaphore::new(AT_ONCE)),
            calls: TaskTracker::new(),
        })
    }

    pub(super) fn parked(&self, message: &Message, record: &FailureRecord) {
        let Some(program) = &self.on_park else { return };
        if self.calls.len() >= BACKLOG {
            return tracing::warn!(
                id = message.id(),
                "--on-park is too far behind, and is not run for this message"
            );
        }
        self.call(
            program,
            Some(self.turns.clone()),
            json!({
                "queue": record.queue,
                "id": message.id(),
                "reason": record.reason.name(),
                "class": record.failure.class,
                "error": record.failure.text,
                "attempts": record.attempts,
                "exchange": record.origin.exchange,
                "routing_key": record.origin.routing_key,
                "consumer": record.consumer,
            }),
        );
    }

    pub(super) fn halted(&self, halt: &Halt) {
        let Some(program) = &self.on_halt else { return };
        // It does not wait behind the burst of parks that led to it.
        self.call(
            program,
            None,
            json!({
                "queue": halt.queue,
                "failures": halt.failures,
                "window": halt.policy.window(),
                "class": halt.last_failure.class,
                "error": halt.last_failure.text,
            }),
        );
    }

    pub(super) async fn finish(&self) {
        self.calls.close();
        let _ = timeout(hook::TIME_LIMIT, self.calls.wait()).await;
    }

    fn call(&self, program: &Arc<Program>, turns: Option<Arc<Semaphore>>, event: Value) {
        let program = program.clone();
        self.calls.spawn(async move {
            let _turn =
                futures::future::OptionFuture::from(turns.map(Semaphore::acquire_owned)).await;
            if let Err(error) = hook::run(&mut program.command(), &event).await {
                tracing::warn!(%error, "a hook failed");
            }
        });
    }
}
