use rehop_model::{
    arguments::{self, ArgumentFault},
    objects::{Arguments, ObjectName, Value},
};

use super::{Context, Draft, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    name: arguments::SUSPECT_ARGUMENT,
    severity: Severity::Error,
    summary: "An argument is misspelt, has the wrong kind of value, or is not for this type of \
        queue.",
    explanation: "The broker stores an argument that it does not know and never acts on it, so a \
        queue with `x-dead-letter-exchang` simply has no dead-letter exchange. A value of \
        the wrong kind, such as a TTL in quotes, makes it refuse the queue. In a topology \
        file this is a mistake that stops the file from loading, unless the object allows \
        the rule. The arguments that came with RabbitMQ 4.3 are only reported.",
    help: "correct or remove the argument",
    find,
};

type Judge<'a> = &'a dyn Fn(&str, &Value) -> Option<ArgumentFault>;

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let objects = context.objects();
    let mut found = Vec::new();
    let mut add = |object: ObjectName, part: &str, arguments: &Arguments, judge: Judge<'_>| {
        let faults = arguments
            .iter()
            .filter_map(|(name, value)| judge(name, value));
        found.extend(faults.map(|fault| {
            let (kind, name) = (object.kind(), object.name());
            let message = format!("{part}{kind} `{name}`: {}", fault.message);
            Draft::new(object.clone(), message).help(fault.help)
        }));
    };
    for (name, queue) in &objects.queues {
        let object = ObjectName::Queue(name.clone());
        add(object, "", &queue.arguments, &arguments::newer_queue_fault);
    }
    // A topology's other arguments were judged when it was loaded.
    if context.topology().is_some() {
        return found;
    }
    for (name, queue) in &objects.queues {
        let judge: Judge<'_> = &|name, value| arguments::queue_fault(queue.kind, name, value);
        add(ObjectName::Queue(name.clone()), "", &queue.arguments, judge);
    }
    for (name, exchange) in &objects.exchanges {
        let object = ObjectName::Exchange(name.clone());
        add(object, "", &exchange.arguments, &arguments::exchange_fault);
    }
    for binding in &objects.bindings {
        let (object, judge) = (binding.destination.object(), &arguments::binding_fault);
        add(object, "a binding of ", &binding.arguments, judge);
    }
    found
}
