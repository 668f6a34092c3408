use std::collections::BTreeMap;

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "far-reaching-defaults",
    severity: Severity::Warning,
    summary: "One file's `defaults` give another file's queues triage rules, or turn their alerts off.",
    explanation: "Where only one of an owner's documents has `defaults`, they are for all of that \
        owner's queues. Whoever reads the other file does not see that its parked messages \
        are replayed or discarded, or that nobody is told of them.",
    help: "give the other file `defaults` or an `owner` of its own, or allow this rule if it is meant",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let mut reached = BTreeMap::<_, (_, Vec<&str>)>::new();
    for queue in context
        .topology()
        .into_iter()
        .flat_map(|it| it.work_queues())
    {
        let object = rehop_model::objects::ObjectName::Queue(queue.name().to_owned());
        for (effect, at) in queue.distant_defaults() {
            if context.concerns(RULE.name, &object) {
                let key = (at.file(), at.line(), *effect);
                reached
                    .entry(key)
                    .or_insert((at, Vec::new()))
                    .1
                    .push(queue.name());
            }
        }
    }
    let drafts = reached.into_iter().map(|((.., effect), (at, queues))| {
        let message = format!(
            "these defaults {effect} {}, in other files",
            wording::list(&queues)
        );
        Draft::queue(queues[0], message).at(at)
    });
    drafts.collect()
}

#[cfg(test)]
mod tests {
    use rehop_model::Loader;

    use crate::{Checker, fixture::V4_2};

    #[test]
    fn it_warns_once_for_all_queues_and_not_across_owners() {
        let findings = |owner: &str| {
            let loader = Loader::new().text("a.yaml", "{owner: a, defaults: {alerts: false}}");
            let loader = loader.text(
                "b.yaml",
                format!("{{owner: {owner}, queues: {{x: , y: }}}}"),
            );
            Checker::new(V4_2).topology(&loader.load().unwrap())
        };
        let [finding] = &findings("a")[..] else {
            panic!("{:?}", findings("a"));
        };
        assert!(
            finding.message().contains("turn off alerts of `x` and `y`"),
            "{finding}"
        );
        assert_eq!(findings("b"), []);
    }
}
