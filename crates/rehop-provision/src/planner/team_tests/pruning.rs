//! What pruning and policies must leave for the messages that stay.

use super::*;

#[test]
fn a_removed_queue_stays_bound_to_what_brings_dead_letters() {
    let rest = "owner: us
exchanges: {events: {type: topic}, dead: {type: fanout}}
queues:
  work: {type: classic, dead_letter: {exchange: dead}}
";
    let removed = "  old: {parking: false, bindings: [{exchange: events}, {exchange: dead}]}";
    let mut vhost = after(&[&format!("{rest}{removed}")]);
    vhost.busy = vec!["old"];
    vhost.apply(&topology(rest), EVERYTHING);
    let sources = vhost.objects.bindings.iter().map(|it| &it.source);
    assert_eq!(Vec::from_iter(sources), ["dead"]);
    assert!(vhost.plan(&topology(rest), EVERYTHING).has_drift());
}

#[test]
fn pruning_keeps_the_way_of_the_messages_in_a_queue_that_stays() {
    let file = |queues: &str, more: &str| {
        format!(
            "owner: us\nexchanges: {{out: {{type: topic}}}}\nqueues: {{keep: {{}}, {queues}}}\n{more}"
        )
    };
    let source = "source: {type: classic, dead_letter: {exchange: out, key: k}}";
    let sink = "sink: {parking: false, bindings: [{exchange: out, key: k}]}";
    let delay = "delays: {later: {exchange: out, key: k, after: 30s}}";
    for (old, new) in [
        (file(&format!("{source}, {sink}"), ""), file("", "")),
        (
            file(&format!("{source}, {sink}"), ""),
            file("sink: {parking: false}", ""),
        ),
        (file(sink, delay), file("", "")),
        (file(sink, delay), file("sink: {parking: false}", "")),
    ] {
        let mut vhost = after(&[&old]);
        vhost.busy = vec!["source", "30s"];
        let plan = vhost.apply(&topology(&new), EVERYTHING);
        let routes = rehop_model::flow::DeadLetters::of(vhost.unmarked(), None).routes;
        let mut waiting = routes
            .iter()
            .filter(|it| !it.from.starts_with("keep"))
            .peekable();
        assert!(
            waiting.peek().is_some() && waiting.all(|it| !it.sure.is_empty()),
            "{plan}"
        );
        vhost.busy.clear();
        vhost.apply(&topology(&new), EVERYTHING);
        assert_eq!(vhost.objects, after(&[&new]).objects);
    }
}

#[test]
fn a_queue_with_messages_does_not_lose_the_way_of_its_dead_letters() {
    let file = |queues: &str, policies: &str| {
        format!(
            "owner: us\nexchanges: {{dl: {{type: direct}}, spare: {{type: fanout}}}}\ndefaults: {{parking: false}}\n\
             queues: {{rest: {{bindings: [{{exchange: spare}}]}}, {queues}}}\npolicies: {{{policies}}}"
        )
    };
    let sink = "sink: {bindings: [{exchange: dl, key: dead}]}";
    let by_key = "key: {pattern: '^held$', definition: {dead-letter-routing-key: dead}}";
    let displacing =
        format!("{by_key}, cap: {{pattern: '^held$', priority: 5, definition: {{max-length: 9}}}}");
    let by_alternate =
        "ae: {pattern: '^dl$', apply_to: exchanges, definition: {alternate-exchange: spare}}";
    let own = "own.held: {dead_letter: {exchange: dl, key: dead}}";
    let theirs = "exchanges: {dl: {external: true}}\nqueues: {held: {type: classic, dead_letter: {exchange: dl}}}";
    for (old, new) in [
        (file(sink, by_key), file(sink, "")),
        (file(sink, by_key), file(sink, &displacing)),
        (file(sink, by_alternate), file(sink, "")),
        (file(&format!("{sink}, {own}"), ""), file(own, "")),
    ] {
        let mut vhost = after(&[&old, theirs]);
        assert!(vhost.plan(&topology(&new), EVERYTHING).conflicts.is_empty());
        for (busy, uncounted) in [(vec!["held"], vec![]), (vec![], vec!["held"])] {
            (vhost.busy, vhost.uncounted) = (busy, uncounted);
            assert_conflict(
                &vhost.plan(&topology(&new), EVERYTHING),
                "its dead letters would be dropped",
            );
        }
    }
    let mut vhost = after(&[&file(&format!("{sink}, {own}"), "")]);
    vhost.busy = vec!["held"];
    let accepted = own.replace(
        "{dead_letter",
        "{allow: [unroutable-dead-letter], dead_letter",
    );
    vhost.apply(&topology(&file(&accepted, "")), EVERYTHING);
}

