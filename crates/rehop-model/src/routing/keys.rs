//! Routing keys against the binding keys of one direct or topic exchange.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::repeat_n,
};

/// Stands for "many words" where a sample fills in a `#`.
const MANY_WORDS: u8 = 12;

/// One routing key, known or made up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    Exact(&'a str),
    /// A key that fits a topic pattern, made of words that no binding names.
    Sample {
        pattern: &'a str,
        hash_words: u8,
    },
}

/// Whether to ask where a message surely goes, or where one like it might.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MatchMode {
    Surely,
    Possibly,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Word<'a> {
    Literal(&'a str),
    /// A word that no binding names.
    Fresh,
    /// `*`
    AnyOne,
    /// `#`
    AnyNumber,
}

/// Binding keys as a tree of words, so that a lookup does not depend on how many there are.
#[derive(Debug)]
pub(super) struct KeyTree<'a> {
    nodes: Vec<Node<'a>>,
    wildcards: bool,
}

#[derive(Debug, Default)]
struct Node<'a> {
    literal: BTreeMap<&'a str, usize>,
    any_one: Option<usize>,
    any_number: Option<usize>,
    /// It was reached by `#`, so it can take any number of words more.
    repeats: bool,
    bindings: Vec<usize>,
}

impl<'a> Key<'a> {
    /// Keys that between them stand for all that a topic pattern lets through.
    pub fn samples(pattern: &'a str) -> impl Iterator<Item = Self> {
        let has = |wildcard| split(pattern).any(|word| word == wildcard);
        let (exact, lengths): (_, &[u8]) = match (has("*"), has("#")) {
            (_, true) => (None, &[1, MANY_WORDS, 0]),
            (true, false) => (None, &[1]),
            (false, false) => (Some(Self::Exact(pattern)), &[]),
        };
        let sample = move |&hash_words| Self::Sample {
            pattern,
            hash_words,
        };
        exact.into_iter().chain(lengths.iter().map(sample))
    }

    fn words(self, mode: MatchMode) -> Vec<Word<'a>> {
        let (pattern, hash_words) = match self {
            Self::Exact(key) => return split(key).map(Word::Literal).collect(),
            Self::Sample {
                pattern,
                hash_words,
            } => (pattern, hash_words),
        };
        let fill = |word| match (word, mode) {
            (Word::AnyOne, MatchMode::Surely) => repeat_n(Word::Fresh, 1),
            (Word::AnyNumber, MatchMode::Surely) => repeat_n(Word::Fresh, hash_words.into()),
            _ => repeat_n(word, 1),
        };
        split(pattern).map(parse).flat_map(fill).collect()
    }
}

impl<'a> KeyTree<'a> {
    /// Without `wildcards`, `*` and `#` are words like any other, as on a direct exchange.
    pub(super) fn new(keys: impl Iterator<Item = &'a str>, wildcards: bool) -> Self {
        let mut tree = Self {
            nodes: vec![Node::default()],
            wildcards,
        };
        for (binding, key) in keys.enumerate() {
            let end = split(key).fold(0, |at, word| tree.child(at, word));
            tree.nodes[end].bindings.push(binding);
        }
        tree
    }

    /// Adds the bindings that match, by their place in the list that the tree was made from.
    pub(super) fn matches(&self, key: Key<'_>, mode: MatchMode, found: &mut Vec<usize>) {
        if let (Key::Exact(key), false) = (key, self.wildcards) {
            let end = split(key).try_fold(0, |at, word| self.nodes[at].literal.get(word).copied());
            found.extend(end.iter().flat_map(|&end| &self.nodes[end].bindings));
            return;
        }
        let words = key.words(mode);
        let mut seen = BTreeSet::new();
        let mut open = vec![(0, 0)];
        while let Some((at, used)) = open.pop() {
            if !seen.insert((at, used)) {
                continue;
            }
            let node = &self.nodes[at];
            open.extend(node.any_number.map(|next| (next, used)));
            let Some(&word) = words.get(used) else {
                found.extend(&node.bindings);
                continue;
            };
            let then = used + usize::from(word != Word::AnyNumber);
            if node.repeats || word == Word::AnyNumber {
                open.push((at, used + 1));
            }
            open.extend(node.any_one.map(|next| (next, then)));
            match word {
                Word::Literal(text) => open.extend(node.literal.get(text).map(|&n| (n, then))),
                Word::Fresh => {}
                Word::AnyOne | Word::AnyNumber => {
                    open.extend(node.literal.values().map(|&next| (next, then)));
                }
            }
        }
    }

    fn child(&mut self, at: usize, text: &'a str) -> usize {
        let word = if self.wildcards {
            parse(text)
        } else {
            Word::Literal(text)
        };
        let new = self.nodes.len();
        let node = &mut self.nodes[at];
        let child = *match word {
            Word::AnyOne => node.any_one.get_or_insert(new),
            Word::AnyNumber => node.any_number.get_or_insert(new),
            _ => node.literal.entry(text).or_insert(new),
        };
        if child == new {
            self.nodes.push(Node {
                repeats: word == Word::AnyNumber,
                ..Node::default()
            });
        }
        child
    }
}

/// The empty key has no words, but `.` has two empty ones.
fn split(key: &str) -> impl Iterator<Item = &str> {
    key.split('.').filter(move |_| !key.is_empty())
}

fn parse(word: &str) -> Word<'_> {
    match word {
        "*" => Word::AnyOne,
        "#" => Word::AnyNumber,
        literal => Word::Literal(literal),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixture::seeded;

    fn matches(pattern: &str, key: Key<'_>, mode: MatchMode) -> bool {
        let mut found = Vec::new();
        KeyTree::new([pattern].into_iter(), true).matches(key, mode, &mut found);
        !found.is_empty()
    }

    fn by_definition(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern, key) {
            ([], _) => key.is_empty(),
            (["#", rest @ ..], _) => (0..=key.len()).any(|n| by_definition(rest, &key[n..])),
            ([word, rest @ ..], [first, others @ ..]) => {
                (*word == "*" || word == first) && by_definition(rest, others)
            }
            _ => false,
        }
    }

    #[test]
    fn a_pattern_is_covered_only_if_all_its_samples_match() {
        for (inherited, bound, surely, possibly) in [
            ("order.*", "#", true, true),
            ("order.*", "*.*", true, true),
            ("order.#", "order.*", false, true),
            ("order.*", "*.created", false, true),
            ("order.*", "dead", false, false),
            ("#.eu", "us.*.uk", false, false),
            ("a.#", "#.b", false, true),
        ] {
            let all = |mode| Key::samples(inherited).all(|key| matches(bound, key, mode));
            let verdicts = (all(MatchMode::Surely), all(MatchMode::Possibly));
            assert_eq!(verdicts, (surely, possibly), "{inherited} on {bound}");
        }
    }

    #[test]
    fn a_pattern_of_many_hashes_does_not_blow_up() {
        let (pattern, key) = ("#.a.".repeat(60) + "b", "a.".repeat(120) + "c");
        assert!(!matches(&pattern, Key::Exact(&key), MatchMode::Surely));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_tree_agrees_with_the_definition(
            pattern in r"([ab*#]?(\.[ab*#]?){0,3})?",
            key in r"([ab*]?(\.[ab]?){0,3})?",
        ) {
            let words = |text| split(text).collect::<Vec<_>>();
            let expected = by_definition(&words(&pattern), &words(&key));
            prop_assert_eq!(matches(&pattern, Key::Exact(&key), MatchMode::Surely), expected);
        }
    }
}
