//! Merging the patterns of a lot that differ in one word, where that word takes many values.
//!
//! An id must select just the messages that were counted under it. So no two merged groups
//! overlap, and every message of the lot is seen, whatever the filter.

use std::collections::HashMap;

use rehop_core::group::{GroupId, Template};

use super::{MAX_GROUPS, Signature};
use crate::ParkedMessage;

/// Fewer may well be different causes, as `refused` and `reset` are.
const MIN_VALUES: usize = 5;

#[derive(Debug, Clone, Default)]
pub(crate) struct Variants {
    /// Each signature that was seen before its group was merged, and the group that it is in now.
    groups: HashMap<GroupId, GroupId>,
    /// By template, the signatures that fit it.
    candidates: HashMap<GroupId, Vec<GroupId>>,
    /// By template, one signature that fits it.
    merged: HashMap<GroupId, Signature>,
}

impl Variants {
    /// Gives the message the group that it is in so far, which [`current`](Self::current) follows.
    pub(crate) fn add(&mut self, message: &mut ParkedMessage) {
        let message = message.shown_mut();
        let signature = message.signature();
        let group = self.find(signature);
        message.group = Some(group.unwrap_or_else(|| self.add_new(signature)));
    }

    /// The same for a message that was added before.
    pub(crate) fn assign(&self, message: &mut ParkedMessage) {
        if !self.merged.is_empty() {
            let message = message.shown_mut();
            message.group = self.find(message.signature());
        }
    }

    pub(crate) fn current(&self, group: GroupId) -> GroupId {
        self.groups.get(&group).copied().unwrap_or(group)
    }

    /// The pattern and the title of a merged group.
    pub(super) fn describe(&self, group: GroupId) -> Option<(String, String)> {
        let pattern = self.template(group)?.text();
        let title = self.merged.get(&group)?.title(&pattern);
        Some((pattern, title))
    }

    fn find(&self, signature: &Signature) -> Option<GroupId> {
        let fitting = || {
            signature
                .templates()
                .map(|(id, _)| id)
                .find(|id| self.merged.contains_key(id))
        };
        let known = self.groups.get(&signature.id).copied();
        known.or_else(|| (!self.merged.is_empty()).then(fitting)?)
    }

    fn add_new(&mut self, signature: &Signature) -> GroupId {
        if self.groups.len() == MAX_GROUPS {
            return signature.id;
        }
        self.groups.insert(signature.id, signature.id);
        for (id, template) in signature.templates() {
            let members = self.candidates.entry(id).or_default();
            members.push(signature.id);
            if members.len() == MIN_VALUES && !self.overlaps_merged(&signature.class, &template) {
                let members = self.candidates.remove(&id).unwrap_or_default();
                self.groups
                    .extend(members.into_iter().map(|member| (member, id)));
                self.merged.insert(id, signature.clone());
                return id;
            }
        }
        signature.id
    }

    fn overlaps_merged(&self, class: &str, template: &Template<'_>) -> bool {
        (self.merged.iter().filter(|(_, other)| other.class == class))
            .filter_map(|(id, _)| self.template(*id))
            .any(|other| other.overlaps(template))
    }

    fn template(&self, group: GroupId) -> Option<Template<'_>> {
        let mut templates = self.merged.get(&group)?.templates();
        templates
            .find(|(id, _)| *id == group)
            .map(|(_, template)| template)
    }
}
