//! Finds which of the messages in flight came back.
//!
//! lapin hands a returned message to whichever confirm completes next, so a confirm says nothing
//! of its own message. Once all confirms are in, so are all returns.

use lapin::message::Delivery;

use crate::Outgoing;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Routed,
    Returned,
    /// It may be one that came back.
    Unknown,
}

pub(super) fn attribute(sent: &[&Outgoing], returned: &[Delivery]) -> Vec<Fate> {
    let mut fates = vec![Fate::Routed; sent.len()];
    let mut altered = Vec::new();
    // Equal messages can stand in for each other.
    for back in returned {
        let is_it = |&i: &usize| {
            fates[i] == Fate::Routed
                && is_alike(sent[i], back)
                && sent[i].properties == back.properties
        };
        match (0..sent.len()).find(is_it) {
            Some(index) => fates[index] = Fate::Returned,
            None => altered.push(back),
        }
    }

    // The broker removes BCC and can add headers, and a NaN equals nothing.
    let unmatched: Vec<_> = (0..sent.len())
        .filter(|&i| fates[i] == Fate::Routed)
        .collect();
    for back in &altered {
        let suspects: Vec<_> = unmatched
            .iter()
            .copied()
            .filter(|&i| is_alike(sent[i], back))
            .collect();
        let Some(&first) = suspects.first() else {
            return vec![Fate::Unknown; sent.len()];
        };
        let alike_returns = altered
            .iter()
            .filter(|other| is_alike(sent[first], other))
            .count();
        for &index in &suspects {
            fates[index] = if alike_returns >= suspects.len() {
                Fate::Returned
            } else {
                Fate::Unknown
            };
        }
    }
    fates
}

fn is_alike(sent: &Outgoing, back: &Delivery) -> bool {
    sent.properties.message_id() == back.properties.message_id()
        && sent.routing_key == back.routing_key.as_str()
        && sent.exchange == back.exchange.as_str()
        && *sent.body == back.data
}

#[cfg(test)]
mod tests {
    use super::{Fate::*, *};

    fn message(key: &str, priority: u8) -> Outgoing {
        let message = Outgoing::new("events", key, b"body".to_vec());
        let properties = message.properties.clone().with_priority(priority);
        message.with_properties(properties)
    }

    fn back(message: &Outgoing) -> Delivery {
        let mut delivery = Delivery::mock(
            0,
            "events".into(),
            message.routing_key.as_str().into(),
            false,
            message.body.to_vec(),
        );
        delivery.properties = message.properties.clone();
        delivery
    }

    #[test]
    fn each_return_marks_one_equal_message() {
        let (a, b) = (message("a", 1), message("a", 2));
        assert_eq!(
            attribute(&[&a, &b, &b], &[back(&b)]),
            [Routed, Returned, Routed]
        );
    }

    #[test]
    fn an_altered_return_clears_no_message_that_it_could_be() {
        let (a, b, c) = (message("a", 1), message("a", 2), message("c", 1));
        assert_eq!(
            attribute(&[&a, &b, &c], &[back(&message("a", 9))]),
            [Unknown, Unknown, Routed]
        );
        assert_eq!(
            attribute(&[&a, &c], &[back(&message("a", 9))]),
            [Returned, Routed]
        );
        assert_eq!(
            attribute(&[&a, &c], &[back(&message("z", 9))]),
            [Unknown, Unknown]
        );
    }
}
