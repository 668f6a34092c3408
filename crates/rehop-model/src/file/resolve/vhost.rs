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

pub(super) fn owner(documents: &[&At<Document>], report: &mut Report) -> Option<String> {
    let mut owners = documents
        .iter()
        .filter_map(|document| document.value.owner.get());
    let first = owners.next()?;
    check_name("an owner", &first.value.0, &first.at, report);
    for other in owners.filter(|other| other.value.0 != first.value.0) {
        let message = format!(
            "the owner is `{}` here, and `{}` at {}",
            other.value.0, first.value.0, first.at
        );
        report.add(
            &other.at,
            message,
            "a topology has one owner; give each owner's files to rehop separately",
        );
    }
    Some(first.value.0.clone())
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
