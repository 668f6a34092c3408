//! Names that one part of a topology gives for another. They are checked last, when all exist.

use super::Resolver;
use crate::{
    file::{
        Role,
        syntax::{At, Text},
    },
    names::{BUILT_IN, is_built_in},
    objects::{Destination, ObjectName},
};

impl Resolver<'_> {
    pub(super) fn refer(
        &mut self,
        kind: fn(String) -> Destination,
        name: &At<Text>,
    ) -> Destination {
        let to = kind(name.value.0.clone());
        self.references.push((to.clone(), name.at.clone()));
        to
    }

    pub(super) fn check_references(&mut self) {
        let (topology, report) = (&self.out.topology, &mut *self.out.report);
        let (exchanges, queues) = (&topology.objects.exchanges, &topology.objects.queues);
        let external = &topology.external_exchanges;
        for (to, at) in &self.references {
            match to {
                Destination::Exchange(name) if name.is_empty() => {
                    report.add(
                        at,
                        "nothing can be bound to or from the default exchange",
                        "name an exchange; the default one reaches each queue by its name already",
                    );
                }
                Destination::Exchange(name)
                    if !(exchanges.contains_key(name)
                        || external.contains_key(name)
                        || is_built_in(name)) =>
                {
                    let known = exchanges
                        .keys()
                        .chain(external.keys())
                        .map(String::as_str)
                        .chain(BUILT_IN.iter().map(|(name, _)| *name));
                    let help = "add it under `exchanges`, with `external: true` if someone else declares it";
                    report.undeclared(at, "exchange", name, known, help);
                }
                Destination::Queue(name) if !queues.contains_key(name) => {
                    let known = queues.keys().map(String::as_str);
                    report.undeclared(at, "queue", name, known, "add it under `queues`");
                }
                _ => {}
            }
        }
        for queue in topology.work_queues() {
            let name = queue.names().receipt_exchange();
            let origin = topology.origin(&ObjectName::Exchange(name.clone()));
            if let Some(origin) =
                origin.filter(|origin| matches!(origin.role, Role::Declared | Role::TimerEntrance))
            {
                let message = format!(
                    "`rehop replay {}` needs the exchange name `{name}` for itself",
                    queue.name()
                );
                report.add(&origin.location, message, "choose another name");
            }
        }
    }
}
