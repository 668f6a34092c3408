//! One topology from those of a vhost's owners. Each owner's files mean what they would alone.

use std::collections::BTreeMap;

use rehop_core::Names;

use crate::{
    file::{Location, Topology, report::Report},
    objects::{ExchangeKind, ObjectName},
};

/// An exchange that a document calls external: its name, its type if given, and where.
pub(super) type External = (String, Option<ExchangeKind>, Location);

pub(super) fn merge(mut shares: Vec<Topology>, report: &mut Report) -> Topology {
    if shares.len() == 1 {
        return shares.remove(0);
    }
    let mut whole = Topology::default();
    for share in &shares {
        add(&mut whole, share.clone(), report);
    }
    let declared = &whole.objects.exchanges;
    (whole.external_exchanges).retain(|name, _| !declared.contains_key(name));
    whole.shares = shares.into();
    whole
}

fn add(whole: &mut Topology, mut share: Topology, report: &mut Report) {
    for (object, origin) in share.origins {
        let Some(first) = whole.origins.get(&object) else {
            whole.origins.insert(object, origin);
            continue;
        };
        let at = &origin.location;
        match &object {
            // All owners share the audit log, and its exchange keeps the first one's mark.
            ObjectName::Exchange(name) if name == Names::AUDIT => {
                share.objects.exchanges.remove(name);
            }
            ObjectName::Queue(name) if name == Names::AUDIT => {
                if whole.objects.queues.get(name) != share.objects.queues.get(name) {
                    let message =
                        format!("the audit log has another retention at {}", first.location);
                    report.add(at, message, "give both the same, or keep one");
                }
            }
            // The parts of two ladders collide because their queues do, which is said once.
            _ if origin
                .parent
                .as_ref()
                .is_some_and(|it| it.name() != object.name())
                && origin.parent == first.parent => {}
            _ => {
                let message = format!(
                    "the {} `{}` is {} here, and also {} by another owner at {}",
                    object.kind(),
                    object.name(),
                    origin.describe(),
                    first.describe(),
                    first.location
                );
                let help = match (&object, &origin.parent, &first.parent) {
                    (ObjectName::Exchange(_), None, None) => {
                        "let one owner declare it, and the others say `external: true`".to_owned()
                    }
                    _ => origin.way_around(first, &object),
                };
                report.add(at, message, help);
            }
        }
    }
    whole.vhost = share.vhost;
    whole.work_queues.extend(share.work_queues);
    if let Some(services) = share.services {
        whole.services.get_or_insert_default().extend(services);
    }
    whole.masks.extend(share.masks);
    whole.delays.extend(share.delays);
    whole.schedulers.extend(share.schedulers);
    whole.renames.extend(share.renames);
    whole.objects.exchanges.extend(share.objects.exchanges);
    whole.objects.queues.extend(share.objects.queues);
    whole.objects.bindings.extend(share.objects.bindings);
    whole.objects.policies.extend(share.objects.policies);
    for (name, kind) in share.external_exchanges {
        let known = whole.external_exchanges.entry(name).or_default();
        *known = known.take().or(kind);
    }
}

/// Lists as external what the topology does not declare itself.
pub(super) fn list_externals(topology: &mut Topology, externals: &[External]) {
    for (name, kind, _) in externals {
        if !topology.objects.exchanges.contains_key(name) {
            let known = topology.external_exchanges.entry(name.clone()).or_default();
            *known = known.take().or(kind.clone());
        }
    }
}

/// Sees that all who give an exchange's type give the same.
pub(super) fn check_externals(whole: &Topology, externals: &[External], report: &mut Report) {
    let mut first_types = BTreeMap::new();
    for (name, kind, at) in externals {
        let Some(kind) = kind else {
            continue;
        };
        let origin = whole.origin(&ObjectName::Exchange(name.clone()));
        let declared = whole.objects.exchanges.get(name).zip(origin);
        let declared = declared.map(|(exchange, origin)| (&exchange.kind, &origin.location));
        let (other, other_at) = *first_types
            .entry(name)
            .or_insert(declared.unwrap_or((kind, at)));
        if other != kind {
            let message = format!(
                "the exchange `{name}` has the type {} here, and {} at {other_at}",
                kind.name(),
                other.name()
            );
            report.add(at, message, "give both the same, or leave `type` out here");
        }
    }
}

/// A rename deletes the old queue, so no file may still want it.
pub(super) fn check_renames(whole: &Topology, report: &mut Report) {
    let mut first_uses = BTreeMap::new();
    for (former, at) in whole.renames.values() {
        if let Some(origin) = whole.origin(&ObjectName::Queue(former.clone())) {
            let message = format!(
                "the queue `{former}` would be deleted, and is {} at {}",
                origin.describe(),
                origin.location
            );
            report.add(at, message, "remove that queue, or this key");
        } else if let Some(first) = first_uses.insert(former, at) {
            let message = format!("the queue `{former}` is also renamed at {first}");
            report.add(
                at,
                message,
                "its messages can go to one queue only; remove one key",
            );
        }
    }
}
