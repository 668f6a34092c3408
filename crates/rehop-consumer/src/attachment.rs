//! Reads from the arguments of a work queue, and of its exchanges, where a nacked message goes.

use lapin::{
    ExchangeKind,
    options::{ExchangeDeclareOptions, QueueDeclareOptions},
    types::AMQPValue,
};
use rehop_broker::{
    Connection, RefusalKind,
    admin::{Admin, texts},
};
use rehop_core::{Names, Safety};

use crate::{obstacle::Obstacle, preflight::LIMITS};

/// How a work queue hands a nacked message to its ladder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Attachment {
    /// It keeps the message until a rung or the lot confirms it, whatever is missing meanwhile.
    AtLeastOnce,
    /// It drops a message that finds no way at that moment.
    AtMostOnce,
    /// It names another exchange or none.
    Detached,
    Unknown(Obstacle),
}

/// Compared only on a quorum queue, and there after the dead-letter arguments and the overflow.
const COMPARED_LAST: &str = "x-quorum-initial-group-size";
/// Compared before the dead-letter exchange, on a classic queue.
const COMPARED_FIRST: [&str; 2] = ["x-expires", "x-message-ttl"];
/// Compared between the two, and of no matter to a nack.
const COMPARED_BETWEEN: [&str; 5] = [
    "x-max-length",
    "x-max-length-bytes",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
    "x-single-active-consumer",
];

/// AMQP shows a queue's arguments only in the refusal of a declaration that differs, which names
/// the first difference. The impossible last argument means that this never creates the queue.
pub(crate) async fn read(connection: &Connection, queue: &str) -> Result<Attachment, lapin::Error> {
    let mut arguments = texts([
        (
            "x-dead-letter-exchange",
            &*Names::of(queue).dead_letter_exchange(),
        ),
        ("x-dead-letter-strategy", "at-least-once"),
        ("x-overflow", "reject-publish"),
        ("x-queue-type", "quorum"),
        (COMPARED_LAST, "rehop-only-compares-arguments"),
    ]);
    let admin = Admin::new(connection, LIMITS);
    loop {
        let options = QueueDeclareOptions::durable();
        let Err(error) = admin.declare_queue(queue, options, arguments.clone()).await else {
            return Ok(Attachment::Unknown(Obstacle::OtherArguments));
        };
        let refusal = match error.refusal() {
            Some(refusal) if refusal.kind == RefusalKind::PreconditionFailed => refusal,
            Some(refusal) if refusal.kind == RefusalKind::AccessRefused => {
                return Ok(Attachment::Unknown(Obstacle::MayNotDeclare));
            }
            _ => return Err(error.into()),
        };
        let is_unrelated =
            |name| COMPARED_FIRST.contains(&name) || COMPARED_BETWEEN.contains(&name);
        return Ok(match difference(&refusal.text) {
            Some((COMPARED_LAST, _)) => Attachment::AtLeastOnce,
            Some(("x-dead-letter-exchange" | "x-dead-letter-routing-key", _)) => {
                Attachment::Detached
            }
            Some((name, Some(value))) if is_unrelated(name) && !arguments.contains_key(name) => {
                arguments.insert(name.into(), value);
                continue;
            }
            Some((name, _)) if name.starts_with("x-") && !COMPARED_FIRST.contains(&name) => {
                Attachment::AtMostOnce
            }
            _ => Attachment::Unknown(Obstacle::OtherArguments),
        });
    }
}

/// Whether each exchange has the next as its alternate, so that any routing key finds a rung or
/// the lot. Call it once they are seen to exist: an equal declaration then changes nothing.
pub(crate) async fn verify_alternates(
    connection: &Connection,
    queue: &str,
) -> Result<Safety<Obstacle>, lapin::Error> {
    let names = Names::of(queue);
    let admin = Admin::new(connection, LIMITS);
    for (exchange, kind, alternate) in [
        (
            names.dead_letter_exchange(),
            ExchangeKind::Headers,
            names.retry_exchange(),
        ),
        (
            names.retry_exchange(),
            ExchangeKind::Direct,
            names.first_retry_exchange(),
        ),
        (
            names.first_retry_exchange(),
            ExchangeKind::Fanout,
            names.parking_exchange(),
        ),
    ] {
        let arguments = texts([("alternate-exchange", &alternate)]);
        let options = ExchangeDeclareOptions {
            durable: true,
            ..Default::default()
        };
        if let Err(error) = (admin.declare_exchange(&exchange, kind, options, arguments)).await {
            return match error.refusal().map(|refusal| refusal.kind) {
                Some(RefusalKind::AccessRefused) => Ok(Safety::Unknown(Obstacle::Hidden(exchange))),
                Some(RefusalKind::PreconditionFailed) => {
                    Ok(Safety::Unsafe(Obstacle::Changed(exchange)))
                }
                _ => Err(error.into()),
            };
        }
    }
    admin.leave().await?;
    Ok(Safety::Verified)
}

/// The argument that differs, and the queue's value if that is a number or a flag.
fn difference(refusal: &str) -> Option<(&str, Option<AMQPValue>)> {
    let rest = refusal.strip_prefix("PRECONDITION_FAILED - inequivalent arg '")?;
    let (name, rest) = rest.split_once('\'')?;
    let current = rest.rsplit_once("current is the value '");
    let value = current.and_then(|(_, rest)| {
        let (text, _) = rest.split_once('\'')?;
        let number = text.parse().map(AMQPValue::LongLongInt);
        number
            .or_else(|_| text.parse().map(AMQPValue::Boolean))
            .ok()
    });
    Some((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_gives_the_argument_and_a_value_that_is_whole() {
        let start = "PRECONDITION_FAILED - inequivalent arg 'x-max-length' for queue 'q' in vhost '/': received none but current is the value '10";
        assert_eq!(
            difference(&format!("{start}' of type 'long'")),
            Some(("x-max-length", Some(AMQPValue::LongLongInt(10))))
        );
        assert_eq!(
            difference(&format!("{start}...")),
            Some(("x-max-length", None))
        );
        assert_eq!(
            difference("PRECONDITION_FAILED - invalid arg 'x-quorum-initial-group-size'"),
            None
        );
    }
}
