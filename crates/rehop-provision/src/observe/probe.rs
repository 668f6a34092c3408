//! Seeing a vhost over AMQP alone: a passive declare tells whether an object exists, and
//! declaring it again changes nothing and tells whether it differs.

use rehop_broker::RefusalKind;
use rehop_model::{
    Topology, names,
    objects::{Exchange, ExchangeKind, ObjectName, Queue, QueueKind, Value},
};

use super::{Differences, Observed, Probed};
use crate::{
    Difference, Result,
    plan::Properties,
    session::{AdminSession, concurrently},
};

enum Seen {
    Missing,
    Same,
    Differs(Differences),
    Uncompared,
}

pub(crate) async fn probe(
    session: &AdminSession,
    topology: &Topology,
    why: String,
    observed: &mut Observed,
) -> Result<()> {
    let (wanted, found) = (topology.objects(), &mut observed.objects);
    let mut probed = Probed {
        why,
        ..Probed::default()
    };
    let mut exists = |object: ObjectName, seen| {
        match seen {
            Seen::Missing => return false,
            Seen::Same => {}
            Seen::Differs(mismatch) => drop(probed.mismatches.insert(object, mismatch)),
            Seen::Uncompared => probed.uncompared.push(object),
        }
        true
    };

    let mut each = Vec::new();
    for (name, exchange) in &wanted.exchanges {
        each.push(probe_exchange(session, name, exchange));
    }
    for ((name, exchange), seen) in wanted.exchanges.iter().zip(concurrently(each).await?) {
        if exists(ObjectName::Exchange(name.clone()), seen) {
            found.exchanges.insert(name.clone(), exchange.clone());
        }
    }

    let mut each = Vec::new();
    for (name, queue) in &wanted.queues {
        each.push(probe_queue(session, name, queue));
    }
    for ((name, queue), (seen, held)) in wanted.queues.iter().zip(concurrently(each).await?) {
        if exists(ObjectName::Queue(name.clone()), seen) {
            found.queues.insert(name.clone(), queue.clone());
        }
        if held {
            // Only its name is known.
            let stand_in = Queue::new(QueueKind::Classic, Default::default());
            found.queues.insert(names::holding(name), stand_in);
        }
    }

    for (_, former) in topology.renames() {
        // One that the user may not ask about may be there.
        let may_exist = match session.look_at(former).await {
            Err(error) if error.is(RefusalKind::AccessRefused) => true,
            answer => answer?.is_some(),
        };
        if may_exist {
            let stand_in = Queue::new(QueueKind::Classic, Default::default());
            found.queues.insert(former.to_owned(), stand_in);
        }
    }

    for (name, kind) in topology.external_exchanges() {
        let may_exist = match session.admin.has_exchange(name).await {
            Err(error) if error.is(RefusalKind::AccessRefused) => true,
            answer => answer?,
        };
        if may_exist {
            found
                .exchanges
                .insert(name.to_owned(), stand_in_exchange(kind));
        }
    }
    observed.probed = Some(probed);
    Ok(())
}

async fn probe_exchange(session: &AdminSession, name: &str, exchange: &Exchange) -> Result<Seen> {
    if !session.admin.has_exchange(name).await? {
        return Ok(Seen::Missing);
    }
    judge(session.declare_exchange(name, exchange).await, exchange)
}

/// Also says whether a migration of the queue is unfinished.
async fn probe_queue(session: &AdminSession, name: &str, queue: &Queue) -> Result<(Seen, bool)> {
    let held = match session.look_at(&names::holding(name)).await {
        Err(error) if error.is(RefusalKind::AccessRefused) => false,
        looked => looked?.is_some(),
    };
    let seen = match session.look_at(name).await {
        Ok(None) => Seen::Missing,
        Ok(Some(_)) => judge(session.declare_queue(name, queue).await, queue)?,
        Err(error) if error.is(RefusalKind::Locked) => judge(Err(error), queue)?,
        Err(error) => return Err(error),
    };
    Ok((seen, held))
}

fn judge(declared: Result<()>, wanted: &impl Properties) -> Result<Seen> {
    let Err(error) = declared else {
        return Ok(Seen::Same);
    };
    match error.refusal().map(|refusal| (refusal.kind, &refusal.text)) {
        Some((RefusalKind::AccessRefused, _)) => Ok(Seen::Uncompared),
        Some((RefusalKind::PreconditionFailed | RefusalKind::Locked, text)) => {
            let first = difference(text, wanted).map(|it| vec![it]);
            Ok(Seen::Differs(first.ok_or_else(|| text.clone())))
        }
        _ => Err(error),
    }
}

/// Reads `inequivalent arg 'A' for ...: received ... but current is ...`. The broker cuts that
/// sentence at 255 bytes, so with long names its end is missing.
fn difference(text: &str, wanted: &impl Properties) -> Option<Difference> {
    let (argument, _) = text.split_once("inequivalent arg '")?.1.split_once('\'')?;
    let current = text.rsplit_once(" but current is ")?.1;
    let broker = match current {
        "none" => None,
        _ if !current.ends_with('\'') => return None,
        _ => {
            let quoted = current.strip_prefix("the value ").unwrap_or(current);
            let quoted = quoted
                .rsplit_once(" of type '")
                .map_or(quoted, |(value, _)| value);
            Some(plain(quoted.strip_prefix('\'')?.strip_suffix('\'')?))
        }
    };
    let (property, broker) = match argument {
        "x-queue-type" => ("type", broker.or(Some(QueueKind::Classic.name().into()))),
        other => (other, broker),
    };
    Some(Difference {
        property: property.to_owned(),
        broker,
        file: wanted.property(property),
    })
}

fn plain(text: &str) -> Value {
    let number = text.parse().map(Value::Integer);
    number
        .or_else(|_| text.parse().map(Value::Bool))
        .unwrap_or_else(|_| text.into())
}

/// For someone else's exchange, of which AMQP does not even show the type.
fn stand_in_exchange(kind: Option<&ExchangeKind>) -> Exchange {
    Exchange::new(kind.cloned().unwrap_or(ExchangeKind::Plugin(String::new())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(argument: &str, current: &str) -> Option<String> {
        let mut queue = Queue::new(QueueKind::Quorum, Default::default());
        queue.arguments.insert("x-message-ttl".to_owned(), 5.into());
        let text = format!(
            "PRECONDITION_FAILED - inequivalent arg '{argument}' for queue 'q' in vhost '/': \
             received 'x' but current is {current}"
        );
        difference(&text, &queue).map(|difference| difference.to_string())
    }

    #[test]
    fn both_values_are_read_from_the_brokers_refusal() {
        for (argument, current, expected) in [
            (
                "x-message-ttl",
                "'7'",
                "x-message-ttl: 7 on the broker, 5 in the file",
            ),
            (
                "x-message-ttl",
                "none",
                "x-message-ttl: not set on the broker, 5 in the file",
            ),
            (
                "x-max-length",
                "the value '9' of type 'long'",
                "x-max-length: 9 on the broker, not set in the file",
            ),
            (
                "x-queue-type",
                "none",
                r#"type: "classic" on the broker, "quorum" in the file"#,
            ),
            (
                "durable",
                "'false'",
                "durable: false on the broker, true in the file",
            ),
        ] {
            assert_eq!(read(argument, current).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_value_that_was_cut_off_is_not_guessed() {
        assert_eq!(read("x-message-ttl", "'70..."), None);
    }
}
