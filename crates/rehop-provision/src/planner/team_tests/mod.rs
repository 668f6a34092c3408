//! Owners and adoption, on a vhost in memory.

mod pruning;
mod renames;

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
