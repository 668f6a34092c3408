use super::{check, names};
use crate::fixture::{V4_2, V4_3};

#[test]
fn what_4_3_refuses_and_adds() {
    const NONE: &[&str] = &[];
    const REMOVED: &[&str] = &["removed-feature"];
    const UNSUPPORTED: &[&str] = &["unsupported-feature"];
    let classic =
        |arguments| format!("queues: {{q: {{type: classic, arguments: {{{arguments}}}}}}}");
    let quorum = |arguments| {
        format!("queues: {{q: {{retry: {{delays: [1s]}}, arguments: {{{arguments}}}}}}}")
    };
    let policy = |pattern, definition| {
        format!(
            "{}\npolicies: {{p: {{pattern: '{pattern}', definition: {{{definition}}}}}}}",
            quorum("")
        )
    };
    let delayed = "delayed-retry-type: failed, delayed-retry-min: 1000";
    for (text, before, since) in [
        (classic("x-queue-version: 2"), NONE, NONE),
        (classic("x-queue-version: 1"), NONE, REMOVED),
        (classic("x-queue-master-locator: random"), NONE, REMOVED),
        (classic("x-consumer-timeout: 1000"), NONE, REMOVED),
        (classic("x-delayed-retry-type: all"), UNSUPPORTED, REMOVED),
        (
            classic("x-max-in-memory-length: 1"),
            UNSUPPORTED,
            UNSUPPORTED,
        ),
        (
            quorum("x-consumer-timeout: 1000, x-consumer-disconnected-timeout: 1000"),
            NONE,
            NONE,
        ),
        (
            quorum("x-consumer-disconnected-timeout: 1m"),
            &["suspect-argument"],
            &["suspect-argument"],
        ),
        (
            quorum("x-delayed-retry-type: all, x-delayed-retry-min: 5"),
            UNSUPPORTED,
            NONE,
        ),
        (
            quorum("x-delayed-retry-type: all"),
            UNSUPPORTED,
            &["incomplete-delayed-retry"],
        ),
        (
            quorum("x-delay-retry-type: all"),
            &["suspect-argument"],
            &["suspect-argument"],
        ),
        (
            policy("^none", "queue-master-locator: random"),
            NONE,
            REMOVED,
        ),
        (
            policy("^q$", "consumer-disconnected-timeout: 1000"),
            UNSUPPORTED,
            NONE,
        ),
        (
            policy("^q$", "delayed-retry-type: all"),
            UNSUPPORTED,
            UNSUPPORTED,
        ),
        (
            policy("^q$", "delayed-retry-min: 5, delayed-retry-max: 4"),
            UNSUPPORTED,
            UNSUPPORTED,
        ),
        (
            policy("^q$", "delayed-retry-min: 0"),
            UNSUPPORTED,
            UNSUPPORTED,
        ),
        (policy("^q($|.retry)", delayed), UNSUPPORTED, NONE),
        (
            policy("^q", delayed),
            UNSUPPORTED,
            &["delayed-retry-on-dead-letter-queue"],
        ),
    ] {
        for (version, expected) in [(V4_2, before), (V4_3, since)] {
            assert_eq!(
                Vec::from_iter(names(&check(&text, version))),
                expected,
                "{version} {text}"
            );
        }
    }
}
