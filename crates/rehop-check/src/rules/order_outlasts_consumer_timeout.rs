use std::time::Duration;

use rehop_core::duration::format;

use super::{Context, Draft, Rule, Severity, wording};

pub(super) const RULE: Rule = Rule {
    name: "order-outlasts-consumer-timeout",
    severity: Severity::Error,
    summary: "The delays of a queue with `order` add up to its consumer timeout.",
    explanation: "With `order`, a message that fails stays unacked through all its delays. At the \
        consumer timeout, 30 minutes by default, the broker takes back all that the consumer \
        holds. The message then starts at its first attempt again, and never reaches its last.",
    help: "shorten the delays, or raise the timeout with a policy that sets `consumer-timeout` in \
        milliseconds; if `consumer_timeout` in rabbitmq.conf is high enough, allow this rule",
    find,
};

const BROKERS_DEFAULT: Duration = Duration::from_secs(30 * 60);

fn find(context: &Context<'_, '_>) -> Vec<Draft> {
    let found = context.queues().filter_map(|(_, node)| {
        let queue = context.topology()?.work_queue(node.name).filter(|it| it.order().is_some())?;
        let (delays, retries) = (queue.retry().delays(), queue.retry().attempts() - 1);
        let repeats = delays.last()?.saturating_mul(retries.saturating_sub(delays.len() as u32));
        let total = delays.iter().sum::<Duration>().saturating_add(repeats);
        let timeouts = node.outcomes.iter().map(|it| it.consumer_timeout);
        let set = timeouts.min_by_key(|it| it.map_or(BROKERS_DEFAULT, |it| it.value))?;
        let (timeout, by) = set.map_or((BROKERS_DEFAULT, String::new()), |it| (it.value, wording::by(it.set_by)));
        let (name, delays, limit) = (node.name, format(total), format(timeout));
        let message = format!("queue `{name}` holds a failing message for {delays}, and its consumer timeout is {limit}{by}");
        (total >= timeout).then(|| Draft::queue(name, message))
    });
    found.collect()
}
