use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use proptest::{collection::vec, prelude::*};

use super::*;
use crate::{Filter, message::fixture::parked};

const NAMES: [&str; 14] = [
    "Berg",
    "Okafor",
    "O'Neill",
    "Nguyen",
    "Silva",
    "Kowalski",
    "Haddad",
    "Müller",
    "Tanaka",
    "Lloyd-Hughes",
    "Ivanova",
    "Dubois",
    "Patel",
    "Del Río",
];
const CITIES: [&str; 10] = [
    "Oslo",
    "Den Haag",
    "Lagos",
    "São Paulo",
    "Kyoto",
    "Quito",
    "Perth",
    "Gdańsk",
    "Tunis",
    "Pune",
];

/// Gives each message the group that a listing would.
fn groups_of(messages: &mut [ParkedMessage]) -> Vec<Group> {
    let (mut variants, mut grouper) = (Variants::default(), Grouper::default());
    for message in messages.iter_mut() {
        variants.add(message);
        grouper.add(message);
    }
    messages.iter_mut().for_each(|it| variants.assign(it));
    grouper.finish(messages.len() as u64, &variants).groups
}

fn with_errors(errors: impl IntoIterator<Item: AsRef<str>>) -> Vec<ParkedMessage> {
    let errors = errors.into_iter();
    errors
        .map(|error| parked("o-1", "Exit1", error.as_ref(), 1))
        .collect()
}

fn titles(errors: impl IntoIterator<Item: AsRef<str>>) -> BTreeSet<String> {
    let groups = groups_of(&mut with_errors(errors));
    groups.into_iter().map(|group| group.title).collect()
}

fn selected(group: GroupId, messages: &[ParkedMessage]) -> Vec<usize> {
    let filter = Filter {
        group: Some(group),
        ..Filter::default()
    };
    (0..messages.len())
        .filter(|it| filter.matches(&messages[*it]))
        .collect()
}

fn fill(form: &str, random: &mut Rng) -> String {
    let letters: String = (0..5).map(|_| random.uppercase()).collect();
    let values = [
        ("{n}", random.u32(1..600).to_string()),
        ("{id}", random.u32(100_000..).to_string()),
        ("{ms}", random.u32(1..60_000).to_string()),
        ("{uuid}", uuid::Uuid::from_u128(random.u128(..)).to_string()),
        ("{hex}", format!("{:#x}", random.u64(..) >> 20)),
        ("{name}", NAMES[random.usize(..NAMES.len())].to_owned()),
        ("{city}", CITIES[random.usize(..CITIES.len())].to_owned()),
        ("{sku}", format!("WALNUT-{letters}")),
        ("{email}", format!("{}@example.com", letters.to_lowercase())),
        ("{ip}", format!("10.0.{}.{}", random.u8(..), random.u8(..))),
        (
            "{time}",
            Timestamp::from_second(random.i64(1 << 30..1 << 31))
                .unwrap()
                .to_string(),
        ),
    ];
    (values.iter()).fold(form.to_owned(), |text, (name, value)| {
        text.replace(name, value)
    })
}

/// Makes 25 traces of each cause. Gives the titles of the groups that hold each cause's traces.
fn titles_by_cause(set: &str) -> BTreeMap<&str, BTreeSet<String>> {
    let (mut random, mut traces) = (Rng::with_seed(1), Vec::new());
    for cause in set.split("\n=== ").skip(1) {
        let (label, forms) = cause.split_once("\n---\n").unwrap();
        let forms = forms.split("\n---\n").collect::<Vec<_>>().into_iter();
        traces.extend(
            forms
                .cycle()
                .take(25)
                .map(|form| (label, fill(form, &mut random))),
        );
    }
    random.shuffle(&mut traces);
    let mut messages = with_errors(traces.iter().map(|(_, trace)| trace));
    assert_eq!(messages.len(), 500);
    let mut titles = BTreeMap::<_, BTreeSet<_>>::new();
    for group in groups_of(&mut messages) {
        let members = selected(group.id, &messages);
        let causes: BTreeSet<_> = members.iter().map(|it| traces[*it].0).collect();
        assert_eq!(
            (members.len() as u64, causes.len()),
            (group.count, 1),
            "{causes:?}"
        );
        titles
            .entry(traces[members[0]].0)
            .or_default()
            .insert(group.title);
    }
    titles
}

