//! A message's past counts only on the queue that its headers name, so a rename changes that name.

use lapin::{
    message::Delivery,
    types::{AMQPValue, FieldTable, ShortString},
};
use rehop_core::{Names, headers};

use crate::plan::FormerNames;

/// The headers that hold a queue's name, and those that list tables with one under `queue`.
const NAMING: [&str; 3] = [headers::QUEUE, "x-first-death-queue", "x-last-death-queue"];
const LISTING: [&str; 2] = [headers::HISTORY, "x-death"];

/// Puts the new names in the place of the old. Doing it twice changes nothing more.
pub(super) fn replace(former: &FormerNames, delivery: &mut Delivery) {
    if let Some(rung) = Names::of(&former.queue).parse_after_key(delivery.routing_key.as_str())
        && let Ok(key) = ShortString::try_new(Names::of(&former.new_queue).after_key(rung))
    {
        delivery.routing_key = key;
    }
    if let Some(table) = delivery.properties.headers().clone() {
        let properties = std::mem::take(&mut delivery.properties);
        delivery.properties = properties.with_headers(in_headers(former, table));
    }
}

fn in_headers(former: &FormerNames, mut table: FieldTable) -> FieldTable {
    for header in NAMING {
        in_field(former, &mut table, header);
    }
    for header in LISTING {
        if let Some(AMQPValue::FieldArray(list)) = table.inner().get(header) {
            let mut entries = list.as_slice().to_vec();
            for entry in &mut entries {
                if let AMQPValue::FieldTable(death) = entry {
                    in_field(former, death, "queue");
                }
            }
            table.insert(header.into(), AMQPValue::FieldArray(entries.into()));
        }
    }
    table
}

fn in_field(former: &FormerNames, table: &mut FieldTable, field: &str) {
    if let Some(name) = headers::text(table, field).and_then(|name| new_name(former, name)) {
        table.insert(field.into(), AMQPValue::LongString(name.into()));
    }
}

fn new_name(former: &FormerNames, name: &str) -> Option<String> {
    if name.strip_prefix(Names::HOLDING_PREFIX).unwrap_or(name) == former.queue {
        return Some(former.new_queue.clone());
    }
    let mut ladders = former.prefixes.iter().map(|prefix| Names::of(prefix));
    let rung = ladders.find_map(|ladder| ladder.parse_rung_queue(name))?;
    Some(Names::of(&former.new_prefix).rung_queue(rung))
}
