use rehop_model::{
    arguments::{self, ArgumentFault},
    objects::{Destination, ObjectName},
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

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let objects = context.objects();
    let mut found = Vec::new();
    let mut add =
        |object: fn(String) -> ObjectName, what: &str, name: &str, fault: Option<ArgumentFault>| {
            found.extend(fault.map(|fault| {
                Draft::new(
                    object(name.to_owned()),
                    format!("{what} `{name}`: {}", fault.message),
                )
                .help(fault.help)
            }));
        };
    for (name, queue) in &objects.queues {
        for (argument, value) in &queue.arguments {
            let fault = arguments::newer_queue_fault(argument, value);
            add(ObjectName::Queue, "queue", name, fault);
        }
    }
    // A topology's other arguments were judged when it was loaded.
    if context.topology().is_some() {
        return found;
    }
    for (name, queue) in &objects.queues {
        for (argument, value) in &queue.arguments {
            add(
                ObjectName::Queue,
                "queue",
                name,
                arguments::queue_fault(queue.kind, argument, value),
            );
        }
    }
    for (name, exchange) in &objects.exchanges {
        for (argument, value) in &exchange.arguments {
            add(
                ObjectName::Exchange,
                "exchange",
                name,
                arguments::exchange_fault(argument, value),
            );
        }
    }
    for binding in &objects.bindings {
        for (argument, value) in &binding.arguments {
            let fault = arguments::binding_fault(argument, value);
            match &binding.destination {
                Destination::Queue(name) => {
                    add(ObjectName::Queue, "a binding of queue", name, fault)
                }
                Destination::Exchange(name) => {
                    add(ObjectName::Exchange, "a binding of exchange", name, fault)
                }
            }
        }
    }
    found
}
