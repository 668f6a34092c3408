use rehop_model::{Overflow, SetBy};

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "silent-overflow",
    severity: Severity::Warning,
    summary: "A full queue drops its oldest message, and has no dead-letter exchange.",
    explanation: "With a length limit the default overflow is `drop-head`: each new message pushes \
        out the oldest, and the publisher still gets its confirm.",
    help: "set the overflow to `reject-publish`, give the queue a parking lot or a \
        dead-letter exchange, or allow this rule",
    find,
};

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let limited = super::without_dead_lettering(context, |settings| {
        let (limit, overflow) = (settings.length_limit()?, settings.overflow);
        let unit = settings.max_length.map_or("bytes", |_| "messages");
        (overflow.value == Overflow::DropHead).then_some((limit, overflow.set_by, unit))
    });
    let found = limited.map(|(_, name, (limit, overflow, unit))| {
        let message = format!(
            "queue `{name}` drops its oldest messages past {} {unit}{}, and has no dead-letter exchange",
            limit.value,
            wording::by(limit.set_by),
        );
        let help = matches!(overflow, SetBy::OperatorPolicy(_)).then(|| {
            "give the queue a dead-letter exchange, or allow this rule".to_owned()
        });
        Draft::queue(name, message).help(help)
    });
    found.collect()
}
