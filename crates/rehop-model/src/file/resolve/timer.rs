//! Delays and schedulers.

use std::time::Duration;

use rehop_core::schedule::{Cascade, CascadeError};

use super::{Resolver, origin};
use crate::{
    file::{
        Delay, Origin, Parent, Role, Scheduler,
        expand::timer,
        syntax::{self, At, Field, Flag, Text},
    },
    names::TimerNames,
    objects::{Destination, QueueKind},
};

const DEFAULT_RESOLUTION: Duration = Duration::from_secs(1);

/// A timer that keeps what its target exchange would not route.
pub(super) struct Keeping {
    origin: Origin,
    exchange: String,
}

impl Resolver<'_> {
    /// Comes after all timers, since one may be bound to another's target.
    pub(super) fn keep_unroutable(&mut self, timers: Vec<Keeping>) {
        for Keeping { origin, exchange } in timers {
            if let Some(parent) = origin.parent.as_ref().filter(|_| !self.out.is_full()) {
                timer::keep_unroutable(
                    TimerNames(parent.name()),
                    &exchange,
                    &origin,
                    &mut self.out,
                );
            }
        }
    }

    pub(super) fn delay(&mut self, name: &At<String>, written: &syntax::Delay) -> Option<Keeping> {
        let parent = Some(Parent::Delay(name.value.clone()));
        let origin = origin(Role::TimerEntrance, parent, name, written.allow.items());
        self.check_declarable("a delay", name);
        self.check_key(written.key.get());
        if let Some(after) = written.after.get().filter(|after| after.value.0.is_zero()) {
            self.add(
                &after.at,
                "a delay of zero delays nothing",
                "write a time, such as `30m`, or bind the target directly",
            );
        }
        let delay = Delay {
            name: name.value.clone(),
            after: written
                .after
                .value()
                .map_or(Duration::ZERO, |after| after.0),
            target: self.target(name, &written.exchange, &written.queue),
            key: written.key.value().map(|key| key.0.clone()),
        };
        timer::delay(&delay, kind(&written.r#type), &origin, &mut self.out);
        let keeping = keeping(origin, &delay.target, &written.keep_unroutable);
        self.out.topology.delays.insert(delay.name.clone(), delay);
        keeping
    }

    pub(super) fn scheduler(
        &mut self,
        name: &At<String>,
        written: &syntax::Scheduler,
    ) -> Option<Keeping> {
        let parent = Some(Parent::Scheduler(name.value.clone()));
        let origin = origin(Role::TimerEntrance, parent, name, written.allow.items());
        self.check_declarable("a scheduler", name);
        let target = self.target(name, &written.exchange, &written.queue);
        let (resolution, max) = (written.resolution.get(), written.max.get()?);
        let cascade = Cascade::new(
            &name.value,
            resolution.map_or(DEFAULT_RESOLUTION, |step| step.value.0),
            max.value.0,
        )
        .map_err(|error| {
            let at = resolution
                .filter(|_| error == CascadeError::BadResolution)
                .map_or(&max.at, |step| &step.at);
            if error != CascadeError::BadName && !matches!(written.resolution, Field::Unreadable) {
                self.add(at, "this scheduler cannot work", error.to_string());
            }
        })
        .ok()?;
        let cascade = match &target {
            Destination::Exchange(exchange) => cascade.with_target_exchange(exchange),
            Destination::Queue(_) => cascade,
        };
        let scheduler = Scheduler { cascade, target };
        timer::scheduler(&scheduler, kind(&written.r#type), &origin, &mut self.out);
        let keeping = keeping(origin, &scheduler.target, &written.keep_unroutable);
        self.out
            .topology
            .schedulers
            .insert(name.value.clone(), scheduler);
        keeping
    }

    /// The one target. After a mistake it is a nameless queue, which is never used.
    fn target(
        &mut self,
        name: &At<String>,
        exchange: &Field<Text>,
        queue: &Field<Text>,
    ) -> Destination {
        match (exchange, queue) {
            (Field::Given { value, .. }, Field::Absent) if value.value.0 == name.value => self.add(
                &value.at,
                format!("`{}` would feed itself", name.value),
                "name the exchange that messages go to afterwards",
            ),
            (Field::Given { value, .. }, Field::Absent) => {
                return self.refer(Destination::Exchange, value);
            }
            (Field::Absent, Field::Given { value, .. }) => {
                return self.refer(Destination::Queue, value);
            }
            (Field::Unreadable, _) | (_, Field::Unreadable) => {}
            _ => self.add(
                &name.at,
                format!("`{}` needs exactly one target", name.value),
                "give it `exchange` or `queue`",
            ),
        }
        Destination::Queue(String::new())
    }
}

fn keeping(origin: Origin, target: &Destination, keep: &Field<Flag>) -> Option<Keeping> {
    let Destination::Exchange(exchange) = target.clone() else {
        return None;
    };
    let is_wanted = keep.value().is_none_or(|keep| keep.0);
    is_wanted.then_some(Keeping { origin, exchange })
}

fn kind(written: &Field<syntax::WaitType>) -> QueueKind {
    written.value().map_or(QueueKind::Quorum, |kind| kind.0)
}
