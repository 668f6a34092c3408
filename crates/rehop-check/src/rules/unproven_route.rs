use rehop_model::routing::Knowledge;

use super::{Context, Draft, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    name: "unproven-route",
    severity: Severity::Warning,
    summary: "rehop cannot follow a queue's dead letters to their end.",
    explanation: "Their way passes an exchange of a plugin's type that rehop has no model for, or it \
        branches more than the search allows: about 100 routing steps for each queue and \
        binding and 2,000,000 besides, and 256 stops on one way back to a queue. What the \
        other rules say of this queue is then not the whole story.",
    help: "try the route on a broker, and then allow this rule",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let flow = context.flow;
    let found = context.queues().filter_map(|(queue, node)| {
        let name = node.name;
        if flow.queues[queue].unfinished.get() {
            return Some(Draft::queue(
                name,
                format!("the dead letters of queue `{name}` take too many ways to follow"),
            ));
        }
        let edge = flow
            .edges_from(queue)
            .find(|edge| edge.doubt == Some(Knowledge::UnknownType) && !edge.to.is_empty())?;
        let message = format!(
            "the dead letters of queue `{name}` pass an exchange of a type that rehop does not know"
        );
        Some(Draft::queue(name, message).path(flow, &[edge], None))
    });
    found.collect()
}
