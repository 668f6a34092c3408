use std::collections::BTreeSet;

use proptest::{collection::vec, option, prelude::*, sample::select};
use rehop_core::BrokerVersion;
use rehop_model::{lookup, objects::Destination, owner};

use super::*;

pub(super) const EVERYTHING: ApplyOptions<'_> = ApplyOptions {
    only: &[],
    adopt: false,
    prune: true,
    migrate: true,
    only_adds: false,
};

/// A vhost in memory.
#[derive(Default)]
pub(super) struct Vhost {
    pub(super) objects: Objects,
    /// Queues whose names end like this hold messages.
    pub(super) busy: Vec<&'static str>,
    /// Queues whose names end like this have a consumer, and no statistics of what that holds.
    pub(super) uncounted: Vec<&'static str>,
}

impl Vhost {
    fn is_busy(&self, queue: &str) -> bool {
        self.busy.iter().any(|end| queue.ends_with(end))
    }

    pub(super) fn observed(&self) -> Observed {
        let load = |queue: &String| {
            let ready = Some(if self.is_busy(queue) { 3 } else { 0 });
            let is_uncounted = self.uncounted.iter().any(|end| queue.ends_with(end));
            let (unacked, pending, consumers) = match is_uncounted {
                true => (None, None, Some(1)),
                false => (Some(0), Some(0), Some(0)),
            };
            (
                queue.clone(),
                QueueLoad {
                    ready,
                    unacked,
                    pending,
                    delayed: Some(0),
                    consumers,
                    bytes: ready,
                },
            )
        };
        Observed {
            vhost: "shop".to_owned(),
            version: Some(BrokerVersion::new(4, 2, 5)),
            objects: self.objects.clone(),
            loads: self.objects.queues.keys().map(load).collect(),
            ..Observed::default()
        }
    }

    pub(super) fn plan(&self, topology: &Topology, options: ApplyOptions) -> Plan {
        draft(topology, &self.observed(), options).finish()
    }

    /// Also checks what every plan must hold to.
    pub(super) fn apply(&mut self, topology: &Topology, options: ApplyOptions) -> Plan {
        let (plan, observed) = (self.plan(topology, options), self.observed());
        assert!(plan.conflicts.is_empty(), "{plan}");
        let input = PlanInput::new(topology, &observed, options);
        let mut done = 0;
        for stage in plan.steps.chunk_by(|a, b| a.stage == b.stage) {
            let before = review::outcome(&input, &plan.steps[..done]);
            stage
                .iter()
                .for_each(|step| self.check(step, &before, &plan));
            done += stage.len();
        }
        self.objects = review::outcome(&input, &plan.steps);
        for binding in &self.objects.bindings {
            assert!(
                has_both_ends(&self.objects, binding),
                "{binding:?} is left loose by {plan}"
            );
        }
        for queue in self.objects.queues.values() {
            let exchange = lookup::text(&queue.arguments, "x-dead-letter-exchange");
            assert!(
                exchange.is_none_or(|name| name.is_empty() || self.objects.exchanges.contains_key(name)),
                "{plan}"
            );
        }
        plan
    }

    fn check(&self, step: &PlanStep, before: &Objects, plan: &Plan) {
        let holds = match &step.action {
            PlanAction::Bind(binding) => has_both_ends(before, binding),
            PlanAction::Rebind { new, .. } => {
                new.iter().all(|binding| has_both_ends(before, binding))
            }
            PlanAction::DeleteQueue { name, .. } => !self.is_busy(name),
            // The way to the parking lot is whole before anything can be dead-lettered along it.
            PlanAction::CreateQueue(_, queue) if step.stage == Stage::Sources => {
                let exchange = lookup::text(&queue.arguments, "x-dead-letter-exchange");
                let exchange = exchange.filter(|name| !name.is_empty());
                let prefix = exchange.and_then(|name| name.strip_suffix(".dlx"));
                let parking = prefix.map(|it| rehop_core::Names::of(it).parking_exchange());
                exchange.is_none_or(|exchange| before.exchanges.contains_key(exchange))
                    && parking
                        .is_none_or(|it| lookup::bindings_from(&before.bindings, &it).count() == 1)
            }
            _ => true,
        };
        assert!(holds, "{step} comes too early, or must not be, in {plan}");
    }