#[test]
fn a_second_prune_keeps_what_the_first_kept_for_a_queue_that_it_unbound() {
    let rest = "owner: us
exchanges: {events: {type: topic}, dl: {type: topic}}
defaults: {type: classic, parking: false}
queues:
  other: {bindings: [{exchange: dl, key: a.*}]}
";
    let removed =
        "  source: {dead_letter: {exchange: dl}, bindings: [{exchange: events, key: b.1}]}
  sink: {bindings: [{exchange: dl, key: b.*}]}";
    let mut vhost = after(&[&format!("{rest}{removed}")]);
    vhost.busy = vec!["source"];
    for _ in 0..3 {
        let plan = vhost.apply(&topology(rest), EVERYTHING);
        let ends = vhost
            .objects
            .bindings
            .iter()
            .map(|it| it.destination.name());
        assert_eq!(Vec::from_iter(ends), ["other", "sink"], "{plan}");
    }
}

#[test]
fn pruning_a_policy_uncovers_no_limit_that_would_drop_a_backlog() {
    let theirs = "queues: {q: {parking: false}}\npolicies: {low: {pattern: '^q$', definition: {max-length: 1}}}";
    let rest = "owner: us\nqueues: {own: {}}\n";
    let high = "policies: {high: {pattern: '^q$', priority: 5, definition: {max-length: 99}}}";
    let mut vhost = after(&[theirs, &format!("{rest}{high}")]);
    vhost.busy = vec!["q"];
    assert_conflict(
        &vhost.plan(&topology(rest), EVERYTHING),
        "would drop all but 1",
    );
    vhost.busy.clear();
    let mut uncounted = vhost.observed();
    uncounted.loads.remove("q");
    assert_conflict(
        &crate::planner::draft(&topology(rest), &uncounted, EVERYTHING).finish(),
        "an unknown number of messages",
    );
    let plan = vhost.apply(&topology(rest), EVERYTHING);
    assert!(
        plan.to_string()
            .contains("the limits of policy low will apply at once to q"),
        "{plan}"
    );
}

#[test]
fn a_queue_is_unbound_after_those_that_dead_letter_to_it() {
    let rest = "owner: us\nexchanges: {in: {type: fanout}, out: {type: fanout}}\n";
    let ladder = ["q.retry.1.1s", "q", "q.parked"];
    for (queues, in_order) in [
        ("q: {retry: {delays: [1s]}}", &ladder[..]),
        ("q: {retry: {delays: [1s]}, type: classic}", &ladder),
        ("q: {retry: {delays: [1s]}, message_ttl: 1h}", &ladder),
        (
            "work: {parking: false, bindings: [{exchange: in}], dead_letter: {exchange: out}},
             wait: {parking: false, bindings: [{exchange: out}], dead_letter: {exchange: in}, message_ttl: 1s}",
            &["wait", "work"],
        ),
    ] {
        let vhost = after(&[&format!("{rest}queues: {{{queues}}}")]);
        let plan = vhost.plan(&topology(rest), EVERYTHING);
        let reach = |queue: &&str| {
            let found = plan.steps.iter().find_map(|step| match &step.action {
                crate::plan::PlanAction::DeleteQueue { name, reach, .. } if name == queue => Some(*reach),
                _ => None,
            });
            found.unwrap_or_else(|| panic!("{queue} stays: {plan}"))
        };
        let reaches = Vec::from_iter(in_order.iter().map(reach));
        assert!(reaches.is_sorted_by(|a, b| a > b), "{queues}: {reaches:?}");
    }
}
