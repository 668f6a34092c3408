//! Giving each message to its rule.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use rehop_model::{Escalation, TriageAction, TriageRule};

use crate::{
    Filter, ParkedMessage,
    filter::before,
    message::{Identity, Lineage},
    selection::PreviewBuilder,
};

/// The messages of one rule.
#[derive(Default)]
pub(super) struct RuleMatches {
    pub(super) name: String,
    /// `None` where nobody is told of unmatched messages.
    pub(super) action: Option<TriageAction>,
    pub(super) filter: Filter,
    /// Why it cannot take the messages that it is meant for, which later rules would then get.
    pub(super) fault: Option<String>,
    pub(super) due: PreviewBuilder,
    due_count: u64,
    pub(super) waiting: u64,
    /// Those that are due for a replay.
    pub(super) to_replay: Vec<DueReplay>,
}

pub(super) struct DueReplay {
    pub(super) identity: Identity,
    pub(super) lineage: Lineage,
    pub(super) replays: u32,
}

#[derive(Default)]
pub(super) struct Sorter {
    pub(super) by_rule: Vec<RuleMatches>,
    pub(super) unmatched: RuleMatches,
    /// What earlier rounds have escalated and replayed.
    pub(super) escalated: HashSet<Identity>,
    pub(super) replayed: HashMap<Lineage, u32>,
    /// Those of them that are in the lot.
    pub(super) still_parked: HashSet<Identity>,
    pub(super) parked_again: HashSet<Lineage>,
    now: Timestamp,
}

impl Sorter {
    pub(super) fn new(rules: &[TriageRule], unmatched: Option<Escalation>, now: Timestamp) -> Self {
        let matches = |rule: &TriageRule| {
            let filter = Filter::of_rule(&rule.matches, now);
            RuleMatches {
                name: rule.name.clone(),
                action: Some(rule.action.clone()),
                fault: filter.as_ref().err().cloned().or_else(|| rule.fault()),
                filter: filter.unwrap_or_default(),
                ..RuleMatches::default()
            }
        };
        Self {
            by_rule: rules.iter().map(matches).collect(),
            unmatched: RuleMatches {
                name: "unmatched".to_owned(),
                action: unmatched.map(TriageAction::Escalate),
                ..RuleMatches::default()
            },
            now,
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, message: ParkedMessage) {
        let (identity, lineage) = (message.raw.identity(), message.lineage());
        let remembered = self.replayed.get(&lineage).copied();
        self.parked_again.extend(remembered.map(|_| lineage));
        self.still_parked.extend(self.escalated.get(&identity));
        let replays = message.replays().max(remembered.unwrap_or(0));
        let mut may_discard = true;
        let rule = self.by_rule.iter_mut().find(|rule| {
            rule.fault.is_none()
                && rule.filter.matches(&message)
                && match rule.action {
                    Some(TriageAction::Replay { max, .. }) => {
                        // A remembered count may be an equal message's, which is no ground to delete.
                        may_discard &= message.replays() >= max;
                        replays < max
                    }
                    Some(TriageAction::Discard { .. }) => may_discard,
                    _ => true,
                }
        });
        let rule = rule.unwrap_or(&mut self.unmatched);
        let is_due = match rule.action {
            Some(TriageAction::Replay { after, .. }) => {
                (message.parked_at()).is_none_or(|at| at <= before(self.now, after))
            }
            Some(TriageAction::Discard { .. }) => true,
            _ => !self.escalated.contains(&identity),
        };
        if !is_due || rule.filter.limit == Some(rule.due_count) {
            rule.waiting += 1;
            return;
        }
        rule.due.add(&message, identity);
        rule.due_count += 1;
        if let Some(TriageAction::Replay { .. }) = rule.action {
            rule.to_replay.push(DueReplay {
                identity,
                lineage,
                replays,
            });
        }
    }
}
