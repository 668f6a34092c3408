//! Where a published message arrives, by the model of the broker.

use std::time::Duration;

use rehop_broker::{Outgoing, lapin::types::AMQPValue};
use rehop_core::{BrokerVersion, DeathReason, headers};
use rehop_model::{
    Envelope, Router, Scheduler, Topology,
    objects::{Destination, ObjectName, Value},
};

/// Timers may feed each other in a circle.
const MOST_HOPS: usize = 10_000;

pub(super) struct Arrival {
    pub(super) queue: String,
    /// The time that it spends in delays and schedulers.
    pub(super) after: Duration,
    /// The route that its handler is told.
    pub(super) exchange: String,
    pub(super) key: String,
}

/// `None` if its exchange does not exist.
pub(super) fn arrivals(topology: &Topology, message: &Outgoing) -> Option<Vec<Arrival>> {
    let router = Router::for_topology(topology, BrokerVersion::V4_3);
    let table = message.properties.headers().iter().flatten();
    let route = table.fold(
        Envelope::new(&message.exchange, &message.routing_key),
        |route, (name, it)| route.with_header(name.as_str(), value(it)),
    );
    let (mut open, mut arrivals) = (vec![(Duration::ZERO, route)], Vec::new());
    for _ in 0..MOST_HOPS {
        let Some((after, route)) = open.pop() else {
            break;
        };
        for queue in router.route(&route) {
            match topology.wait_of(queue) {
                Some(wait) => {
                    let expired = router.dead_letter(&route, queue, &DeathReason::Expired);
                    open.extend(expired.map(|route| (after + wait, route)));
                }
                None => arrivals.push(Arrival {
                    queue: queue.to_owned(),
                    after,
                    exchange: shown_exchange(topology, route.exchange(), after).to_owned(),
                    key: route.key().to_owned(),
                }),
            }
        }
    }
    router.has_exchange(&message.exchange).then_some(arrivals)
}

/// The middleware names a timer, or a scheduler's target, and not the parts in between.
fn shown_exchange<'a>(topology: &'a Topology, exchange: &'a str, after: Duration) -> &'a str {
    let origin = topology.origin(&ObjectName::Exchange(exchange.to_owned()));
    let Some(timer) = origin
        .and_then(|it| it.parent.as_ref())
        .filter(|_| !after.is_zero())
    else {
        return exchange;
    };
    match topology.scheduler(timer.name()).map(Scheduler::target) {
        Some(Destination::Exchange(target)) => target,
        _ => timer.name(),
    }
}

fn value(header: &AMQPValue) -> Value {
    match header {
        AMQPValue::Boolean(flag) => Value::Bool(*flag),
        AMQPValue::FieldArray(items) => Value::List(items.as_slice().iter().map(value).collect()),
        _ => (headers::as_text(header).map(Value::from))
            .or(headers::as_integer(header).map(Value::Integer))
            .unwrap_or(Value::Null),
    }
}
