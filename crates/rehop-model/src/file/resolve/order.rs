//! A queue's `order`, and the arguments that it needs.

use rehop_core::order::{OnPark, Order};

use super::layers::Layers;
use crate::{
    WorkQueue,
    file::{expand::DELIVERY_LIMIT, report::Report},
    objects::{Queue, QueueKind, Value},
};

pub(super) const SINGLE_ACTIVE: &str = "x-single-active-consumer";
/// A crash counts against the whole window, and the consumer parks one cause at each start. At its
/// own limit the broker parks all of the window, so that is far off.
const BROKERS_DELIVERY_LIMIT: i64 = 1000;

pub(super) fn resolve(layers: &Layers, queue: &mut Queue, report: &mut Report) -> Option<Order> {
    let field = layers.get(|queue| &queue.order);
    let (written, at) = (field.enabled()?, field.key()?);
    if queue.arguments.contains_key("x-max-priority") {
        report.add(
            at,
            "a queue with priorities cannot keep an order",
            "remove `max_priority`, or `order`",
        );
    }
    let flag = layers.own.single_active_consumer.value();
    let argument = queue
        .arguments
        .insert(SINGLE_ACTIVE.to_owned(), true.into());
    if flag.is_some_and(|flag| !flag.0) || argument.is_some_and(|it| it != Value::Bool(true)) {
        report.add(
            at,
            "`order` needs a single active consumer",
            "remove `single_active_consumer: false`, or `order`",
        );
    }
    let on_park = written.on_park.value().map_or(OnPark::Continue, |it| it.0);
    let mut consumers_delivery_limit = None;
    if queue.kind == QueueKind::Quorum && !queue.arguments.contains_key(DELIVERY_LIMIT) {
        let brokers_limit = match on_park {
            // Each start that halts again counts as a delivery, and the broker must not park for that.
            OnPark::Halt => i32::MAX.into(),
            OnPark::Continue => {
                consumers_delivery_limit = Some(WorkQueue::DEFAULT_DELIVERY_LIMIT);
                BROKERS_DELIVERY_LIMIT
            }
        };
        queue
            .arguments
            .insert(DELIVERY_LIMIT.to_owned(), brokers_limit.into());
    }
    let by = written.by.get()?;
    let help = "write `routing-key`, `header:NAME` or `json:/POINTER`, as in `\"header:account\"`";
    Some(Order {
        by: (by.value.0.parse())
            .map_err(|()| report.add(&by.at, "this does not say where a key is", help))
            .ok()?,
        on_park,
        consumers_delivery_limit,
        window: (written.window.value())
            .and_then(|it| it.0.try_into().ok())
            .unwrap_or(Order::DEFAULT_WINDOW),
    })
}
