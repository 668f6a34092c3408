//! A queue, with its defaults filled in.

use rehop_core::{Names, RetryPolicy};

use super::{
    Resolver, check_name, handling,
    layers::{Layers, attachment, ladder_keys},
    order, origin,
};
use crate::{
    file::{
        Attach, Origin, Parent, Role, WorkQueue,
        expand::{DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, DELIVERY_LIMIT, OVERFLOW, ladder},
        syntax::{self, At, Attachment, Field, Flag},
    },
    objects::{ApplyTo, Arguments, Destination, Policy, Queue, QueueKind},
};

impl Resolver<'_> {
    pub(super) fn queue(
        &mut self,
        name: &At<String>,
        own: &syntax::Queue,
        defaults: &syntax::Queue,
    ) {
        self.check_declarable("a queue", name);
        let layers = Layers::new(own, defaults);
        self.mask(&name.value, &layers);
        self.rename(name, &layers);
        let allow = own.allow.items().iter().chain(defaults.allow.items());
        let origin = if layers.parks {
            origin(
                Role::WorkQueue,
                Some(Parent::WorkQueue(name.value.clone())),
                name,
                allow,
            )
        } else {
            origin(Role::Declared, None, name, allow)
        };
        self.bindings(
            layers.get(|queue| &queue.bindings).items(),
            &Destination::Queue(name.value.clone()),
            &origin,
        );
        let mut queue = Queue {
            kind: layers.kind,
            durable: self.classic_flag(&layers, |queue| &queue.durable, true, "is always durable"),
            auto_delete: self.classic_flag(
                &layers,
                |queue| &queue.auto_delete,
                false,
                "cannot delete itself",
            ),
            arguments: self.queue_arguments(&layers, &origin),
        };
        if layers.parks {
            return self.work_queue(&name.value, queue, &layers, origin);
        }
        self.refuse_ladder_keys(&layers);
        if layers.get(|queue| &queue.dead_letter).enabled().is_some() {
            queue
                .arguments
                .extend(ladder::safeguards(queue.kind, &queue.arguments));
        }
        self.out.queue(&name.value, queue, origin);
    }

    fn rename(&mut self, name: &At<String>, layers: &Layers) {
        let Layers { own, defaults, .. } = layers;
        let shared = [defaults.renamed_from.key(), defaults.ladder_prefix.key()];
        for key in shared.into_iter().flatten() {
            let help = "move it from `defaults` to that queue";
            self.add(key, "this key is about one queue", help);
        }
        let Some(former) = own.renamed_from.get() else {
            return;
        };
        check_name("a queue", &former.value.0, &former.at, self.out.report);
        let renames = &mut self.out.topology.renames;
        renames.insert(
            name.value.clone(),
            (former.value.0.clone(), former.at.clone()),
        );
    }

    fn work_queue(&mut self, name: &str, mut queue: Queue, layers: &Layers, origin: Origin) {
        if let Some(key) = layers
            .get(|queue| &queue.auto_delete)
            .key()
            .filter(|_| queue.auto_delete && !layers.is_uncertain())
        {
            self.add(
                key,
                "a queue that deletes itself would lose the retries that come back to it",
                "add `parking: false`, or remove this key",
            );
        }
        let retry = layers.get(|queue| &queue.retry);
        let retry = retry.enabled().zip(retry.get()).and_then(|(retry, given)| {
            self.retry_policies
                .of_queue(retry, &given.at, self.out.report)
        });
        let retention = handling::retention(layers, self.out.report);
        let triage = layers.get(|queue| &queue.triage).items();
        let prefix = layers.own.ladder_prefix.get().map_or(name, |prefix| {
            check_name("a ladder", &prefix.value.0, &prefix.at, self.out.report);
            &prefix.value.0
        });
        let names = Names::of(name).with_prefix(prefix);
        let mut resolved = WorkQueue {
            prefix: prefix.to_owned(),
            distant_defaults: handling::distant_defaults(layers, &origin.location),
            order: order::resolve(layers, &mut queue, self.out.report),
            is_single_active: queue.arguments.get(order::SINGLE_ACTIVE) == Some(&true.into()),
            name: name.to_owned(),
            kind: queue.kind,
            retry: retry.unwrap_or_else(RetryPolicy::none),
            retention,
            delivery_limit: None,
            halt: handling::halt(layers.get(|queue| &queue.halt), self.out.report),
            attach: Attach::Arguments,
            alerts: handling::alerts(layers),
            triage: handling::triage(triage, retention, &origin, self.out.report),
        };
        let limit =
            |arguments: &Arguments, name| u32::try_from(arguments.get(name)?.as_integer()?).ok();
        if attachment(layers.get(|queue| &queue.attach)) == Attachment::Policy {
            let unwritten = syntax::LadderPolicy::default();
            let written = layers
                .get(|queue| &queue.policy)
                .value()
                .unwrap_or(&unwritten);
            let (policy_name, policy) = (
                names.ladder_policy(),
                self.ladder_policy(names, &queue, written),
            );
            // Of an argument and a policy, the broker takes the lower limit.
            resolved.delivery_limit = limit(&queue.arguments, DELIVERY_LIMIT)
                .into_iter()
                .chain(limit(&policy.definition, "delivery-limit"))
                .min();
            self.out
                .policy(&policy_name, policy, origin.with_role(Role::LadderPolicy));
            self.out.adopted_queue(name, queue, origin.clone());
            let displaces = written.displaces.items().iter();
            resolved.attach = Attach::Policy {
                name: policy_name,
                displaces: displaces.map(|name| name.value.0.clone()).collect(),
            };
        } else {
            if let Some(key) = layers
                .own
                .policy
                .key()
                .filter(|_| !matches!(layers.own.attach, Field::Unreadable))
            {
                self.add(
                    key,
                    "`policy` has no effect without `attach: policy`",
                    "add `attach: policy`, or remove this key",
                );
            }
            queue
                .arguments
                .extend(ladder::safeguards(queue.kind, &queue.arguments));
            queue.arguments.insert(
                DEAD_LETTER_EXCHANGE.to_owned(),
                names.dead_letter_exchange().into(),
            );
            resolved.delivery_limit = limit(&queue.arguments, DELIVERY_LIMIT);
            self.out.queue(name, queue, origin.clone());
        }
        ladder::build(&resolved, &origin, &mut self.out);
        self.out
            .topology
            .work_queues
            .insert(name.to_owned(), resolved);
    }

    fn ladder_policy(
        &mut self,
        names: Names<'_>,
        queue: &Queue,
        written: &syntax::LadderPolicy,
    ) -> Policy {
        for (key, _, at) in written.definition.entries() {
            if [DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY]
                .iter()
                .any(|argument| argument.strip_prefix("x-") == Some(key))
            {
                self.add(
                    at,
                    format!("`{key}` would break the ladder"),
                    "remove it; rehop sets the dead-letter route",
                );
            }
        }
        let mut definition = written.definition.to_arguments();
        let mut in_force = queue.arguments.clone();
        in_force.extend(
            definition
                .iter()
                .map(|(key, value)| (format!("x-{key}"), value.clone())),
        );
        if in_force.contains_key("x-max-length") || in_force.contains_key("x-max-length-bytes") {
            // The queue drops its head today, and must not start to refuse its publishers.
            in_force
                .entry(OVERFLOW.to_owned())
                .or_insert_with(|| "drop-head".into());
        }
        let safeguards = ladder::safeguards(queue.kind, &in_force).into_iter();
        definition.extend(
            safeguards
                .map(|(argument, value)| (argument.trim_start_matches("x-").to_owned(), value)),
        );
        definition.insert(
            "dead-letter-exchange".to_owned(),
            names.dead_letter_exchange().into(),
        );
        Policy {
            pattern: format!("^{}$", fancy_regex::escape(names.queue())),
            apply_to: ApplyTo::Queues,
            priority: written
                .priority
                .value()
                .map_or(WorkQueue::DEFAULT_POLICY_PRIORITY, |priority| priority.0),
            definition,
        }
    }

    /// A flag that only a classic queue can change.
    fn classic_flag(
        &mut self,
        layers: &Layers,
        key: fn(&syntax::Queue) -> &Field<Flag>,
        usual: bool,
        otherwise: &str,
    ) -> bool {
        let Some(given) = layers.get(key).get().filter(|given| given.value.0 != usual) else {
            return usual;
        };
        if layers.kind == QueueKind::Classic {
            return !usual;
        }
        let passes_by = key(layers.own).is_absent() && layers.has_own_kind();
        if !passes_by && !layers.is_uncertain() {
            self.add(
                &given.at,
                format!("a {} queue {otherwise}", layers.kind.name()),
                "remove this key, or set `type: classic`",
            );
        }
        usual
    }

    fn refuse_ladder_keys(&mut self, layers: &Layers) {
        let (why, help) = if layers.is_uncertain() {
            return;
        } else if layers.kind == QueueKind::Stream {
            (
                "a stream never dead-letters",
                "remove this key, or change the queue's type",
            )
        } else if layers.get(|queue| &queue.dead_letter).enabled().is_some() {
            (
                "`dead_letter` takes its place",
                "remove this key, or `dead_letter`",
            )
        } else {
            (
                "`parking` is false",
                "remove this key, or set `parking: true`",
            )
        };
        for (key, at) in ladder_keys(layers.own) {
            self.add(at, format!("`{key}` needs a parking lot, and {why}"), help);
        }
    }
}
