//! What several documents must agree on.

use std::collections::{BTreeMap, BTreeSet};

use super::check_name;
use crate::file::{
    report::Report,
    syntax::{At, Document, Field, Queue},
};

type Documents<'a> = Vec<&'a At<Document>>;

/// The documents of each vhost. One that names none joins the vhost that the others name.
pub(super) fn group<'a>(
    documents: &'a [At<Document>],
    report: &mut Report,
) -> BTreeMap<Option<&'a str>, Documents<'a>> {
    let named: BTreeSet<_> = documents
        .iter()
        .filter_map(|document| Some(document.value.vhost.value()?.0.as_str()))
        .collect();
    let mut groups = BTreeMap::<_, Documents>::new();
    for document in documents {
        let vhost = match &document.value.vhost {
            Field::Given { value: name, .. } => {
                check_name("a vhost", &name.value.0, &name.at, report);
                Some(name.value.0.as_str())
            }
            _ if named.len() <= 1 => named.first().copied(),
            Field::Absent => {
                report.add(
                    &document.at,
                    "this document names no vhost, and the others name several",
                    "add the key `vhost`",
                );
                None
            }
            Field::Unreadable => None,
        };
        groups.entry(vhost).or_default().push(document);
    }
    groups
}

/// The documents of each owner. One that names none joins the only owner. Beside several it may
/// hold only retry policies, which are then everyone's.
pub(super) fn by_owner<'a>(
    documents: &[&'a At<Document>],
    report: &mut Report,
) -> BTreeMap<Option<&'a str>, Documents<'a>> {
    let mut groups = BTreeMap::<_, Documents>::new();
    let mut shared = Documents::new();
    for &document in documents {
        match document.value.owner.get() {
            Some(owner) => {
                check_name("an owner", &owner.value.0, &owner.at, report);
                let name = Some(owner.value.0.as_str());
                groups.entry(name).or_default().push(document);
            }
            None => shared.push(document),
        }
    }
    if groups.len() <= 1 {
        let owner = groups.into_keys().next().flatten();
        return BTreeMap::from([(owner, documents.to_vec())]);
    }
    for document in shared {
        let it = &document.value;
        let keys = [
            it.defaults.key(),
            it.exchanges.key(),
            it.queues.key(),
            it.delays.key(),
            it.schedulers.key(),
            it.policies.key(),
            it.audit.key(),
            it.services.key(),
        ];
        match keys.into_iter().flatten().next() {
            Some(key) => report.add(
                key,
                "this document names no owner, and the others of its vhost name several",
                "add the key `owner`; only `retry_policies` can be everyone's",
            ),
            None => groups.values_mut().for_each(|own| own.push(document)),
        }
    }
    groups
}

/// For each document, the defaults of its queues and their size: its own, or else the only ones.
pub(super) fn defaults<'a>(
    documents: &[&'a At<Document>],
    report: &mut Report,
) -> Vec<Option<(&'a Queue, usize)>> {
    let all: Vec<_> = documents
        .iter()
        .filter_map(|document| document.value.defaults.get())
        .collect();
    let of_document = |document: &&'a At<Document>| {
        let Document {
            defaults, queues, ..
        } = &document.value;
        let chosen = match (defaults, all.as_slice(), queues.key()) {
            (Field::Absent, [only], _) => Some(*only),
            (Field::Absent, [first, second, ..], Some(queues)) => {
                let message = format!(
                    "these queues could take the defaults at {} or those at {}",
                    first.at, second.at
                );
                report.add(
                    queues,
                    message,
                    "give this document `defaults` of its own, or keep only one",
                );
                None
            }
            _ => defaults.get(),
        };
        chosen.map(|defaults| (&defaults.value.value, defaults.value.size))
    };
    documents.iter().map(of_document).collect()
}
