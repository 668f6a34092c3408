//! Failure groups: their ids, and the folding of error texts by which messages fall into them.

mod pattern;
mod status_code;
mod template;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

pub use self::{
    pattern::{Folded, fold, pattern},
    template::Template,
};

/// Names a failure group with eight hex digits, which are the same in every run and queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct GroupId(u32);

impl GroupId {
    /// From the hash of a class and a pattern. The caller computes it, so that a consumer compiles
    /// no SHA-256.
    #[doc(hidden)]
    pub fn from_hash(hash: u128) -> Self {
        Self((hash >> 96) as u32)
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl FromStr for GroupId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_id = text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let id = u32::from_str_radix(text, 16).ok().filter(|_| is_id);
        id.map(Self)
            .ok_or("a group's id is eight hex digits, as `rehop parked groups` shows it")
    }
}

impl TryFrom<String> for GroupId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<GroupId> for String {
    fn from(id: GroupId) -> Self {
        id.to_string()
    }
}
