use rehop_core::BrokerVersion;
use rehop_model::objects::QueueKind;

use super::{Context, Draft, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    name: "incomplete-delayed-retry",
    severity: Severity::Warning,
    summary: "A queue has a part of RabbitMQ's own delayed retry, which does nothing alone.",
    explanation: "The delayed retry of RabbitMQ 4.3 takes both `x-delayed-retry-type` and \
        `x-delayed-retry-min`. With only one of them the broker accepts the queue, and \
        delivers a requeued message again at once.",
    help: "set both, in the arguments or in a policy",
    find,
};

const TYPE: &str = "x-delayed-retry-type";
const MIN: &str = "x-delayed-retry-min";

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let version = context.version();
    let found = context.queues().filter_map(|(_, node)| {
        let arguments = &node.queue.arguments;
        let given = (arguments.keys()).find(|name| name.starts_with("x-delayed-retry-"))?;
        let missing = [TYPE, MIN]
            .into_iter()
            .find(|name| !arguments.contains_key(*name))?;
        let kind = arguments.get(TYPE).and_then(|kind| kind.as_text());
        let is_idle = version >= BrokerVersion::V4_3
            && node.queue.kind == QueueKind::Quorum
            && kind != Some("disabled")
            && node.settings().delayed_retry.is_none();
        is_idle.then(|| {
            let message = format!(
                "queue `{}` has `{given}` without `{missing}`, so it delays nothing",
                node.name
            );
            Draft::queue(node.name, message)
        })
    });
    found.collect()
}
