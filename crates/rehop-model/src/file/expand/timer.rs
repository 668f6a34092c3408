//! The objects behind a delay or a scheduler.

use rehop_core::schedule::{BITS_HEADER, STEP_HEADER, bit_header};

use super::{ALTERNATE, Builder, PartBuilder, keeping_queue, table, wait_queue};
use crate::{
    file::{Delay, Origin, Role, Scheduler},
    lookup::bindings_from,
    names::TimerNames,
    objects::{
        Binding, Destination,
        ExchangeKind::{self, Fanout, Headers},
        QueueKind,
    },
};

pub(in crate::file) fn delay(
    delay: &Delay,
    kind: QueueKind,
    origin: &Origin,
    builder: &mut Builder,
) {
    let (mut add, names) = (PartBuilder { builder, origin }, TimerNames(delay.name()));
    let wait = names.wait_queue(delay.after);
    add.exchange(Role::TimerEntrance, delay.name(), Fanout, None);
    let waiting = wait_queue(kind, delay.after, &names.due_exchange(), delay.key());
    add.queue(Role::WaitQueue, &wait, waiting);
    add.bind(Binding::to_queue(delay.name(), &wait, ""));
    way_out(names, &delay.target, kind, add);
}

pub(in crate::file) fn scheduler(
    scheduler: &Scheduler,
    kind: QueueKind,
    origin: &Origin,
    builder: &mut Builder,
) {
    let mut add = PartBuilder { builder, origin };
    let names = TimerNames(scheduler.name());
    // The entrance takes only what fits this cascade. A publisher with another resolution or a
    // higher `max` gets its message back, where it would otherwise arrive early.
    add.exchange(Role::TimerEntrance, scheduler.name(), Headers, None);
    let way_in = |bits: u32, at: &str| {
        let step = scheduler.resolution().as_millis().to_string();
        Binding::to_exchange(scheduler.name(), at, "").with_arguments(table([
            ("x-match", "all".into()),
            (STEP_HEADER, step.into()),
            (BITS_HEADER, bits.to_string().into()),
        ]))
    };
    let mut below = names.due_exchange();
    add.bind(way_in(0, &below));
    for (level, wait) in (0..).zip(scheduler.cascade.levels()) {
        let name = names.level(scheduler.resolution(), level);
        add.exchange(Role::LevelExchange, &name, Headers, Some(&below));
        add.queue(Role::WaitQueue, &name, wait_queue(kind, wait, &below, None));
        let headers = table([("x-match", "all".into()), (&bit_header(level), "1".into())]);
        add.bind(Binding::to_queue(&name, &name, "").with_arguments(headers));
        add.bind(way_in(level + 1, &name));
        below = name;
    }
    way_out(names, &scheduler.target, kind, add);
}

/// An unroutable dead letter stays in a quorum queue, and 32 of them stop all behind them.
fn way_out(names: TimerNames, target: &Destination, kind: QueueKind, mut add: PartBuilder) {
    let (due, unroutable) = (names.due_exchange(), names.unroutable());
    add.exchange(Role::UnroutableExchange, &unroutable, Fanout, None);
    add.queue(
        Role::UnroutableQueue,
        &unroutable,
        keeping_queue(kind, None),
    );
    add.bind(Binding::to_queue(&unroutable, &unroutable, ""));
    add.exchange(Role::DueExchange, &due, Fanout, Some(&unroutable));
    add.bind(Binding::new(due, target.clone(), ""));
}

/// Keeps what the target exchange would not route. Call it once all bindings are in.
///
/// The alternate of `T.due` never fires while the target exchange exists, and giving the target
/// one would change it for every publisher. So a twin with the target's bindings finds out instead.
pub(in crate::file) fn keep_unroutable(
    names: TimerNames,
    target: &str,
    origin: &Origin,
    builder: &mut Builder,
) {
    let objects = &builder.topology.objects;
    let Some(exchange) = objects.exchanges.get(target) else {
        return;
    };
    if matches!(exchange.kind, ExchangeKind::Plugin(_))
        || exchange.arguments.contains_key(ALTERNATE)
    {
        return;
    }
    let kind = exchange.kind.clone();
    let routes: Vec<_> = bindings_from(&objects.bindings, target).cloned().collect();

    let (mut add, twin) = (PartBuilder { builder, origin }, names.routes_exchange());
    add.exchange(Role::RoutesExchange, &twin, kind, Some(&names.unroutable()));
    add.bind(Binding::to_exchange(&names.due_exchange(), &twin, ""));
    for route in routes {
        // The broker visits an exchange once for each message, so this makes no second copy.
        add.bind(Binding::to_exchange(&twin, target, &route.key).with_arguments(route.arguments));
    }
}
