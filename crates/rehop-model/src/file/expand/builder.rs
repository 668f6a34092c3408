use rehop_core::MAX_NAME_BYTES;

use crate::{
    file::{Location, Origin, Parent, Role, Topology, limits, report::Report},
    objects::{Arguments, Binding, Exchange, OWNER_ARGUMENT, ObjectName, Policy, Queue, Value},
};

/// Collects the objects of one vhost, and sees that their names fit and differ.
pub(in crate::file) struct Builder<'a> {
    pub(in crate::file) topology: Topology,
    pub(in crate::file) report: &'a mut Report,
    pub(in crate::file) budget: &'a mut Budget,
}

/// What one load has generated so far. A few lines can ask for a great many objects.
#[derive(Default)]
pub(in crate::file) struct Budget {
    objects: usize,
    bytes: usize,
}

impl Origin {
    /// What to do where both want the same name.
    pub(in crate::file) fn way_around(&self, other: &Self, object: &ObjectName) -> String {
        let ladder = [self, other].into_iter().find_map(|it| match &it.parent {
            Some(Parent::WorkQueue(queue)) if queue != object.name() => Some(queue),
            _ => None,
        });
        match ladder.filter(|_| !matches!(object, ObjectName::Policy(_))) {
            Some(queue) => format!(
                "rename one of the two, or give the queue `{queue}` a `ladder_prefix`, such as `{queue}.v2`"
            ),
            None => "rename one of the two".to_owned(),
        }
    }

    /// The origin of another part of the same parent.
    pub(in crate::file) fn with_role(&self, role: Role) -> Self {
        Self {
            role,
            ..self.clone()
        }
    }

    pub(in crate::file) fn describe(&self) -> String {
        match (&self.parent, self.role) {
            (None, _) | (_, Role::WorkQueue) => "declared".to_owned(),
            (Some(Parent::WorkQueue(name)), _) => format!("generated for the queue `{name}`"),
            (Some(Parent::Delay(name)), _) => format!("generated for the delay `{name}`"),
            (Some(Parent::Scheduler(name)), _) => format!("generated for the scheduler `{name}`"),
        }
    }
}

impl Builder<'_> {
    pub(in crate::file) fn exchange(&mut self, name: &str, mut exchange: Exchange, origin: Origin) {
        self.mark(&mut exchange.arguments);
        if self.claim(
            ObjectName::Exchange(name.to_owned()),
            &exchange.arguments,
            origin,
        ) {
            self.topology
                .objects
                .exchanges
                .insert(name.to_owned(), exchange);
        }
    }

    pub(in crate::file) fn queue(&mut self, name: &str, mut queue: Queue, origin: Origin) {
        self.mark(&mut queue.arguments);
        self.adopted_queue(name, queue, origin);
    }

    /// A queue that exists already and so gets no owner mark, which also keeps pruning off it.
    pub(in crate::file) fn adopted_queue(&mut self, name: &str, queue: Queue, origin: Origin) {
        if self.claim(ObjectName::Queue(name.to_owned()), &queue.arguments, origin) {
            self.topology.objects.queues.insert(name.to_owned(), queue);
        }
    }

    pub(in crate::file) fn policy(&mut self, name: &str, policy: Policy, origin: Origin) {
        if self.claim(
            ObjectName::Policy(name.to_owned()),
            &policy.definition,
            origin,
        ) {
            self.topology
                .objects
                .policies
                .insert(name.to_owned(), policy);
        }
    }

    /// Whether a limit has been passed, after which nothing more is built.
    pub(in crate::file) fn is_full(&self) -> bool {
        self.budget.objects > limits::OBJECTS || self.budget.bytes > limits::EXPANDED_BYTES
    }

    /// Counts objects and bytes against the limits, and says whether they fit.
    pub(in crate::file) fn spend(&mut self, objects: usize, bytes: usize, at: &Location) -> bool {
        if self.is_full() {
            return false;
        }
        self.budget.objects += objects;
        self.budget.bytes += bytes;
        if self.is_full() {
            let limit = if self.budget.objects > limits::OBJECTS {
                format!(
                    "{} exchanges, queues, bindings and policies",
                    limits::OBJECTS
                )
            } else {
                format!(
                    "{} MiB of arguments and defaults",
                    limits::EXPANDED_BYTES >> 20
                )
            };
            self.report.add(
                at,
                format!("the topology passes the limit of {limit} here"),
                "split it by vhost or owner, or use fewer delays and defaults",
            );
        }
        !self.is_full()
    }

    pub(in crate::file) fn binding(&mut self, binding: Binding, at: &Location) {
        if self.spend(1, size(&binding.arguments), at) {
            self.topology.objects.bindings.insert(binding);
        }
    }

    fn mark(&self, arguments: &mut Arguments) {
        if let Some(owner) = &self.topology.owner {
            arguments
                .entry(OWNER_ARGUMENT.to_owned())
                .or_insert_with(|| owner.as_str().into());
        }
    }

    fn claim(&mut self, object: ObjectName, arguments: &Arguments, origin: Origin) -> bool {
        if !self.spend(1, size(arguments), &origin.location) {
            return false;
        }
        let (kind, name) = (object.kind(), object.name());
        let generated_for = origin.parent.as_ref().map(Parent::name);
        // A name that is too long by itself has been reported as such.
        if name.len() > MAX_NAME_BYTES
            && generated_for.is_some_and(|parent| parent.len() <= MAX_NAME_BYTES)
        {
            let message = format!(
                "the names generated from this one pass the broker's limit of {MAX_NAME_BYTES} bytes"
            );
            let suffix = name
                .strip_prefix(generated_for.unwrap_or_default())
                .unwrap_or_default();
            self.report.add(
                &origin.location,
                message,
                format!("shorten it, to leave room for endings such as `{suffix}`"),
            );
        }
        let Some(first) = self.topology.origins.get(&object) else {
            self.topology.origins.insert(object, origin);
            return true;
        };
        let message = format!(
            "the {kind} `{name}` is {} here, and also {} at {}",
            origin.describe(),
            first.describe(),
            first.location
        );
        let help = origin.way_around(first, &object);
        self.report.add(&origin.location, message, help);
        false
    }
}

fn size(arguments: &Arguments) -> usize {
    arguments
        .iter()
        .map(|(name, value)| name.len() + value_size(value))
        .sum()
}

fn value_size(value: &Value) -> usize {
    limits::VALUE_BYTES
        + match value {
            Value::Text(text) => text.len(),
            Value::List(items) => items.iter().map(value_size).sum(),
            Value::Table(table) => size(table),
            _ => 0,
        }
}
