//! The parking lot, error queue or rung that a request names.

use rehop_core::duration;
use rehop_parking::ParkingLot;

use super::{
    App,
    caller::Caller,
    grant::Role,
    problem::{Problem, Result},
};
use crate::shell_word;

/// A watched queue, and its lot or one of its rungs.
#[derive(Debug, Clone)]
pub(super) struct Target {
    pub(super) vhost: String,
    pub(super) queue: String,
    pub(super) lot: ParkingLot,
    /// Who has asked for it.
    pub(super) who: String,
}

/// A caller, with their name for the audit log.
#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) caller: Caller,
    pub(super) name: String,
}

impl Target {
    /// The vhost, and the queue that holds the messages.
    pub(super) fn key(&self) -> (String, String) {
        (self.vhost.clone(), self.lot.lot().queue().to_owned())
    }

    /// Its number and delay, such as `2.30s`. Two rungs can share a number, if one is retired.
    pub(super) fn rung(&self) -> Option<String> {
        rung_name(&self.lot)
    }

    /// This rung of the same work queue, if one is named.
    pub(super) async fn on_rung(self, rung: Option<&str>) -> Result<Self> {
        let Some(rung) = rung else {
            return Ok(self);
        };
        let rungs = match self.lot.lot().work_queue() {
            Some(_) => self.lot.rungs().await?,
            None => Vec::new(),
        };
        let is_it = |lot: &ParkingLot| rung_name(lot).as_deref() == Some(rung);
        let lot = rungs.into_iter().find(is_it).ok_or_else(|| {
            Problem::not_found(format!(
                "queue {:?} has no rung {rung:?}; write its number and delay, such as 2.30s",
                self.queue
            ))
        })?;
        Ok(Self { lot, ..self })
    }

    /// The command for a message that a replay leaves, since only a command can be told its queue.
    pub(super) fn replay_command(&self, id: &str) -> String {
        let [lot, id] = [self.lot.lot().queue(), id].map(shell_word);
        format!("rehop replay --from={lot} --id={id} --to=QUEUE")
    }
}

impl App {
    /// Only watched queues can be reached. One on which the caller has no role seems not to exist.
    pub(super) async fn target(
        &self,
        Visitor { caller, name }: &Visitor,
        role: Role,
        vhost: Option<&str>,
        queue: &str,
    ) -> Result<Target> {
        let discovers = self.watcher.monitor.discovers;
        if discovers {
            self.watcher.latest().await;
        }
        let lots = self.watcher.lots_of(queue).into_iter();
        let mut lots = lots.filter(|(name, _)| {
            vhost.is_none_or(|vhost| vhost == name) && caller.has(Role::Counts, name, Some(queue))
        });
        match (lots.next(), lots.next()) {
            (Some((vhost, lot)), None) => caller.require(role, &vhost, queue).map(|()| Target {
                vhost,
                queue: queue.to_owned(),
                lot: lot.on_behalf_of(name),
                who: name.clone(),
            }),
            (None, _) => Err(Problem::not_found(match discovers {
                true => format!("no work queue or error queue {queue:?} has been found"),
                false => format!("the topology has no work queue {queue:?}"),
            })),
            _ => Err(Problem::bad_request(format!(
                "several vhosts have a queue {queue:?}; name one with `vhost`"
            ))),
        }
    }
}

fn rung_name(lot: &ParkingLot) -> Option<String> {
    let rung = lot.lot().as_rung()?;
    Some(format!(
        "{}.{}",
        rung.number(),
        duration::format(rung.delay())
    ))
}
