//! From what the files say to what they mean.

mod audit;
mod exchange;
mod handling;
mod layers;
mod mask;
mod order;
mod owners;
mod queue;
mod queue_arguments;
mod references;
mod retry;
mod services;
mod timer;
mod triage_faults;
mod vhost;

use std::{collections::BTreeMap, sync::Arc};

use rehop_core::MAX_NAME_BYTES;

use self::retry::RetryPolicies;
use super::{
    Allowance, Location, Origin, Parent, Role, Topology,
    arguments::{ArgumentFault, SUSPECT_ARGUMENT},
    expand::{Budget, Builder},
    report::Report,
    syntax::{self, At, Document, Field, Named, Text},
};
use crate::objects::{ApplyTo, Destination, Policy};

/// The state of resolving one vhost.
struct Resolver<'a> {
    out: Builder<'a>,
    retry_policies: RetryPolicies,
    /// `None` for one that is reported as a mistake.
    mask_patterns: BTreeMap<String, Option<Arc<fancy_regex::Regex>>>,
    /// Each exchange or queue that is named, and where.
    references: Vec<(Destination, Location)>,
    externals: &'a mut Vec<owners::External>,
}

/// One topology for each vhost. They mean nothing if `report` holds a mistake.
pub(super) fn topologies(documents: &[At<Document>], report: &mut Report) -> Vec<Topology> {
    let mut budget = Budget::default();
    let groups = vhost::group(documents, report);
    groups
        .into_iter()
        .map(|(vhost, documents)| topology(vhost, &documents, report, &mut budget))
        .collect()
}

fn topology(
    vhost: Option<&str>,
    documents: &[&At<Document>],
    report: &mut Report,
    budget: &mut Budget,
) -> Topology {
    let (mut shares, mut externals) = (Vec::new(), Vec::new());
    for (owner, documents) in vhost::by_owner(documents, report) {
        let empty = Topology {
            vhost: vhost.map(str::to_owned),
            owner: owner.map(str::to_owned),
            ..Topology::default()
        };
        let mut own = Vec::new();
        shares.push(share(empty, &documents, &mut own, report, budget));
        externals.append(&mut own);
    }
    let whole = owners::merge(shares, report);
    owners::check_externals(&whole, &externals, report);
    owners::check_renames(&whole, report);
    whole
}

/// Fills in one owner's topology.
fn share(
    topology: Topology,
    documents: &[&At<Document>],
    externals: &mut Vec<owners::External>,
    report: &mut Report,
    budget: &mut Budget,
) -> Topology {
    let defaults = vhost::defaults(documents, report);
    let exchanges = merged_but(
        exchange::is_reference,
        documents,
        "exchange",
        |it| &it.exchanges,
        report,
    );
    let queues = merged(documents, "queue", |it| &it.queues, report);
    let delays = merged(documents, "delay", |it| &it.delays, report);
    let schedulers = merged(documents, "scheduler", |it| &it.schedulers, report);
    let policies = merged(documents, "policy", |it| &it.policies, report);
    let retry_policies = RetryPolicies::new(documents, report);

    let mut resolver = Resolver {
        out: Builder {
            topology,
            report,
            budget,
        },
        retry_policies,
        mask_patterns: BTreeMap::new(),
        references: Vec::new(),
        externals,
    };
    // An entry that could not be read stands in as an empty one, so that references to it hold.
    let (no_queue, no_delay, no_scheduler) = Default::default();
    exchanges
        .iter()
        .for_each(|entry| resolver.exchange(entry.name, entry.definition));
    for entry in &queues {
        let (defaults, size) = defaults[entry.document].unwrap_or((&no_queue, 0));
        if resolver.out.spend(0, size, &entry.name.at) {
            resolver.queue(entry.name, entry.definition.unwrap_or(&no_queue), defaults);
        }
    }
    let mut timers = Vec::new();
    for entry in &delays {
        timers.extend(resolver.delay(entry.name, entry.definition.unwrap_or(&no_delay)));
    }
    for entry in &schedulers {
        timers.extend(resolver.scheduler(entry.name, entry.definition.unwrap_or(&no_scheduler)));
    }
    resolver.keep_unroutable(timers);
    resolver.audit(documents);
    resolver.services(documents);
    for entry in &policies {
        if let Some(policy) = entry.definition {
            resolver.policy(entry.name, policy);
        }
    }
    owners::list_externals(&mut resolver.out.topology, resolver.externals);
    let unreadable = |document: &&At<Document>| {
        let Document {
            exchanges, queues, ..
        } = &document.value;
        matches!(exchanges, Field::Unreadable) || matches!(queues, Field::Unreadable)
    };
    if !resolver.out.is_full() && !documents.iter().any(unreadable) {
        resolver.check_references();
    }
    resolver.out.topology
}

/// A named definition from one of a vhost's documents.
struct Entry<'a, T> {
    name: &'a At<String>,
    definition: Option<&'a T>,
    document: usize,
}

