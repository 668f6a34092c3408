//! The options and the parked messages that a seed stands for.

use super::*;
use crate::{GroupId, message::Identity};

pub(super) fn options(random: &mut Rng) -> Options {
    Options {
        rate: pick(random, &[0, 0, 0, 20, 200]),
        sample: random.bool(),
        max_failures: pick(random, &[0.0, 0.2, 0.2, 0.2, 1.0]),
        order_by: None,
        max_p95: None,
        outcome_timeout: ms(pick(random, &[100, 400, 1_500])),
        settle: ms(pick(random, &[40, 200])),
        pass: ms(pick(random, &[0, 100, 1_000, 240_000, 240_000, 240_000])),
        window: pick(random, &[1, 4, 1_024, 1_024]),
        empties_itself: false,
    }
}

/// The selected messages, and the whole lot.
pub(super) fn select(random: &mut Rng, options: &Options) -> (Items, Vec<Twins>) {
    let (mut items, mut lot) = (Items::default(), Vec::<Twins>::new());
    let count = pick(random, &[3, 6, 6, 12, 12, 25, 90]);
    let (has_keys, groups) = (random.u8(..4) == 0, pick(random, &[1, 2, 12]));
    let large = pick(random, &[100, 100, 100, 5 << 20]);
    let (mut all, mut sampled) = (Vec::new(), [false; 12]);
    for position in 0..random.usize(count / 2 - 1..=count) {
        if lot.is_empty() || random.u8(..8) > 0 {
            lot.push(Twins::default());
        }
        let (number, is_spared) = (lot.len() - 1, random.u8(..16) == 0);
        let (identity, group) = (Identity(number as u128), number % groups);
        lot[number].count += 1 + u64::from(is_spared);
        lot[number].parked = lot[number].count;
        if is_spared {
            items.add_spare_twin(identity);
        }
        all.push(Item {
            identity,
            id: position.to_string().into(),
            group: GroupId::from_hash(0),
            body_bytes: pick(random, &[100, large]),
            message_id: None,
            order_key: has_keys.then_some(number as u64 % 3),
            may_have_any_key: false,
            is_sample: options.sample && !std::mem::replace(&mut sampled[group], true),
            position,
            is_audited: false,
            state: State::Waiting,
        });
    }
    items.set(all);
    items.was_parked_by_middleware = random.bool();
    (items, lot)
}
