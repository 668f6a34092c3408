//! Whose each object of a topology is. One owner's part of a vhost is that owner's *share*.

use super::Topology;
use crate::{
    objects::{Binding, ObjectName},
    owner,
};

impl Topology {
    /// The topology of one of its owners, as if only that owner's files had been loaded. It still
    /// knows what the others declare, so that pruning leaves what has moved to their files.
    #[doc(hidden)]
    pub fn of_owner(&self, owner: &str) -> Option<Self> {
        let shares = self.shares.clone();
        (self.share(owner)).map(|share| Self {
            shares,
            ..share.clone()
        })
    }

    /// Its owners, by name.
    #[doc(hidden)]
    pub fn owners(&self) -> impl Iterator<Item = &str> {
        let several = self.shares.iter().filter(|_| self.owner.is_none());
        self.owner()
            .into_iter()
            .chain(several.filter_map(Self::owner))
    }

    /// What an owner's files say, if they were loaded with this topology's.
    #[doc(hidden)]
    pub fn share(&self, owner: &str) -> Option<&Self> {
        let found = (self.shares).binary_search_by(|share| share.owner().cmp(&Some(owner)));
        let own = (self.owner() == Some(owner)).then_some(self);
        own.or(found.ok().map(|index| &self.shares[index]))
    }

    /// The shares that were loaded with it and are not a part of it.
    #[doc(hidden)]
    pub fn other_shares(&self) -> impl Iterator<Item = &Self> {
        (self.shares.iter()).filter(|share| self.owner.is_some() && share.owner != self.owner)
    }

    /// The owner of one of its objects.
    #[doc(hidden)]
    pub fn owner_of(&self, object: &ObjectName) -> Option<&str> {
        let mark = self.objects.arguments(object).and_then(owner::of);
        mark.or_else(|| self.first_owner(|share| share.objects.contains(object)))
    }

    /// The owner of one of its bindings; the first, if several write it.
    #[doc(hidden)]
    pub fn owner_of_binding(&self, binding: &Binding) -> Option<&str> {
        self.first_owner(|share| share.objects.bindings.contains(binding))
    }

    fn first_owner(&self, has_it: impl Fn(&Self) -> bool) -> Option<&str> {
        (self.owner()).or_else(|| self.shares.iter().find(|share| has_it(share))?.owner())
    }
}
