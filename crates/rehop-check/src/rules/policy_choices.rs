//! For the rules that speak of a policy once, however many objects it touches.

use std::{borrow::Cow, collections::BTreeMap};

use rehop_model::{
    PolicyChoice,
    objects::{Arguments, ObjectName, Policy, Value},
    routing::QueueNode,
};

use super::{Context, Draft};

/// How the user policies, or the operator policies, fall for one queue or exchange.
pub(super) struct Choice<'c, 'a> {
    pub(super) object: &'a str,
    /// `None` for an exchange.
    pub(super) queue: Option<&'c QueueNode<'a>>,
    pub(super) choice: Cow<'c, PolicyChoice<'a>>,
    arguments: &'a Arguments,
    pub(super) policies: &'a BTreeMap<String, Policy>,
}

/// The objects that share one fault.
pub(super) struct Groups<'r, 'c, 'a, K> {
    context: &'r Context<'c, 'a>,
    rule: &'static str,
    objects: BTreeMap<K, Vec<&'a str>>,
}

pub(super) fn choices<'c, 'a>(context: &Context<'c, 'a>) -> impl Iterator<Item = Choice<'c, 'a>> {
    let objects = context.objects();
    let queues = context.queues().flat_map(|(_, node)| {
        let settings = node.settings();
        let both = [
            (&settings.policy, &objects.policies),
            (&settings.operator_policy, &objects.operator_policies),
        ];
        both.map(|(choice, policies)| Choice {
            object: node.name,
            queue: Some(node),
            choice: Cow::Borrowed(choice),
            arguments: &node.queue.arguments,
            policies,
        })
    });
    let exchanges = objects.exchanges.iter().map(|(name, exchange)| Choice {
        object: name,
        queue: None,
        choice: Cow::Owned(context.network.policies.exchange_policy(name)),
        arguments: &exchange.arguments,
        policies: &objects.policies,
    });
    queues.chain(exchanges)
}

impl<'a> Choice<'_, 'a> {
    pub(super) fn object_name(&self) -> ObjectName {
        match self.queue {
            Some(_) => ObjectName::Queue(self.object.to_owned()),
            None => ObjectName::Exchange(self.object.to_owned()),
        }
    }

    /// The keys of a policy that mean something for this kind of object.
    pub(super) fn keys_in_effect(
        &self,
        policy: &str,
    ) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let is_queue = self.queue.is_some();
        (self.policies.get(policy).into_iter())
            .flat_map(|policy| &policy.definition)
            .map(|(key, value)| (key.as_str(), value))
            .filter(move |(key, _)| {
                key.starts_with("federation-") || (*key != "alternate-exchange") == is_queue
            })
    }

    pub(super) fn has_argument_for(&self, key: &str) -> bool {
        self.arguments.contains_key(key) || self.arguments.contains_key(&format!("x-{key}"))
    }
}

impl<'r, 'c, 'a, K: Ord> Groups<'r, 'c, 'a, K> {
    pub(super) fn new(context: &'r Context<'c, 'a>, rule: &'static str) -> Self {
        Self {
            context,
            rule,
            objects: BTreeMap::new(),
        }
    }

    /// A fault between two policies can be allowed on either.
    pub(super) fn allowed_for_policy(&self, policy: &str) -> bool {
        self.context
            .allows(self.rule, &ObjectName::Policy(policy.to_owned()))
    }

    pub(super) fn add(&mut self, fault: K, choice: &Choice<'_, 'a>) {
        if self.context.concerns(self.rule, &choice.object_name()) {
            self.objects.entry(fault).or_default().push(choice.object);
        }
    }

    pub(super) fn report(self, word: impl Fn(K, &[&str]) -> Draft) -> Vec<Draft> {
        let groups = self.objects.into_iter();
        groups
            .map(|(fault, objects)| word(fault, &objects).for_others())
            .collect()
    }
}