#[test]
fn five_hundred_traces_of_twenty_causes_make_twenty_groups() {
    let causes = titles_by_cause(include_str!("causes.txt"));
    assert_eq!(causes.len(), 20);
    for (label, titles) in causes {
        let class = label.rsplit(' ').next().unwrap();
        let is_right = titles.len() == 1 && titles.iter().all(|it| it.starts_with(class));
        assert!(is_right, "{label}: {titles:#?}");
    }
}

/// The rules were not fitted to this set. Three of its causes have two wordings each.
#[test]
fn other_causes_may_be_split_but_are_never_mixed() {
    let causes = titles_by_cause(include_str!("more-causes.txt"));
    let groups: usize = causes.values().map(BTreeSet::len).sum();
    assert_eq!((causes.len(), groups), (20, 23), "{causes:#?}");
}

#[test]
fn groups_count_and_span_their_messages() {
    let groups = groups_of(&mut [
        parked("a", "Invalid", "order 1 is slow", 5),
        parked("b", "Timeout", "order 1 is slow", 30),
        parked("c", "Timeout", "order 22 is slow", 10),
    ]);
    let second = |time: Option<Timestamp>| time.unwrap().as_second();
    let largest = &groups[0];
    assert_eq!((groups.len(), largest.count), (2, 2));
    assert_eq!((second(largest.oldest), second(largest.newest)), (10, 30));
    assert_eq!(
        (&*largest.example_id, &*largest.title),
        ("b", "Timeout: order # is slow")
    );
    assert_eq!(largest.id.to_string().parse(), Ok(largest.id));
}

#[test]
fn a_word_varies_from_its_fifth_value_on() {
    let errors = NAMES.map(|name| format!("no customer named {name} in the ledger"));
    assert_eq!(titles(&errors[..4]).len(), 4);
    assert_eq!(
        titles(&errors),
        ["Exit1: no customer named * in the ledger".into()].into()
    );
    let statuses = [400, 404, 429, 500, 502, 503].map(|it| format!("the gateway said HTTP {it}"));
    assert_eq!(titles(statuses).len(), 6);
}

#[test]
fn the_wrapper_that_a_class_names_is_no_part_of_the_cause() {
    let root = "shop.Declined: no card 7\n\tat shop.Pay.run(Pay.java:1)";
    let wrapped = format!("shop.JobException: x\n\tat shop.Job.run(Job.java:1)\nCaused by: {root}");
    let groups = groups_of(&mut [
        parked("a", "shop.JobException", &wrapped, 1),
        parked("b", "shop.Declined", root, 1),
    ]);
    assert_eq!(
        (groups.len(), &*groups[0].title),
        (1, "shop.Declined: no card #")
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// A discard by an id must take what was shown under it, and no more.
    #[test]
    fn an_id_selects_what_it_counts_and_an_old_id_what_it_did(
        errors in vec("(pay|KeyError: pay|status) (ann|bo|cy|di|ed|flo|429|503|77) in (a|b|c|d|e|f)", 1..60),
    ) {
        let mut messages = with_errors(errors);
        for group in groups_of(&mut messages) {
            let counted = (0..messages.len()).filter(|it| messages[*it].group() == group.id);
            let counted: Vec<_> = counted.collect();
            prop_assert_eq!(counted.len() as u64, group.count);
            prop_assert_eq!(selected(group.id, &messages), counted);
        }
        let old: Vec<_> = messages.iter().map(|it| Signature::first_id(it.failure())).collect();
        let same = (0..old.len()).filter(|it| old[*it] == old[0]);
        prop_assert_eq!(selected(old[0], &messages), same.collect::<Vec<_>>());
    }
}
