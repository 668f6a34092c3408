//! Roles, and who has them on which queues.

use std::str::FromStr;

use serde::Serialize;

use crate::Error;

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Counts,
    Messages,
    Act,
}

/// A role for some people, on all queues or some.
///
/// It is parsed from a list such as `role=act,group=on-call,vhost=shop,queue=orders`. The role is
/// `counts`, `messages` or `act`. The keys `user`, `group`, `vhost` and `queue` can be repeated,
/// and `*` in their values stands for any text. Without `vhost` or `queue`, it holds for all.
#[derive(Debug, Clone)]
pub struct Grant {
    pub(super) role: Role,
    users: Patterns,
    groups: Patterns,
    vhosts: Patterns,
    queues: Patterns,
}

#[derive(Debug, Clone, Default)]
struct Patterns(Vec<String>);

impl Role {
    const ALL: [Self; 3] = [Self::Counts, Self::Messages, Self::Act];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Counts => "counts",
            Self::Messages => "messages",
            Self::Act => "act",
        }
    }
}

impl Grant {
    /// On every queue, and for nobody in particular.
    pub(super) fn everywhere(role: Role) -> Self {
        Self {
            role,
            users: Patterns::default(),
            groups: Patterns::default(),
            vhosts: Patterns::default(),
            queues: Patterns::default(),
        }
    }

    pub(super) fn is_for(&self, user: &str, groups: &[&str]) -> bool {
        self.users.matches(user) || groups.iter().any(|group| self.groups.matches(group))
    }

    pub(super) fn touches(&self, vhost: &str) -> bool {
        self.vhosts.0.is_empty() || self.vhosts.matches(vhost)
    }

    /// Without a queue, whether it covers the whole vhost.
    pub(super) fn covers(&self, vhost: &str, queue: Option<&str>) -> bool {
        let is_whole = self.queues.0.is_empty() || self.queues.0.iter().any(|it| it == "*");
        self.touches(vhost) && (is_whole || queue.is_some_and(|it| self.queues.matches(it)))
    }
}

impl FromStr for Grant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (mut grant, mut roles) = (Self::everywhere(Role::Counts), Vec::new());
        for part in text.split(',') {
            let patterns = match part.split_once('=') {
                // An unset shell variable must not widen a grant.
                Some((key, "")) => return Err(Error::Grant(format!("{key:?} has no value"))),
                Some(("role", name)) => {
                    roles.push(Role::ALL.into_iter().find(|role| role.name() == name));
                    continue;
                }
                Some(("user", value)) => (&mut grant.users, value),
                Some(("group", value)) => (&mut grant.groups, value),
                Some(("vhost", value)) => (&mut grant.vhosts, value),
                Some(("queue", value)) => (&mut grant.queues, value),
                _ => {
                    let keys = "role=, user=, group=, vhost= or queue=";
                    return Err(Error::Grant(format!("{part:?} does not start with {keys}")));
                }
            };
            let (Patterns(all), value) = patterns;
            all.push(value.to_owned());
        }
        let [Some(role)] = roles[..] else {
            return Err(Error::Grant(
                "it needs one role: counts, messages or act".into(),
            ));
        };
        if grant.users.0.is_empty() && grant.groups.0.is_empty() {
            return Err(Error::Grant(
                "it needs a user or a group; user=* is everyone who has logged in".into(),
            ));
        }
        Ok(Self { role, ..grant })
    }
}

impl Patterns {
    fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| matches(pattern, name))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|it| it.strip_suffix(end));
    between.is_some_and(|between| {
        let mut parts = middle.split('*');
        (parts.try_fold(between, |left, part| Some(left.split_once(part)?.1))).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_a_whole_name() {
        for (pattern, name, expected) in [
            ("a.b", "a.b", true),
            ("a.b", "axb", false),
            ("a", "ab", false),
            ("a*", "a", true),
            ("a*a", "a", false),
            ("*@x.org", "eve@x.org.evil", false),
            ("a*b*c*d", "a1b2c3d", true),
            ("a*b*c*d", "acbd", false),
        ] {
            assert_eq!(matches(pattern, name), expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn a_grant_holds_for_its_people_and_queues_only() {
        let grant: Grant = "role=act,group=ops,user=ann,vhost=shop,queue=a,queue=b*"
            .parse()
            .unwrap();
        assert!(grant.is_for("ann", &[]) && grant.is_for("bob", &["dev", "ops"]));
        assert!(!grant.is_for("ops", &["ann"]));
        assert!(grant.covers("shop", Some("a")) && grant.covers("shop", Some("b1")));
        for (vhost, queue) in [("shop", Some("c")), ("shop", None), ("other", Some("a"))] {
            assert!(!grant.covers(vhost, queue), "{vhost} {queue:?}");
        }
    }

    #[test]
    fn a_mistake_grants_nothing() {
        for text in [
            "role=act",
            "user=*",
            "role=admin,user=*",
            "role=act,role=counts,user=*",
            "role=act,user=*,queue=",
            "role=act,user=*,queues=a",
            "role=act,user=*,queue=a,b",
        ] {
            assert!(text.parse::<Grant>().is_err(), "{text}");
        }
    }
}