/// The entries of one section from all documents, each name once.
fn merged<'a, T>(
    documents: &[&'a At<Document>],
    kind: &str,
    section: fn(&Document) -> &Field<Named<T>>,
    report: &mut Report,
) -> Vec<Entry<'a, T>> {
    merged_but(|_, _| false, documents, kind, section, report)
}

/// The same, where some entries declare nothing and so may be repeated.
fn merged_but<'a, T>(
    may_repeat: fn(&str, &T) -> bool,
    documents: &[&'a At<Document>],
    kind: &str,
    section: fn(&Document) -> &Field<Named<T>>,
    report: &mut Report,
) -> Vec<Entry<'a, T>> {
    let mut first_uses = BTreeMap::new();
    let mut entries = Vec::new();
    for (document, content) in documents.iter().enumerate() {
        for (name, definition) in section(&content.value).named() {
            let declares = !(definition.as_ref()).is_some_and(|it| may_repeat(&name.value, it));
            if let Some(first) = first_uses.get(&name.value).filter(|_| declares) {
                report.add(
                    &name.at,
                    format!("the {kind} `{}` is declared twice", name.value),
                    format!("the first is at {first}; remove or rename one"),
                );
            } else {
                first_uses.extend(declares.then_some((&name.value, &name.at)));
                entries.push(Entry {
                    name,
                    definition: definition.as_ref(),
                    document,
                });
            }
        }
    }
    entries
}

impl Resolver<'_> {
    fn add(&mut self, at: &Location, message: impl AsRef<str>, help: impl AsRef<str>) {
        self.out.report.add(at, message, help);
    }

    fn policy(&mut self, name: &At<String>, policy: &syntax::Policy) {
        check_name("a policy", &name.value, &name.at, self.out.report);
        let (Some(pattern), Some(definition)) = (policy.pattern.value(), policy.definition.get())
        else {
            return;
        };
        if policy.definition.entries().next().is_none() {
            self.add(
                &definition.at,
                "the broker refuses a policy that sets nothing",
                "add a key, such as `max-length: 100000`",
            );
        }
        let resolved = Policy {
            pattern: pattern.0.clone(),
            apply_to: policy.apply_to.value().map_or(ApplyTo::All, |kind| kind.0),
            priority: policy.priority.value().map_or(0, |priority| priority.0),
            definition: policy.definition.to_arguments(),
        };
        self.out.policy(
            &name.value,
            resolved,
            origin(Role::Declared, None, name, policy.allow.items()),
        );
    }

    /// Sees that the broker lets a client declare an exchange or queue of this name.
    fn check_declarable(&mut self, what: &str, name: &At<String>) {
        check_name(what, &name.value, &name.at, self.out.report);
        if name.value.starts_with("amq.") {
            self.add(
                &name.at,
                "the broker keeps names that start with `amq.` for itself",
                "choose another name",
            );
        }
    }

    fn check_key(&mut self, key: Option<&At<Text>>) {
        if let Some(key) = key {
            check_sendable("key", &key.value.0, &key.at, self.out.report);
        }
    }

    fn suspect_argument(&mut self, fault: Option<ArgumentFault>, at: &Location, origin: &Origin) {
        if let Some(ArgumentFault { message, help }) =
            fault.filter(|_| !origin.allows(SUSPECT_ARGUMENT))
        {
            self.add(
                at,
                message,
                format!("{help} (`allow: [{SUSPECT_ARGUMENT}]` keeps it as it is)"),
            );
        }
    }
}

fn origin<'a>(
    role: Role,
    parent: Option<Parent>,
    name: &At<String>,
    allow: impl IntoIterator<Item = &'a At<Text>>,
) -> Origin {
    let allowances: Arc<[_]> = allow
        .into_iter()
        .map(|rule| Allowance {
            rule: rule.value.0.clone(),
            location: rule.at.clone(),
        })
        .collect();
    Origin {
        role,
        parent,
        location: name.at.clone(),
        allowances,
    }
}

fn check_name(what: &str, name: &str, at: &Location, report: &mut Report) {
    if name.is_empty() {
        report.add(
            at,
            format!("the name of {what} cannot be empty"),
            "write a name, and check any variable in it",
        );
    } else if name.len() <= MAX_NAME_BYTES && name.contains(['\n', '\r']) {
        report.add(
            at,
            format!("the name of {what} cannot have a line break"),
            "remove it, and check any variable in the name",
        );
    }
    check_sendable("name", name, at, report);
}

/// Sees that AMQP can carry a name or a key.
fn check_sendable(what: &str, text: &str, at: &Location, report: &mut Report) {
    let bytes = text.len();
    if bytes > MAX_NAME_BYTES {
        let message = format!("this {what} has {bytes} bytes, and the limit is {MAX_NAME_BYTES}");
        report.add(at, message, "shorten it");
    }
    report.refuse_nul(at, text);
}