    pub(super) fn unmarked(&self) -> Objects {
        let mut objects = self.objects.clone();
        owner::unmark(&mut objects);
        objects
    }
}

fn has_both_ends(objects: &Objects, binding: &Binding) -> bool {
    let has_exchange =
        |name: &String| name.starts_with("amq.") || objects.exchanges.contains_key(name);
    has_exchange(&binding.source)
        && match &binding.destination {
            Destination::Queue(name) => objects.queues.contains_key(name),
            Destination::Exchange(name) => has_exchange(name),
        }
}

pub(super) fn topology(yaml: &str) -> Topology {
    yaml.parse()
        .unwrap_or_else(|error| panic!("{yaml}\n{error:#?}"))
}

fn any_queue() -> impl Strategy<Value = String> {
    let retry =
        (vec(select(vec!["1s", "2s", "1m"]), 0..4), any::<bool>()).prop_map(|(delays, repeats)| {
            match (delays.is_empty(), repeats) {
                (true, true) => "parking: false".to_owned(),
                (true, false) => "retry: false".to_owned(),
                (false, true) => format!("retry: {{delays: [{}], attempts: 9}}", delays.join(", ")),
                (false, false) => format!("retry: {{delays: [{}]}}", delays.join(", ")),
            }
        });
    let keys = select(vec!["a", "b", "a, b"]);
    (select(vec!["quorum", "classic"]), retry, keys).prop_map(|(kind, retry, keys)| {
        format!("{{type: {kind}, {retry}, bindings: [{{exchange: EVENTS, keys: [{keys}]}}]}}")
    })
}

fn any_topology() -> impl Strategy<Value = String> {
    let target = || {
        select(vec![
            "exchange: EVENTS",
            "exchange: amq.topic",
            "queue: sink",
        ])
    };
    let delay = option::of((select(vec!["1s", "5s"]), target()));
    let scheduler = option::of((
        select(vec!["1s", "2s"]),
        select(vec!["4s", "10s"]),
        target(),
    ));
    let parts = (
        vec(option::of(any_queue()), 2),
        delay,
        scheduler,
        option::of(1..3),
        select(vec!["e1", "e2"]),
    );
    parts.prop_map(|(queues, delay, scheduler, limit, events)| {
        let mut yaml =
            "owner: us\nexchanges: {EVENTS: {type: topic}}\nqueues:\n  sink: {parking: false}\n"
                .to_owned();
        for (name, queue) in ["q1", "q2"].iter().zip(queues) {
            yaml.extend(queue.map(|queue| format!("  {name}: {queue}\n")));
        }
        yaml.extend(delay.map(|(after, to)| format!("delays: {{d: {{after: {after}, {to}}}}}\n")));
        yaml.extend(scheduler.map(|(step, max, to)| {
            format!("schedulers: {{s: {{resolution: {step}, max: {max}, {to}}}}}\n")
        }));
        yaml.extend(limit.map(|limit| {
            format!(
                "policies: {{p: {{pattern: '^sink$', definition: {{max-length: {limit}000}}}}}}\n"
            )
        }));
        yaml.replace("EVENTS", events)
    })
}

fn any_busy() -> impl Strategy<Value = Vec<&'static str>> {
    vec(
        select(vec!["q1", "q2.parked", "1s", "1m", ".1", "unroutable"]),
        0..3,
    )
}

