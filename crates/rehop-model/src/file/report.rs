use std::collections::BTreeMap;

use super::{LoadError, Location, Mistake, limits};

/// Comparing a name with every declared one is slow, so only this many mistakes get a guess.
const GUESSES: usize = 200;

/// The mistakes found so far. Loading goes on after one, so that a run shows them all.
#[derive(Default)]
pub(super) struct Report {
    // Keyed, because a mistake in `defaults` or behind an anchor is met once for each use.
    mistakes: BTreeMap<(Option<(String, usize)>, String), Mistake>,
    overflowed: bool,
    guesses: usize,
}

impl Report {
    pub(super) fn push(&mut self, mistake: Mistake) {
        let place = mistake
            .location()
            .map(|at| (at.file().to_owned(), at.span().start));
        let key = (place, mistake.message().to_owned());
        if self.mistakes.len() < limits::MISTAKES {
            self.mistakes.entry(key).or_insert(mistake);
        } else if !self.mistakes.contains_key(&key) {
            self.overflowed = true;
        }
    }

    pub(super) fn add(&mut self, at: &Location, message: impl AsRef<str>, help: impl AsRef<str>) {
        self.push(Mistake::at(at, message).with_help(help));
    }

    /// Reports a name that is not among `known`, with the closest one or else `help`.
    pub(super) fn unknown<'a>(
        &mut self,
        at: &Location,
        message: impl AsRef<str>,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
        help: impl AsRef<str>,
    ) {
        self.guesses += 1;
        match (self.guesses <= GUESSES)
            .then(|| closest(name, known))
            .flatten()
        {
            Some(guess) => self.add(at, message, format!("did you mean `{guess}`?")),
            None => self.add(at, message, help),
        }
    }

    pub(super) fn undeclared<'a>(
        &mut self,
        at: &Location,
        kind: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
        help: &str,
    ) {
        let message = format!("the {kind} `{name}` is not declared");
        self.unknown(at, message, name, known, help);
    }

    /// lapin sends no name or key that holds a NUL, so an apply would stop there, half done.
    pub(super) fn refuse_nul(&mut self, at: &Location, text: &str) {
        if text.contains('\0') {
            let help = "remove it; inside double quotes, write a backslash as `\\\\`";
            self.add(at, "a name or key cannot have a NUL character", help);
        }
    }

    pub(super) fn finish(self) -> Result<(), LoadError> {
        let mut mistakes: Vec<_> = self.mistakes.into_values().collect();
        if self.overflowed {
            let message = format!("there are more mistakes than these {}", limits::MISTAKES);
            mistakes.push(Mistake::new(message).with_help("mend these, and run again"));
        }
        if mistakes.is_empty() {
            Ok(())
        } else {
            Err(LoadError::new(mistakes))
        }
    }
}

/// The known name that `name` is most likely a slip for.
#[doc(hidden)]
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = folded(name);
    let tolerated = (name.len() / 3).clamp(1, 4);
    known
        .into_iter()
        .map(|known| (folded(known), known))
        .filter(|(other, _)| other.len().abs_diff(name.len()) <= tolerated)
        .map(|(other, known)| (strsim::osa_distance(&name, &other), known))
        .filter(|(distance, _)| *distance <= tolerated)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, known)| known)
}

/// The name without case and separators, so that `maxLength` equals `max_length`.
pub(super) fn folded(name: &str) -> String {
    let letters = name.chars().filter(|c| !matches!(c, '-' | '_' | ' '));
    letters.flat_map(char::to_lowercase).take(256).collect()
}

/// `a`, `b` or `c`.
pub(super) fn alternatives(words: &[&str]) -> String {
    match words {
        [] => String::new(),
        [only] => format!("`{only}`"),
        [first @ .., last] => format!("`{}` or `{last}`", first.join("`, `")),
    }
}
