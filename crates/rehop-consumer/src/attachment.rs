//! Reads from the arguments of a work queue, and of its exchanges, where a nacked message goes, and
//! whether it has a single active consumer.

use lapin::{
    ExchangeKind,
    options::{ExchangeDeclareOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use rehop_broker::{
    Connection, RefusalKind,
    admin::{Admin, texts},
};
use rehop_core::{Names, Safety};

use crate::{Queue, obstacle::Obstacle, preflight::LIMITS, queue::Ladder};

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

const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
const STRATEGY: &str = "x-dead-letter-strategy";
const OVERFLOW: &str = "x-overflow";
const SINGLE_ACTIVE: &str = "x-single-active-consumer";
/// Compared only on a quorum queue, and there after the dead-letter arguments and the overflow.
const COMPARED_LAST: &str = "x-quorum-initial-group-size";
/// Compared before the dead-letter exchange, on a classic queue.
const COMPARED_FIRST: [&str; 2] = ["x-expires", "x-message-ttl"];
/// Compared between the two. Where a question does not name one, any value will do.
const COMPARED_BETWEEN: [&str; 7] = [
    STRATEGY,
    "x-max-length",
    "x-max-length-bytes",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
    OVERFLOW,
    SINGLE_ACTIVE,
];

pub(crate) async fn read(
    connection: &Connection,
    names: Names<'_>,
) -> Result<Attachment, lapin::Error> {
    let arguments = texts([
        (DEAD_LETTER_EXCHANGE, &*names.dead_letter_exchange()),
        (STRATEGY, "at-least-once"),
        (OVERFLOW, "reject-publish"),
    ]);
    let differing =
        first_difference(&Admin::new(connection, LIMITS), names.queue(), arguments).await?;
    Ok(match differing.as_deref() {
        Ok(COMPARED_LAST) => Attachment::AtLeastOnce,
        Ok(DEAD_LETTER_EXCHANGE | "x-dead-letter-routing-key") => Attachment::Detached,
        Ok(name) if name.starts_with("x-") && !COMPARED_FIRST.contains(&name) => {
            Attachment::AtMostOnce
        }
        Ok(_) => Attachment::Unknown(Obstacle::OtherArguments),
        Err(obstacle) => Attachment::Unknown(obstacle.clone()),
    })
}

/// Whether the queue is seen to give messages to several consumers at once.
pub(crate) async fn lacks_single_active_consumer(
    admin: &Admin,
    queue: &Queue,
) -> Result<bool, lapin::Error> {
    let mut arguments = match queue.ladder {
        Ladder::ByArguments => {
            texts([(DEAD_LETTER_EXCHANGE, &*queue.names().dead_letter_exchange())])
        }
        _ => FieldTable::default(),
    };
    arguments.insert(SINGLE_ACTIVE.into(), AMQPValue::Boolean(true));
    Ok(first_difference(admin, &queue.name, arguments)
        .await?
        .as_deref()
        == Ok(SINGLE_ACTIVE))
}

/// AMQP shows a queue's arguments only in the refusal of a declaration that differs, which names
/// the first difference. The impossible last argument means that this never creates the queue.
async fn first_difference(
    admin: &Admin,
    queue: &str,
    mut arguments: FieldTable,
) -> Result<Result<String, Obstacle>, lapin::Error> {
    for (name, value) in [
        ("x-queue-type", "quorum"),
        (COMPARED_LAST, "rehop-only-compares-arguments"),
    ] {
        arguments.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    loop {
        let options = QueueDeclareOptions::durable();
        let Err(error) = admin.declare_queue(queue, options, arguments.clone()).await else {
            return Ok(Err(Obstacle::OtherArguments));
        };
        let refusal = match error.refusal() {
            Some(refusal) if refusal.kind == RefusalKind::PreconditionFailed => refusal,
            Some(refusal) if refusal.kind == RefusalKind::AccessRefused => {
                return Ok(Err(Obstacle::MayNotDeclare));
            }
            _ => return Err(error.into()),
        };
        let is_unrelated =
            |name| COMPARED_FIRST.contains(&name) || COMPARED_BETWEEN.contains(&name);
        match difference(&refusal.text) {
            Some((name, Some(value))) if is_unrelated(name) && !arguments.contains_key(name) => {
                arguments.insert(name.into(), value)
            }
            Some((name, _)) => return Ok(Ok(name.to_owned())),
            None => return Ok(Err(Obstacle::OtherArguments)),
        };
    }
}

/// Whether each exchange has the next as its alternate, so that any routing key finds a rung or
/// the lot. Call it once they are seen to exist: an equal declaration then changes nothing.
pub(crate) async fn verify_alternates(
    connection: &Connection,
    names: Names<'_>,
) -> Result<Safety<Obstacle>, lapin::Error> {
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

/// The argument that differs, and the queue's value if the refusal has all of it.
fn difference(refusal: &str) -> Option<(&str, Option<AMQPValue>)> {
    let rest = refusal.strip_prefix("PRECONDITION_FAILED - inequivalent arg '")?;
    let (name, rest) = rest.split_once('\'')?;
    let current = rest.rsplit_once("current is the value '");
    let value = current.and_then(|(_, rest)| {
        let (text, _) = rest.split_once('\'')?;
        let number = text.parse().map(AMQPValue::LongLongInt);
        let plain = number.or_else(|_| text.parse().map(AMQPValue::Boolean));
        Some(plain.unwrap_or_else(|_| AMQPValue::LongString(text.into())))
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
