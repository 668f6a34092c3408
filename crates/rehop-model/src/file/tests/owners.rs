//! Several owners in one vhost, and the keys that name other queues and ladders.

use super::{load, loader, mistakes};

#[test]
fn defaults_stay_with_their_owner_and_retry_policies_can_be_everyones() {
    let topology = load(
        "retry_policies: {quick: {delays: [1s]}}
---
{owner: a, defaults: {retry: quick}}
---
{owner: a, queues: {one: }}
---
{owner: b, queues: {two: , three: {retry: quick}}}",
    );
    let attempts =
        ["one", "two", "three"].map(|it| topology.work_queue(it).unwrap().retry().attempts());
    assert_eq!(attempts, [2, 1, 2]);
    assert_eq!(
        (topology.owner(), Vec::from_iter(topology.owners())),
        (None, vec!["a", "b"])
    );
    assert_eq!(topology.of_owner("b").unwrap().work_queues().len(), 2);
    assert!(topology.of_owner("c").is_none());
}

#[test]
fn any_number_of_files_may_call_an_exchange_external() {
    let external = "exchanges: {e: {external: true}, f: {external: true}}";
    let topology = load(format!(
        "owner: a\n{external}\n---\nowner: a\n{external}\n---\nowner: b\nexchanges: {{e: {{type: topic}}}}"
    ));
    let externals = |it: &crate::Topology| {
        it.external_exchanges()
            .map(|(name, _)| name)
            .collect::<String>()
    };
    assert_eq!(externals(&topology), "f");
    assert_eq!(externals(&topology.of_owner("a").unwrap()), "ef");
}

#[test]
fn what_owners_and_renames_cannot_share_is_one_mistake_each() {
    let two = |a: &str, b: &str| format!("owner: a\n{a}\n---\nowner: b\n{b}");
    let exchange = "exchanges: {e: {type: topic}}";
    let cases = [
        (
            two("queues: {q: }", "queues: {q: }"),
            "also declared by another owner at t.yaml:2:10",
        ),
        (two(exchange, exchange), "the others say `external: true`"),
        (
            two(exchange, "exchanges: {e: {external: true, type: fanout}}"),
            "fanout here, and topic at",
        ),
        (
            two("audit: true", "audit: {retention: 1d}"),
            "another retention",
        ),
        (two("", "---\nqueues: {q: }"), "names no owner"),
        (
            two("queues: {q: }", "queues: {r: {renamed_from: q}}"),
            "`q` would be deleted",
        ),
        (
            "queues: {r: {renamed_from: q}, s: {renamed_from: q}}".to_owned(),
            "also renamed at",
        ),
        (
            "defaults: {ladder_prefix: p}\nqueues: {q: }".to_owned(),
            "about one queue",
        ),
        (
            "exchanges: {q.dlx: {type: fanout}}\nqueues: {q: }".to_owned(),
            "a `ladder_prefix`",
        ),
    ];
    for (text, words) in cases {
        let said = mistakes(text);
        assert!(said.contains(words) && said.lines().count() == 1, "{said}");
    }
}

#[test]
fn a_queue_knows_which_defaults_of_another_file_give_it_triage_or_take_alerts() {
    let defaults = "defaults: {alerts: {drift: false}, triage: [{replay: true}]}\nqueues: {near: }";
    let queues = "queues: {far: , own: {triage: [], alerts: {drift: true}}}";
    let topology = loader()
        .text("a.yaml", defaults)
        .text("b.yaml", queues)
        .load()
        .unwrap();
    let counts =
        ["near", "far", "own"].map(|it| topology.work_queue(it).unwrap().distant_defaults().len());
    assert_eq!(counts, [0, 2, 0]);
}
