//! Owners, adoption, renames and retirement, on a vhost in memory.

use rehop_model::{objects::Destination, owner};

use super::{
    tests::{EVERYTHING, Vhost, topology},
    *,
};

const PLAIN: ApplyOptions<'_> = ApplyOptions {
    prune: false,
    migrate: false,
    ..EVERYTHING
};
const ADOPT: ApplyOptions<'_> = ApplyOptions {
    adopt: true,
    ..PLAIN
};
const MIGRATE: ApplyOptions<'_> = ApplyOptions {
    migrate: true,
    ..PLAIN
};

const BILLING: &str = "
owner: billing
audit: true
exchanges: {events: {type: topic}}
queues: {bills: {retry: {delays: [5s]}, bindings: [{exchange: events, key: bill}]}}
policies: {cap: {pattern: '^bills$', definition: {queue-leader-locator: balanced}}}
";
const GROWTH: &str = "
owner: growth
audit: true
exchanges: {events: {external: true}}
queues: {mails: {bindings: [{exchange: events, key: mail}]}}
";

fn folder(files: &[&str]) -> Topology {
    topology(&files.join("\n---\n"))
}

fn after(files: &[&str]) -> Vhost {
    let mut vhost = Vhost::default();
    for file in files {
        vhost.apply(&topology(file), PLAIN);
    }
    vhost
}

fn assert_conflict(plan: &Plan, words: &str) {
    let mut said = plan.conflicts.iter().map(|it| format!("{it}; {}", it.help));
    assert!(said.any(|it| it.contains(words)), "{plan}");
}

fn marks_of_bindings_to(vhost: &Vhost, queue: &str) -> Vec<Option<String>> {
    let bindings = vhost.objects.bindings.iter();
    let inflow = bindings.filter(|it| it.source == "events" && it.destination.name() == queue);
    inflow
        .map(|it| owner::of(&it.arguments).map(str::to_owned))
        .collect()
}

#[test]
fn owners_get_the_same_applied_together_as_one_by_one() {
    let (both, apart) = (folder(&[BILLING, GROWTH]), after(&[BILLING, GROWTH]));
    let mut together = Vhost::default();
    together.apply(&both, PLAIN);
    assert_eq!(together.unmarked(), apart.unmarked());
    assert_eq!(
        marks_of_bindings_to(&together, "mails"),
        [Some("growth".to_owned())]
    );
    for file in [&both, &both.of_owner("growth").unwrap(), &topology(BILLING)] {
        let plan = apart.plan(file, EVERYTHING);
        assert!(!plan.has_drift() && plan.notes.is_empty(), "{plan}");
    }
}

#[test]
fn one_owners_part_of_a_folder_leaves_the_others_alone() {
    let vhost = after(&[BILLING, GROWTH]);
    let changed = folder(&[
        &BILLING.replace("5s", "6s"),
        &GROWTH.replace("mails", "texts"),
    ]);
    let plan = vhost.plan(&changed.of_owner("growth").unwrap(), EVERYTHING);
    let groups = BTreeSet::from_iter(plan.steps.iter().map(PlanStep::group));
    assert_eq!(groups, ["mails", "texts"].into(), "{plan}");
}

#[test]
fn a_change_to_another_owners_ladder_is_a_conflict_and_no_step() {
    let vhost = after(&[BILLING]);
    let thief = "owner: growth\nqueues: {bills: {}}";
    for file in [
        topology(thief),
        topology("queues: {bills: {}}"),
        folder(&["owner: billing", thief]),
    ] {
        let plan = vhost.plan(&file, MIGRATE);
        assert_conflict(&plan, "queue bills belongs to billing");
        assert!(plan.steps.is_empty(), "{plan}");
    }
    assert_conflict(&vhost.plan(&topology(thief), ADOPT), "cannot be adopted");
}

#[test]
fn a_queue_that_moves_to_another_owners_file_is_not_pruned_and_can_be_adopted() {
    let mut vhost = after(&[BILLING, GROWTH]);
    let giver = "owner: growth\nqueues: {other: {}}";
    let mails = "queues: {mails: {bindings: [{exchange: events, key: mail}]}, ";
    let moved = folder(&[&BILLING.replace("queues: {", mails), giver]);
    vhost.apply(&moved.of_owner("growth").unwrap(), EVERYTHING);
    assert_eq!(
        marks_of_bindings_to(&vhost, "mails"),
        [Some("growth".to_owned())]
    );

    vhost.apply(&moved.of_owner("billing").unwrap(), ADOPT);
    assert_eq!(
        marks_of_bindings_to(&vhost, "mails"),
        [Some("billing".to_owned())]
    );
    assert!(!vhost.plan(&moved, ADOPT).has_drift());
    assert!(!vhost.plan(&topology(giver), EVERYTHING).has_drift());
}

