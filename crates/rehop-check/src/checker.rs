//! Runs the rules over a vhost's objects.

use std::{cmp::Reverse, collections::HashSet};

use rehop_core::BrokerVersion;
use rehop_model::{
    Topology, VhostDefinitions, flow::Flow, objects::Objects, parts::Parts, routing::Network,
};

use crate::{
    Finding, Rule,
    rule::{Allowed, Context, Source},
};

/// Finds the ways in which a topology could lose a message, without a broker.
///
/// ```
/// # use rehop_check::Checker;
/// # use rehop_model::Topology;
/// let topology: Topology = "
/// version: 1
/// exchanges: {dead: {type: fanout}}
/// queues: {mail: {dead_letter: {exchange: dead}}}
/// ".parse()?;
/// let findings = Checker::new(Checker::DEFAULT_VERSION).topology(&topology);
/// assert_eq!(findings[0].rule().name(), "unroutable-dead-letter");
/// # Ok::<(), rehop_model::LoadError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Checker {
    version: BrokerVersion,
    allowed: Allowed,
}

impl Checker {
    /// The version to judge a file by, where none is given.
    pub const DEFAULT_VERSION: BrokerVersion = BrokerVersion::OFFLINE_DEFAULT;

    /// A checker that judges as this version of the broker behaves.
    pub fn new(version: BrokerVersion) -> Self {
        Self {
            version,
            allowed: Allowed::default(),
        }
    }

    /// Turns a rule off for every object.
    pub fn allow(mut self, rule: &Rule) -> Self {
        self.allowed.push((rule.name, None));
        self
    }

    /// Turns a rule off for the objects of this name, as `allow` does in a topology file.
    pub fn allow_for(mut self, rule: &Rule, object: impl Into<String>) -> Self {
        self.allowed.push((rule.name, Some(object.into())));
        self
    }

    /// Checks a topology as if it were alone in its vhost. Errors come first.
    pub fn topology(&self, topology: &Topology) -> Vec<Finding> {
        self.outcome(topology, topology.objects())
    }

    /// Checks a topology among all that its vhost will hold once it is applied. Only what touches
    /// the topology's own objects is reported.
    #[doc(hidden)]
    pub fn outcome(&self, topology: &Topology, vhost: &Objects) -> Vec<Finding> {
        let network = Network::new(vhost, Some(topology), self.version);
        self.run(&network, Source::Topology(topology))
    }

    /// Checks one vhost of a definitions file.
    pub fn definitions(&self, vhost: &VhostDefinitions) -> Vec<Finding> {
        let network = Network::new(vhost.objects(), None, self.version);
        self.run(&network, Source::Definitions(vhost))
    }

    fn run<'a>(&self, network: &Network<'a>, source: Source<'a>) -> Vec<Finding> {
        let context = Context {
            network,
            flow: &Flow::explore(network),
            parts: &Parts::of(network.objects),
            allowed: &self.allowed,
            source,
        };
        let mut findings = Vec::new();
        for rule in Rule::all() {
            // What is wrong with one rung or level is wrong with the others too.
            let mut reported = HashSet::new();
            for draft in (rule.find)(&context) {
                let wanted = match draft.for_others {
                    true => !context.allows(rule.name, &draft.object),
                    false => context.concerns(rule.name, &draft.object),
                };
                let siblings = (context.parts.get(&draft.object)).filter(|part| part.role.waits());
                if wanted && siblings.is_none_or(|part| reported.insert(part.parent)) {
                    let place = context.location(&draft.object);
                    let draft = match context.operator_advice(rule.name, &draft) {
                        Some(advice) => draft.help(advice),
                        None => draft,
                    };
                    findings.push(Finding::new(rule, draft, place));
                }
            }
        }
        findings.dedup();
        findings.sort_by_key(|finding| Reverse(finding.severity()));
        findings
    }
}
