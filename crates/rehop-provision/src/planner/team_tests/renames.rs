//! Renames, ladder prefixes and `--only`.

use super::*;

#[test]
fn a_rename_or_a_new_prefix_leaves_what_a_first_apply_would() {
    let file = |name: &str, keys: &str| {
        format!(
            "owner: us\nexchanges: {{events: {{type: topic}}}}\n\
             queues: {{{name}: {{bindings: [{{exchange: events}}], {keys}}}}}"
        )
    };
    let (two, one) = ("retry: {delays: [1s, 2s]}", "retry: {delays: [3s]}");
    let cases = [
        (
            file("a", two),
            file("b", &format!("{one}, renamed_from: a")),
        ),
        (
            file("a", "parking: false"),
            file("b", &format!("{one}, renamed_from: a")),
        ),
        (
            file("a", &format!("{two}, attach: policy")),
            file("b", &format!("{two}, renamed_from: a")),
        ),
        (
            file("a", &format!("{two}, ladder_prefix: p")),
            file("b", &format!("{two}, renamed_from: a")),
        ),
        (
            file("a", two),
            file("a", &format!("{two}, ladder_prefix: p")),
        ),
        (
            file("a", &format!("{two}, ladder_prefix: p")),
            file("a", one),
        ),
    ];
    for (old, new) in cases {
        let mut vhost = after(&[&old]);
        assert_conflict(&vhost.plan(&topology(&new), PLAIN), "--migrate");
        let plan = vhost.apply(&topology(&new), MIGRATE);
        assert_eq!(vhost.objects, after(&[&new]).objects, "{plan}");
        assert!(!vhost.plan(&topology(&new), EVERYTHING).has_drift());
    }
}

#[test]
fn a_backlog_under_a_low_delivery_limit_moves_only_if_the_old_lot_keeps_what_passes_it() {
    let file =
        |name: &str, keys: &str| format!("queues: {{{name}: {{delivery_limit: 5, {keys}}}}}");
    let (renamed, prefixed) = (file("b", "renamed_from: a"), file("a", "ladder_prefix: p"));
    for new in [&renamed, &prefixed] {
        let mut vhost = after(&[&file("a", "")]);
        vhost.busy.push("a");
        let plan = vhost.plan(&topology(new), MIGRATE);
        assert!(plan.conflicts.is_empty(), "{plan}");

        (vhost.objects.bindings).retain(|it| it.destination.name() != "a.parked");
        assert_conflict(&vhost.plan(&topology(new), MIGRATE), "more than 5 times");
    }
}

#[test]
fn a_remainder_in_the_statistics_is_a_delayed_retry_only_where_the_broker_may_have_one() {
    use rehop_core::BrokerVersion;

    let new = topology("queues: {b: {renamed_from: a}}");
    let mut observed = after(&["queues: {a: }"]).observed();
    observed.loads.get_mut("a").unwrap().delayed = Some(7);
    for (minor, may_have_one) in [(Some(2), false), (Some(3), true), (None, true)] {
        observed.version = minor.map(|minor| BrokerVersion::new(4, minor, 5));
        let plan = crate::planner::draft(&new, &observed, MIGRATE).finish();
        match may_have_one {
            true => assert_conflict(&plan, "delayed retry keeps 7 messages"),
            false => assert!(plan.conflicts.is_empty(), "{plan}"),
        }
    }
}

#[test]
fn a_rename_that_would_leave_messages_behind_is_refused() {
    let ladder = "queues: {a: {retry: {delays: [1s]}}}";
    let feeder = "wait: {type: classic, message_ttl: 1s, dead_letter: {exchange: '', key: a}}";
    let cases = [
        (
            ladder.to_owned(),
            "",
            "no queue to take the messages of a.retry.1.1s",
        ),
        (
            ladder.to_owned(),
            "retry: {delays: [1s]}, ladder_prefix: a",
            "the same ladder",
        ),
        (
            "owner: them\nqueues: {a: {}}".to_owned(),
            "",
            "it belongs to them",
        ),
        (
            format!("queues: {{a: {{}}, {feeder}}}"),
            "",
            "queue wait dead-letters to it",
        ),
    ];
    for (old, keys, words) in cases {
        let new = topology(&format!("queues: {{b: {{renamed_from: a, {keys}}}}}"));
        assert_conflict(&after(&[&old]).plan(&new, MIGRATE), words);
    }
}

#[test]
fn only_the_chosen_queue_is_migrated_and_the_rest_is_drift() {
    let mut vhost = after(&["defaults: {type: classic, parking: false}\nqueues: {a: , b: , c: }"]);
    let file =
        topology("defaults: {retry: {delays: [1s]}}\nqueues: {a: , b: , d: {renamed_from: c}}");
    let only = ["a".to_owned()];
    let options = ApplyOptions {
        only: &only,
        ..MIGRATE
    };
    let plan = vhost.apply(&file, options);
    assert!(plan.steps.iter().all(|step| step.group == "a"), "{plan}");
    assert!(
        plan.to_string()
            .contains("declares a with the old arguments"),
        "{plan}"
    );
    let rest = vhost.plan(&file, options);
    assert!(
        rest.steps.is_empty() && rest.conflicts.is_empty() && rest.has_drift(),
        "{rest}"
    );
}

#[test]
fn a_taken_name_is_a_conflict_that_names_the_way_around() {
    for taken in [
        "exchanges: {q.retry: {type: topic}}",
        "queues: {q.parked: {parking: false}}",
    ] {
        let plan = after(&[taken]).plan(&topology("queues: {q: }"), PLAIN);
        assert_conflict(&plan, "a `ladder_prefix`, such as `q.v2`");
    }
}

#[test]
fn an_old_ladder_stays_while_something_else_sends_into_it() {
    let external = "exchanges: {a.parking: {external: true}";
    for theirs in [
        format!("{external}}}\nqueues: {{other: {{dead_letter: {{exchange: a.parking}}}}}}"),
        format!("{external}, in: {{type: direct, arguments: {{alternate-exchange: a.parking}}}}}}"),
    ] {
        let vhost = after(&["queues: {a: {}}", &theirs]);
        for new in [
            "queues: {b: {renamed_from: a}}",
            "queues: {a: {ladder_prefix: p}}",
        ] {
            assert_conflict(
                &vhost.plan(&topology(new), MIGRATE),
                "sends to its exchange a.parking",
            );
        }
    }
}

#[test]
fn both_halves_of_a_rename_mean_the_same_holding_queue() {
    let vhost = after(&["queues: {a: {parking: false}}"]);
    let new = topology("queues: {b: {type: classic, parking: false, renamed_from: a}}");
    let plan = vhost.plan(&new, MIGRATE);
    let holding = plan.steps.iter().filter_map(|step| match &step.action {
        PlanAction::Migrate(it) => Some(it.holding.kind),
        _ => None,
    });
    assert_eq!(
        Vec::from_iter(holding),
        [rehop_model::objects::QueueKind::Quorum; 2]
    );
}

#[test]
fn a_lot_that_another_queue_dead_letters_to_by_name_keeps_its_name() {
    let theirs = "queues: {other: {type: classic, dead_letter: {exchange: '', key: a.parked}}}";
    let vhost = after(&["queues: {a: {}}", theirs]);
    let plan = vhost.plan(&topology("queues: {a: {ladder_prefix: p}}"), MIGRATE);
    assert_conflict(&plan, "queue other dead-letters to it");
}