const THEIRS: &str = "{owner: them, queues: {theirs: {bindings: [{exchange: amq.topic, key: a}]}}}";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn another_version_that_starts_up_only_adds_and_changes_no_delay(old in any_topology(), new in any_topology()) {
        let adding = ApplyOptions { only_adds: true, ..ApplyOptions::default() };
        let (old, new) = (topology(&old), topology(&new));
        let mut vhost = Vhost::default();
        vhost.apply(&topology(THEIRS), ApplyOptions::default());
        vhost.apply(&new, adding);
        prop_assert!(!vhost.plan(&new, EVERYTHING).has_drift());

        let before = vhost.objects.clone();
        let plan = vhost.apply(&old, adding);
        let after = &vhost.objects;
        prop_assert!(before.bindings.is_subset(&after.bindings), "{plan}");
        prop_assert!(before.queues.iter().all(|(name, it)| after.queues.get(name) == Some(it)));
        prop_assert!(before.policies.iter().all(|(name, it)| after.policies.get(name) == Some(it)));
        prop_assert!(old.work_queues().all(|queue| after.queues.contains_key(&queue.names().parked_queue())));
        let second = vhost.plan(&new, ApplyOptions::default());
        prop_assert!(second.steps.iter().all(|step| step.stage != Stage::Switches), "{plan}{second}");
        prop_assert!(vhost.plan(&old, adding).steps.is_empty());
    }

    #[test]
    fn after_an_apply_only_old_queues_are_left_to_remove(
        history in vec((any_topology(), any_busy(), any::<bool>()), 1..4),
    ) {
        let mut vhost = Vhost::default();
        vhost.apply(&topology(THEIRS), ApplyOptions::default());
        for (yaml, busy, prune) in &history {
            let (topology, options) = (topology(yaml), ApplyOptions { prune: *prune, ..EVERYTHING });
            let is_first = vhost.objects.queues.len() == 2;
            vhost.busy.clone_from(busy);
            vhost.apply(&topology, options);

            let second = vhost.plan(&topology, options);
            let removes = |step: &PlanStep| step.stage >= Stage::QueueRemoval || step.kind == StepKind::Prune;
            prop_assert!(second.steps.iter().all(removes), "{second}");
            prop_assert!(!(is_first && second.has_drift()), "{second}");
            // Two bindings with one key on a ladder's exchange would copy every retry.
            let switches = vhost.objects.bindings.iter().filter(|binding| binding.source.contains(".retry"));
            let mut keys = BTreeSet::new();
            prop_assert!(switches.into_iter().all(|binding| keys.insert((&binding.source, &binding.key))));
        }

        // Once all is empty, nothing of the history remains, and the other owner is untouched.
        vhost.busy.clear();
        let last = topology(&history[history.len() - 1].0);
        for _ in 0..2 {
            vhost.apply(&last, EVERYTHING);
        }
        let mut fresh = Vhost::default();
        fresh.apply(&topology(THEIRS), ApplyOptions::default());
        fresh.apply(&last, ApplyOptions::default());
        prop_assert_eq!(vhost.unmarked(), fresh.unmarked());
        prop_assert!(!vhost.plan(&last, EVERYTHING).has_drift());
    }
}

#[test]
fn a_plan_reads_like_a_diff() {
    let mut vhost = Vhost {
        busy: vec!["30s", "mails", "legacy"],
        ..Vhost::default()
    };
    let before = "
        owner: checkout
        exchanges: {events: {type: topic}}
        queues:
          orders: {retry: {delays: [5s, 30s]}, bindings: [{exchange: events, keys: [order.*, cart.*]}]}
          mails: {type: classic, parking: false}
          legacy: {parking: false}
          unused: {parking: false}
          audit: {}";
    vhost.apply(&topology(before), ApplyOptions::default());
    let after = "
        owner: checkout
        exchanges: {events: {type: topic}}
        queues:
          orders: {retry: {delays: [5s, 1m]}, bindings: [{exchange: events, key: order.*}]}
          mails: {type: classic, parking: false, max_priority: 5}
          audit: {}";
    let plans =
        [ApplyOptions::default(), EVERYTHING].map(|options| vhost.plan(&topology(after), options));
    insta::assert_snapshot!(format!("{}\n\n{}", plans[0], plans[1]));
    let json = serde_json::to_string_pretty(&plans[1].steps[..2]).unwrap();
    insta::assert_snapshot!("steps_as_json", json);
}

#[test]
fn the_key_of_an_old_rung_past_the_end_leads_to_the_parking_lot_until_the_rung_goes() {
    let ladder = |delays| topology(&format!("queues: {{q: {{retry: {{delays: [{delays}]}}}}}}"));
    let leads_to = |vhost: &Vhost, key: &str| {
        let mut bindings = lookup::bindings_from(&vhost.objects.bindings, "q.retry");
        bindings
            .find(|binding| binding.key == key)
            .map(|binding| binding.destination.clone())
    };
    let mut vhost = Vhost {
        busy: vec!["2s"],
        ..Vhost::default()
    };
    vhost.apply(&ladder("1s, 2s, 3s"), ApplyOptions::default());
    for _ in 0..2 {
        vhost.apply(&ladder("1s"), ApplyOptions::default());
    }
    assert_eq!(
        leads_to(&vhost, "q.after.2"),
        Some(Destination::Exchange("q.parking".to_owned()))
    );
    assert_eq!(leads_to(&vhost, "q.after.3"), None);
    assert!(
        !vhost
            .plan(&ladder("1s"), ApplyOptions::default())
            .has_drift()
    );
}

