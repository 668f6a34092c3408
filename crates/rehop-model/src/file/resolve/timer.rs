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

impl Resolver<'_> {
    pub(super) fn timers<'a>(
        &mut self,
        delays: impl Iterator<Item = (&'a At<String>, &'a syntax::Delay)>,
        schedulers: impl Iterator<Item = (&'a At<String>, &'a syntax::Scheduler)>,
    ) {
        let mut built: Vec<(Origin, Destination, &Field<Flag>)> = Vec::new();
        for (name, written) in delays {
            let origin = origin(
                Role::TimerEntrance,
                Some(Parent::Delay(name.value.clone())),
                name,
                written.allow.items(),
            );
            let target = self.delay(name, written, &origin);
            built.push((origin, target, &written.keep_unroutable));
        }
        for (name, written) in schedulers {
            let origin = origin(
                Role::TimerEntrance,
                Some(Parent::Scheduler(name.value.clone())),
                name,
                written.allow.items(),
            );
            built.extend(
                self.scheduler(name, written, &origin)
                    .map(|target| (origin, target, &written.keep_unroutable)),
            );
        }
        for (origin, target, keep) in built {
            if let (Some(parent), Destination::Exchange(target)) = (origin.parent(), target)
                && keep.value().is_none_or(|keep| keep.0)
                && !self.out.is_full()
            {
                timer::keep_unroutable(TimerNames(parent.name()), &target, &origin, &mut self.out);
            }
        }
    }

    fn delay(
        &mut self,
        name: &At<String>,
        written: &syntax::Delay,
        origin: &Origin,
    ) -> Destination {
        self.check_declarable("a delay", name);
        written
            .key
            .get()
            .into_iter()
            .for_each(|key| self.check_key(key));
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
        timer::delay(&delay, kind(&written.r#type), origin, &mut self.out);
        let target = delay.target.clone();
        self.out.topology.delays.insert(delay.name.clone(), delay);
        target
    }

    fn scheduler(
        &mut self,
        name: &At<String>,
        written: &syntax::Scheduler,
        origin: &Origin,
    ) -> Option<Destination> {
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
        let scheduler = Scheduler {
            cascade,
            target: target.clone(),
        };
        timer::scheduler(&scheduler, kind(&written.r#type), origin, &mut self.out);
        self.out
            .topology
            .schedulers
            .insert(name.value.clone(), scheduler);
        Some(target)
    }

    /// The one target. After a mistake it is a nameless queue, which is never used.
    fn target(
        &mut self,
        name: &At<String>,
        exchange: &Field<Text>,
        queue: &Field<Text>,
    ) -> Destination {
        match (exchange, queue) {
            (
                Field::Given {
                    value: exchange, ..
                },
                Field::Absent,
            ) if exchange.value.0 == name.value => {
                self.add(
                    &exchange.at,
                    format!("`{}` would feed itself", name.value),
                    "name the exchange that messages go to afterwards",
                );
            }
            (
                Field::Given {
                    value: exchange, ..
                },
                Field::Absent,
            ) => return self.refer(Destination::Exchange, exchange),
            (Field::Absent, Field::Given { value: queue, .. }) => {
                return self.refer(Destination::Queue, queue);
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

fn kind(written: &Field<syntax::WaitType>) -> QueueKind {
    written.value().map_or(QueueKind::Quorum, |kind| kind.0)
}
