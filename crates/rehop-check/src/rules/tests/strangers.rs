//! Policies that the file does not have: a host's, an operator's and federation's.

use rehop_model::{
    Policies, Topology,
    objects::{ApplyTo, ObjectName, Objects, Policy},
};
use serde_json::{Value, json};

use super::{EVERY_SHAPE, names};
use crate::{
    Checker, Finding, Severity,
    fixture::{V4_2, V4_3, policy},
};

fn with_policy(text: &str, policy: Policy) -> (Objects, Vec<Finding>) {
    let topology: Topology = text.parse().unwrap();
    let mut vhost = topology.objects().clone();
    vhost.policies.insert("theirs".into(), policy);
    let findings = Checker::new(V4_3).outcome(&topology, &vhost);
    (vhost, findings)
}

fn federation(pattern: &str) -> Policy {
    policy(pattern, 0, json!({"federation-upstream-set": "all"}))
}

fn advised_pattern(finding: &Finding) -> &str {
    finding.help().rsplit('`').nth(1).unwrap()
}

#[test]
fn a_limit_is_an_error_only_where_it_loses_messages_in_ordinary_use() {
    let refusing = |limit: u64| json!({"max-length": limit, "overflow": "reject-publish"});
    let warning = Some(Severity::Warning);
    for (kind, definition, worst) in [
        ("quorum", refusing(8_000_000), None),
        ("quorum", refusing(5), warning),
        (
            "quorum",
            json!({"max-length-bytes": 1_u64 << 34, "overflow": "reject-publish"}),
            None,
        ),
        (
            "quorum",
            json!({"max-length": 8_000_000}),
            Some(Severity::Error),
        ),
        ("classic", refusing(8_000_000), warning),
        ("classic", refusing(5), Some(Severity::Error)),
        (
            "classic",
            json!({"max-length": 8_000_000, "overflow": "reject-publish-dlx"}),
            Some(Severity::Error),
        ),
    ] {
        for text in [
            format!("queues: {{q: {{type: {kind}, retry: {{delays: [1s, 2s]}}}}}}"),
            format!(
                "queues: {{q: {{type: {kind}}}}}\nschedulers: {{s: {{queue: q, max: 4s, type: {kind}}}}}"
            ),
        ] {
            let (_, findings) = with_policy(&text, policy(".*", 0, definition.clone()));
            let found = findings.iter().map(Finding::severity).max();
            assert_eq!(found, worst, "{text} {definition} {findings:#?}");
            let says_lost = findings.iter().any(|it| it.message().ends_with("is lost"));
            if found == warning {
                assert_eq!(says_lost, kind == "classic", "{findings:#?}");
            }
        }
    }
}

#[test]
fn the_advice_on_an_operator_policy_is_an_allowance_that_works() {
    let check = |allow: &str, definition: &Value| {
        let text = format!("queues: {{q: {{retry: {{delays: [1s]}}, {allow}}}}}");
        let topology: Topology = text.parse().unwrap();
        let mut vhost = topology.objects().clone();
        let plan = policy(".*", 0, definition.clone());
        vhost.operator_policies.insert("plan".into(), plan);
        Checker::new(V4_3).outcome(&topology, &vhost)
    };
    for definition in [
        json!({"expires": 2_419_200_000_u64}),
        json!({"expires": 3_600_000}),
        json!({"max-length": 10_000}),
        json!({"delivery-limit": 5}),
        json!({"overflow": "drop-head"}),
        json!({"delayed-retry-type": "all", "delayed-retry-min": 1000}),
    ] {
        let findings = check("", &definition);
        assert!(!findings.is_empty(), "{definition}");
        for finding in &findings {
            let advice = format!("add `allow: [{}]` to `q`", finding.rule().name());
            assert!(finding.help().contains(&advice), "{finding:?}");
            assert!(!finding.help().contains("higher priority"), "{finding:?}");
        }
        let allow = format!("allow: {:?}", Vec::from_iter(names(&findings)));
        assert_eq!(check(&allow, &definition), []);
    }
}

#[test]
fn a_ladder_policy_that_a_host_mirrors_is_skipped_for_a_quorum_queue() {
    let topology: Topology = "queues: {q: {attach: policy}}".parse().unwrap();
    let mut vhost = topology.objects().clone();
    let ladder = vhost.policies.get_mut("q.ladder").unwrap();
    ladder.definition.insert("ha-mode".into(), "all".into());
    let findings = Checker::new(V4_2).outcome(&topology, &vhost);
    assert!(
        findings[0].message().contains("has `ha-mode`"),
        "{findings:#?}"
    );
    assert!(
        findings[0].help().contains("`attach: policy`"),
        "{findings:#?}"
    );
}

#[test]
fn the_advised_pattern_keeps_federated_just_what_the_user_declared() {
    let text = format!(
        "{EVERY_SHAPE}---\nexchanges: {{payment.due: {{type: topic}}, rehop.own: {{type: topic}}}}"
    );
    for (pattern, expected) in [
        (
            ".*",
            &[
                "commands",
                "events",
                "payment.due",
                "rehop.own",
                "reminders",
                "orders",
            ][..],
        ),
        ("^ord|^pay", &["payment.due", "orders"]),
        ("(?i)ERS", &["reminders", "orders"]),
    ] {
        let (_, findings) = with_policy(&text, federation(pattern));
        let is_federation = |finding: &&Finding| finding.rule().name() == "federated-ladder";
        let narrowed = advised_pattern(findings.iter().find(is_federation).unwrap());
        let (vhost, findings) = with_policy(&text, federation(narrowed));
        assert_eq!(findings.iter().find(is_federation), None, "{narrowed}");

        let policies = Policies::new(&vhost, V4_3);
        let passing = [
            "orders.receipts",
            "orders.parked.replay.1",
            "rehop.migrate.orders",
            "new.dlx",
        ];
        let names = vhost
            .exchanges
            .keys()
            .map(String::as_str)
            .chain(["orders", "orders.parked"])
            .chain(passing);
        let federated =
            names.filter(|name| policies.exchange_policy(name).applied == Some("theirs"));
        assert_eq!(Vec::from_iter(federated), expected, "{narrowed}");
    }
}

#[test]
fn a_work_queue_may_be_federated_and_so_may_a_delay_without_its_target() {
    for pattern in ["^orders$", "^unpaid$", "^events$"] {
        assert_eq!(
            with_policy(EVERY_SHAPE, federation(pattern)).1,
            [],
            "{pattern}"
        );
    }
    let (_, both) = with_policy(EVERY_SHAPE, federation("^(unpaid|events)$"));
    assert_eq!(both[0].object(), &ObjectName::Exchange("unpaid".into()));

    let mut queues = policy("^once", 0, json!({"federation-upstream-pattern": "eu-"}));
    queues.apply_to = ApplyTo::Queues;
    let [lot] = &with_policy(EVERY_SHAPE, queues).1[..] else {
        panic!("not one finding")
    };
    assert_eq!(lot.object(), &ObjectName::Queue("once.parked".into()));
}