#[test]
fn only_rung_one_is_bound_before_the_old_is_unbound() {
    let mut vhost = Vhost::default();
    vhost.apply(
        &topology("queues: {q: {retry: {delays: [1s, 2s]}}}"),
        ApplyOptions::default(),
    );
    let plan = vhost.apply(
        &topology("queues: {q: {retry: {delays: [3s, 4s]}}}"),
        ApplyOptions::default(),
    );
    let overlaps = plan.steps.iter().filter_map(|step| match &step.action {
        PlanAction::Rebind { new, overlap, .. } => Some((new[0].source.as_str(), *overlap)),
        _ => None,
    });
    use crate::plan::Overlap::{Both, Neither};
    assert_eq!(
        overlaps.collect::<Vec<_>>(),
        [("q.retry", Neither), ("q.retry.first", Both)]
    );
}

#[test]
fn a_binding_whose_meaning_a_mark_would_change_gets_none() {
    let mut vhost = Vhost::default();
    let yaml = "
        owner: us
        exchanges: {hash: {type: x-consistent-hash}}
        queues:
          q:
            parking: false
            bindings:
              - {exchange: amq.headers, arguments: {x-match: all-with-x, x-a: b}}
              - {exchange: amq.topic, key: a}
              - {exchange: hash, key: '1'}";
    vhost.apply(&topology(yaml), ApplyOptions::default());
    let marked = vhost
        .objects
        .bindings
        .iter()
        .filter(|binding| owner::of(&binding.arguments).is_some());
    assert_eq!(
        marked.map(|binding| &binding.source).collect::<Vec<_>>(),
        ["amq.topic"]
    );
}

#[test]
fn a_policy_that_the_broker_would_refuse_is_a_conflict_before_anything_changes() {
    let mirrored = topology("policies: {ha: {pattern: '.*', definition: {ha-mode: all}}}");
    let plan = Vhost::default().plan(&mirrored, ApplyOptions::default());
    assert_eq!(plan.conflicts[0].rule, Some("removed-feature"));
}

#[test]
fn a_queue_that_was_deleted_with_its_holding_queue_is_simply_created() {
    let mut vhost = Vhost::default();
    vhost.apply(
        &topology("exchanges: {rehop.migrate.q: {type: fanout}}"),
        ApplyOptions::default(),
    );
    let wanted = topology("queues: {q: {}}");
    for _ in 0..2 {
        vhost.apply(
            &wanted,
            ApplyOptions {
                prune: false,
                ..EVERYTHING
            },
        );
    }
    assert_eq!(&vhost.objects, wanted.objects());
}

#[test]
fn a_holding_queue_that_the_file_cannot_empty_is_named_and_kept() {
    let mut vhost = Vhost::default();
    let file: Topology = "owner: shop\nqueues: {mail: {}}".parse().unwrap();
    vhost.apply(&file, EVERYTHING);
    let holding = vhost.objects.queues["mail.parked"].clone();
    let unmarked = rehop_model::objects::Queue::new(holding.kind, Default::default());
    let name = "rehop.migrate.orders".to_owned();
    vhost.objects.queues.insert(name, unmarked);
    let plan = vhost.plan(&file, EVERYTHING);
    assert!(plan.steps.is_empty() && plan.has_drift(), "{plan}");
    let warning = "the migration of queue orders is unfinished";
    assert!(plan.to_string().contains(warning), "{plan}");
}

#[test]
fn a_broker_that_hides_its_version_is_judged_as_every_release() {
    let observed = Observed::default();
    let conflicts = |yaml| {
        let file = topology(yaml);
        let plan = draft(&file, &observed, ApplyOptions::default()).finish();
        Vec::from_iter(plan.conflicts.iter().filter_map(|conflict| conflict.rule))
    };
    assert!(conflicts("queues: {q: {retry: {delays: [1s]}}}").is_empty());
    let old = "policies: {p: {pattern: a, definition: {ha-mode: all}}}";
    assert_eq!(conflicts(old), ["removed-feature"]);
    let new = "policies: {p: {pattern: a, definition: {consumer-disconnected-timeout: 1}}}";
    assert!(conflicts(new).contains(&"unsupported-feature"));
}
