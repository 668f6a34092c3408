//! The objects that the key `audit` stands for.

use std::time::Duration;

use rehop_core::Names;
use rehop_model::{Topology, objects::Objects};

use super::yaml::{Map, Yaml};

/// The value of `audit` that declares the audit log just as it is here, if there is one.
pub(super) fn value(objects: &Objects) -> Option<Yaml> {
    let age = objects
        .queues
        .get(Names::AUDIT)?
        .arguments
        .get("x-max-age")?;
    let days: u32 = age.as_text()?.strip_suffix('D')?.parse().ok()?;
    let mut retention = Map::default();
    retention.set("retention", Duration::from_secs(u64::from(days) * 86_400));

    let mut found = Objects::default();
    let (name, stream) = objects.queues.get_key_value(Names::AUDIT)?;
    found.queues.insert(name.clone(), stream.clone());
    let exchange = objects.exchanges.get(Names::AUDIT)?;
    found.exchanges.insert(name.clone(), exchange.clone());
    let to_log = (objects.bindings.iter()).filter(|it| it.destination.name() == Names::AUDIT);
    found.bindings.extend(to_log.cloned());

    [true.into(), retention.into()]
        .into_iter()
        .find(|value: &Yaml| {
            let mut document = Map::default();
            document.set("audit", value.clone());
            let loaded = document.document().parse::<Topology>();
            loaded.is_ok_and(|topology| *topology.objects() == found)
        })
}
