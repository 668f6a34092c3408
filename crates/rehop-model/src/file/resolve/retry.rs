//! Retry policies, named and inline.

use std::collections::BTreeMap;

use rehop_core::{PolicyError, RetryPolicy};

use crate::file::{
    Location,
    report::Report,
    syntax::{self, At, Document, Field, Retry},
};

const DEFAULT_FACTOR: f64 = 2.0;

/// The named policies of one vhost. One with a mistake has a name and no policy.
pub(super) struct RetryPolicies {
    by_name: BTreeMap<String, (Option<RetryPolicy>, Location)>,
    all_readable: bool,
}

impl RetryPolicies {
    pub(super) fn new(documents: &[&At<Document>], report: &mut Report) -> Self {
        let sections = || {
            documents
                .iter()
                .map(|document| &document.value.retry_policies)
        };
        let mut by_name = BTreeMap::<String, (Option<RetryPolicy>, Location)>::new();
        for (name, written) in sections().flat_map(Field::named) {
            let policy = written
                .as_ref()
                .and_then(|written| resolve(written, &name.at, report));
            let (first, first_at) = by_name
                .entry(name.value.clone())
                .or_insert_with(|| (policy.clone(), name.at.clone()));
            // Files that also work alone each carry the policies that they use.
            if first.is_some() && policy.is_some() && *first != policy {
                let message = format!(
                    "the retry policy `{}` differs from the one at {first_at}",
                    name.value
                );
                report.add(&name.at, message, "make them equal, or rename one");
            }
        }
        Self {
            by_name,
            all_readable: !sections().any(|section| matches!(section, Field::Unreadable)),
        }
    }

    pub(super) fn of_queue(
        &self,
        retry: &Retry,
        at: &Location,
        report: &mut Report,
    ) -> Option<RetryPolicy> {
        match retry {
            Retry::Inline(written) => resolve(written, at, report),
            Retry::Named(name) if let Some((policy, _)) = self.by_name.get(name) => policy.clone(),
            Retry::Named(name) => {
                if self.all_readable {
                    let help = "add it under `retry_policies`, or write it here, as in `{delays: [5s, 1m]}`";
                    let known = self.by_name.keys().map(String::as_str);
                    report.undeclared(at, "retry policy", name, known, help);
                }
                None
            }
        }
    }
}

fn resolve(
    written: &syntax::RetryPolicy,
    at: &Location,
    report: &mut Report,
) -> Option<RetryPolicy> {
    let attempts = written.attempts.value().map(|attempts| attempts.get());
    let (policy, waits_at) = match (&written.delays, &written.backoff) {
        (Field::Absent, Field::Absent) => {
            report.add(
                at,
                "a retry policy needs `delays` or `backoff`",
                "add `delays: [5s, 1m]`, or write `retry: false`",
            );
            return None;
        }
        (Field::Given { .. }, Field::Given { key, .. }) => {
            report.add(
                key,
                "a retry policy has `delays` or `backoff`, not both",
                "remove one of the two",
            );
            return None;
        }
        (Field::Given { value: delays, .. }, _) => {
            let policy = RetryPolicy::new(delays.value.iter().map(|delay| delay.value.0));
            let zero = delays.value.iter().find(|delay| delay.value.0.is_zero());
            let policy = match attempts {
                Some(attempts) => policy.and_then(|policy| policy.with_attempts(attempts)),
                None => policy,
            };
            (policy, zero.map_or(&delays.at, |zero| &zero.at))
        }
        (_, Field::Given { value: given, .. }) => {
            let backoff = &given.value;
            let (initial, max) = (backoff.initial.value()?.0, backoff.max.value()?.0);
            let factor = backoff.factor.value().map_or(DEFAULT_FACTOR, |it| it.0);
            let policy = RetryPolicy::backoff(initial, factor, max, attempts);
            (policy, &given.at)
        }
        _ => return None,
    };
    policy
        .map_err(|error| {
            let about_attempts = matches!(
                error,
                PolicyError::TooManyAttempts | PolicyError::TooFewAttempts { .. }
            );
            let at = written
                .attempts
                .get()
                .filter(|_| about_attempts)
                .map_or(waits_at, |attempts| &attempts.at);
            report.add(at, "this retry policy cannot work", error.to_string());
        })
        .ok()
}
