//! The objects behind a delay or a scheduler.

use rehop_core::schedule::{BITS_HEADER, STEP_HEADER, bit_header};

use super::{ALTERNATE, Builder, exchange, keeping_queue, table, wait_queue};
use crate::{
    file::{Delay, Origin, Role, Scheduler},
    names::TimerNames,
    objects::{Arguments, Binding, Destination, ExchangeKind, QueueKind},
};

pub(in crate::file) fn delay(
    delay: &Delay,
    kind: QueueKind,
    origin: &Origin,
    builder: &mut Builder,
) {
    let names = TimerNames(delay.name());
    let wait = names.wait_queue(delay.after);
    builder.exchange(
        delay.name(),
        exchange(ExchangeKind::Fanout, None),
        origin.clone(),
    );
    let queue = wait_queue(kind, delay.after, &names.due_exchange(), delay.key());
    builder.queue(&wait, queue, origin.with_role(Role::WaitQueue));
    builder.bind(delay.name(), Destination::Queue(wait), origin);
    way_out(names, &delay.target, kind, origin, builder);
}

pub(in crate::file) fn scheduler(
    scheduler: &Scheduler,
    kind: QueueKind,
    origin: &Origin,
    builder: &mut Builder,
) {
    let names = TimerNames(scheduler.name());
    // The entrance takes only what fits this cascade. A publisher with another resolution or a
    // higher `max` gets its message back, where it would otherwise arrive early.
    builder.exchange(
        scheduler.name(),
        exchange(ExchangeKind::Headers, None),
        origin.clone(),
    );
    let enter = |bits: u32, at: &str, builder: &mut Builder| {
        let step = scheduler.resolution().as_millis().to_string();
        let headers = table([
            ("x-match", "all".into()),
            (STEP_HEADER, step.into()),
            (BITS_HEADER, bits.to_string().into()),
        ]);
        builder.bind_with(
            scheduler.name(),
            Destination::Exchange(at.to_owned()),
            "",
            headers,
            origin,
        );
    };
    let mut below = names.due_exchange();
    enter(0, &below, builder);
    for (level, wait) in (0..).zip(scheduler.cascade.levels()) {
        let name = names.level(scheduler.resolution(), level);
        builder.exchange(
            &name,
            exchange(ExchangeKind::Headers, Some(&below)),
            origin.with_role(Role::LevelExchange),
        );
        builder.queue(
            &name,
            wait_queue(kind, wait, &below, None),
            origin.with_role(Role::WaitQueue),
        );
        let headers = table([("x-match", "all".into()), (&bit_header(level), "1".into())]);
        builder.bind_with(&name, Destination::Queue(name.clone()), "", headers, origin);
        enter(level + 1, &name, builder);
        below = name;
    }
    way_out(names, &scheduler.target, kind, origin, builder);
}

/// An unroutable dead letter stays in a quorum queue, and 32 of them stop all behind them.
fn way_out(
    names: TimerNames,
    target: &Destination,
    kind: QueueKind,
    origin: &Origin,
    builder: &mut Builder,
) {
    let (due, unroutable) = (names.due_exchange(), names.unroutable());
    builder.exchange(
        &unroutable,
        exchange(ExchangeKind::Fanout, None),
        origin.with_role(Role::UnroutableExchange),
    );
    builder.queue(
        &unroutable,
        keeping_queue(kind, None),
        origin.with_role(Role::UnroutableQueue),
    );
    builder.bind(&unroutable, Destination::Queue(unroutable.clone()), origin);
    builder.exchange(
        &due,
        exchange(ExchangeKind::Fanout, Some(&unroutable)),
        origin.with_role(Role::DueExchange),
    );
    builder.bind(&due, target.clone(), origin);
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
    let Some(exchange_of_file) = objects.exchanges.get(target) else {
        return;
    };
    if matches!(exchange_of_file.kind, ExchangeKind::Plugin(_))
        || exchange_of_file.arguments.contains_key(ALTERNATE)
    {
        return;
    }
    let twin = exchange(exchange_of_file.kind.clone(), Some(&names.unroutable()));
    let least = Binding {
        source: target.to_owned(),
        destination: Destination::Queue(String::new()),
        key: String::new(),
        arguments: Arguments::new(),
    };
    let of_target = objects
        .bindings
        .range(least..)
        .take_while(|binding| binding.source == target);
    let routes: Vec<_> = of_target
        .map(|binding| (binding.key.clone(), binding.arguments.clone()))
        .collect();

    let name = names.routes_exchange();
    builder.exchange(&name, twin, origin.with_role(Role::RoutesExchange));
    builder.bind(
        &names.due_exchange(),
        Destination::Exchange(name.clone()),
        origin,
    );
    for (key, arguments) in routes {
        // The broker visits an exchange once for each message, so this makes no second copy.
        builder.bind_with(
            &name,
            Destination::Exchange(target.to_owned()),
            &key,
            arguments,
            origin,
        );
    }
}
