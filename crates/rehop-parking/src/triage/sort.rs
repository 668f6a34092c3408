//! Giving each message to its rule.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use rehop_model::{TriageAction, TriageRule};

use crate::{
    Filter, GroupId, ParkedMessage,
    message::{Identity, Lineage},
    selection::PreviewBuilder,
};

/// The messages of one rule.
#[derive(Default)]
pub(super) struct RuleMatches {
    pub(super) filter: Filter,
    pub(super) due: PreviewBuilder,
    due_count: u64,
    pub(super) waiting: u64,
    /// Those that were escalated in an earlier round.
    pub(super) known: Vec<Identity>,
    /// Those that are due for a replay.
    pub(super) to_replay: Vec<DueReplay>,
    /// What is wrong with its rule.
    pub(super) fault: Option<String>,
}

pub(super) struct DueReplay {
    pub(super) identity: Identity,
    pub(super) lineage: Lineage,
    pub(super) replays: u32,
}

pub(super) struct Sorter {
    by_rule: Vec<(TriageAction, RuleMatches)>,
    unmatched: RuleMatches,
    escalated: HashSet<Identity>,
    replayed: HashMap<Lineage, u32>,
    /// Those of `replayed` that are in the lot.
    pub(super) parked_again: HashSet<Lineage>,
    now: Timestamp,
}

impl Sorter {
    pub(super) fn new(
        rules: &[TriageRule],
        escalated: HashSet<Identity>,
        replayed: HashMap<Lineage, u32>,
        now: Timestamp,
    ) -> Self {
        let matches = |rule: &TriageRule| (rule.action.clone(), RuleMatches::of(rule, now));
        Self {
            by_rule: rules.iter().map(matches).collect(),
            unmatched: RuleMatches::default(),
            escalated,
            replayed,
            parked_again: HashSet::new(),
            now,
        }
    }

    pub(super) fn add(&mut self, message: ParkedMessage) {
        let (identity, lineage) = (message.raw.identity(), message.lineage());
        let remembered = self.replayed.get(&lineage).copied();
        self.parked_again.extend(remembered.map(|_| lineage));
        let replays = message.replays().max(remembered.unwrap_or(0));
        let mut may_discard = true;
        let rule = self.by_rule.iter_mut().find(|(action, matches)| {
            matches.fault.is_none()
                && matches.filter.matches(&message)
                && match action {
                    TriageAction::Replay { max, .. } => {
                        // A remembered count may be an equal message's, which is no ground to delete.
                        may_discard &= message.replays() >= *max;
                        replays < *max
                    }
                    TriageAction::Discard { .. } => may_discard,
                    _ => true,
                }
        });
        let (action, matches) = match rule {
            Some((action, matches)) => (Some(&*action), matches),
            None => (None, &mut self.unmatched),
        };
        let was_escalated = self.escalated.contains(&identity);
        if was_escalated {
            matches.known.push(identity);
        }
        let is_due = match action {
            Some(TriageAction::Replay { after, .. }) => message
                .parked_at()
                .is_none_or(|at| at <= before(self.now, *after)),
            Some(TriageAction::Discard { .. }) => true,
            _ => !was_escalated,
        };
        if is_due
            && matches
                .filter
                .limit
                .is_none_or(|limit| matches.due_count < limit)
        {
            matches.due.add(&message, identity);
            matches.due_count += 1;
            if let Some(TriageAction::Replay { .. }) = action {
                matches.to_replay.push(DueReplay {
                    identity,
                    lineage,
                    replays,
                });
            }
        } else {
            matches.waiting += 1;
        }
    }

    /// The matches of each rule, and the unmatched messages.
    pub(super) fn finish(self) -> (Vec<RuleMatches>, RuleMatches) {
        let by_rule = self.by_rule.into_iter().map(|(_, matches)| matches);
        (by_rule.collect(), self.unmatched)
    }
}

impl RuleMatches {
    fn of(rule: &TriageRule, now: Timestamp) -> Self {
        let matches = &rule.matches;
        Self {
            fault: fault(rule),
            filter: Filter {
                ids: matches.ids.iter().cloned().collect(),
                error: matches.error.clone(),
                class: matches.class.clone(),
                reason: matches.reason.clone(),
                group: matches.group.as_deref().and_then(|text| text.parse().ok()),
                key: matches.key.clone(),
                headers: matches.headers.clone(),
                body: matches.body.clone(),
                search: None,
                since: matches.since.map(|age| before(now, age)),
                until: matches.until.map(|age| before(now, age)),
                limit: matches.limit.map(u64::from),
            },
            ..Self::default()
        }
    }
}

/// Why a rule cannot take the messages that it is meant for, which later rules would then get.
pub(super) fn fault(rule: &TriageRule) -> Option<String> {
    let matches = &rule.matches;
    let texts = [&matches.error, &matches.body];
    if let Some(text) = (matches.group.as_ref()).filter(|text| text.parse::<GroupId>().is_err()) {
        Some(format!(
            "{text:?} is not a group's id; `rehop parked groups` shows them"
        ))
    } else if texts.iter().any(|text| text.as_deref() == Some("")) {
        Some("its text to look for is empty".to_owned())
    } else if (matches.since.zip(matches.until)).is_some_and(|(since, until)| since < until) {
        Some("no message is both younger than its `since` and older than its `until`".to_owned())
    } else {
        rule.fault()
    }
}

fn before(now: Timestamp, age: Duration) -> Timestamp {
    now.checked_sub(age).unwrap_or(Timestamp::MIN)
}