#[test]
fn what_is_adopted_is_as_if_its_owner_had_created_it() {
    let file = BILLING.replace("audit: true", "");
    let mut vhost = after(&[&file.replace("owner: billing", "")]);
    assert!(!vhost.plan(&topology(&file), EVERYTHING).has_drift());
    let plan = vhost.apply(&topology(&file), ADOPT);
    assert!(plan.steps.iter().all(|step| step.kind == StepKind::Change));
    assert_eq!(vhost.objects, after(&[&file]).objects);
}

#[test]
fn an_adoption_counts_for_its_object_and_never_for_a_holding_queue() {
    let file = "exchanges: {rehop.owners: {type: direct}}
defaults: {parking: false, bindings: [{exchange: rehop.owners, key: us}]}
queues: {q: , rehop.migrate.q: }";
    let mut objects = topology(file).objects().clone();
    assert!(
        objects
            .bindings
            .contains(&owner::adoption(Destination::Queue("q".into()), "us"))
    );
    owner::read_adoptions(&mut objects);
    let marks = objects.queues.values().map(|it| owner::of(&it.arguments));
    assert_eq!(Vec::from_iter(marks), [Some("us"), None]);
    assert!(objects.exchanges.is_empty() && objects.bindings.is_empty());
}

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
fn a_policy_that_breaks_another_owners_ladder_is_a_conflict() {
    let theirs =
        "owner: b\nqueues: {mails: {retry: {delays: [10m]}}, old: {type: classic, attach: policy}}";
    let vhost = after(&[theirs]);
    let file = |policy: &str| format!("owner: a\npolicies: {{p: {{{policy}}}}}");
    for (policy, words) in [
        (
            "pattern: '^mails', definition: {message-ttl: 1000}",
            "`mails.parked` gets a TTL",
        ),
        (
            "pattern: '^old$', priority: 999, definition: {max-length: 9}",
            "`old` is cut off",
        ),
    ] {
        let alone = topology(&file(policy));
        assert_conflict(&vhost.plan(&alone, PLAIN), words);
        let part = folder(&[&file(policy), theirs]).of_owner("a").unwrap();
        assert_conflict(&vhost.plan(&part, PLAIN), words);
    }
    // One that is allowed stands in the way of no later change.
    let broken = after(&[
        theirs,
        &file("pattern: '^mails.p', definition: {message-ttl: 1000}, allow: [broken-ladder]"),
    ]);
    let harmless = "owner: c\npolicies: {q: {pattern: '^other$', definition: {max-length: 9}}}";
    assert!(broken.plan(&topology(harmless), PLAIN).conflicts.is_empty());
}

#[test]
fn a_queue_with_another_owners_attached_ladder_is_not_adopted() {
    let plain = "queues: {q: {type: classic, parking: false}}";
    let vhost = after(&[
        plain,
        "owner: b\nqueues: {q: {type: classic, attach: policy}}",
    ]);
    let plan = vhost.plan(&topology(&format!("owner: a\n{plain}")), ADOPT);
    assert_conflict(&plan, "belongs to b");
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
        vhost.busy = vec!["held"];
        assert_conflict(
            &vhost.plan(&topology(&new), EVERYTHING),
            "its dead letters would be dropped",
        );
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
fn a_lot_that_another_queue_dead_letters_to_by_name_keeps_its_name() {
    let theirs = "queues: {other: {type: classic, dead_letter: {exchange: '', key: a.parked}}}";
    let vhost = after(&["queues: {a: {}}", theirs]);
    let plan = vhost.plan(&topology("queues: {a: {ladder_prefix: p}}"), MIGRATE);
    assert_conflict(&plan, "queue other dead-letters to it");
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
    let plan = vhost.apply(&topology(rest), EVERYTHING);
    assert!(
        plan.to_string()
            .contains("the limits of policy low will apply at once to q"),
        "{plan}"
    );
}
