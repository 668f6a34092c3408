//! A queue's `order`, and the arguments that it needs.

use rehop_core::order::{OnPark, Order};

use super::layers::Layers;
use crate::{
    file::{expand::DELIVERY_LIMIT, report::Report},
    objects::{Queue, QueueKind, Value},
};

pub(super) const SINGLE_ACTIVE: &str = "x-single-active-consumer";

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
    // Each start that halts again counts as a delivery, and the broker must not park for that.
    if on_park == OnPark::Halt && queue.kind == QueueKind::Quorum {
        queue
            .arguments
            .entry(DELIVERY_LIMIT.to_owned())
            .or_insert(i64::from(i32::MAX).into());
    }
    let by = written.by.get()?;
    let help = "write `routing-key`, `header:NAME` or `json:/POINTER`, as in `\"header:account\"`";
    Some(Order {
        by: (by.value.0.parse())
            .map_err(|()| report.add(&by.at, "this does not say where a key is", help))
            .ok()?,
        on_park,
        window: (written.window.value())
            .and_then(|it| it.0.try_into().ok())
            .unwrap_or(Order::DEFAULT_WINDOW),
    })
}
