//! Who has sent a request, and what they may see and do.

use std::{borrow::Cow, net::IpAddr};

use super::{
    grant::{Grant, Role},
    problem::{Problem, Result},
};
use crate::{AlertKind, QueueStatus, Status, VhostStatus};

#[derive(Debug, Clone)]
pub(super) struct Caller {
    /// As a trusted proxy has named them.
    pub(super) person: Option<String>,
    /// `None` where roles do not apply: for the token, and on an open server.
    grants: Option<Vec<Grant>>,
}

impl Caller {
    pub(super) const UNRESTRICTED: Self = Self {
        person: None,
        grants: None,
    };

    pub(super) fn new(person: Option<String>, grants: Vec<Grant>) -> Self {
        Self {
            person,
            grants: Some(grants),
        }
    }

    /// Their name in the audit log, and for those who wait for a lot.
    pub(super) fn name(&self, peer: IpAddr) -> String {
        match &self.person {
            Some(person) => format!("{person}, in the console"),
            None => format!("the console, from {peer}"),
        }
    }

    /// Whether they have the role on any part of the vhost.
    pub(super) fn has_within(&self, role: Role, vhost: &str) -> bool {
        let gives = |grant: &Grant| grant.role >= role && grant.touches(vhost);
        self.grants
            .as_ref()
            .is_none_or(|grants| grants.iter().any(gives))
    }

    /// Without a queue, whether they have the role on the whole vhost.
    pub(super) fn has(&self, role: Role, vhost: &str, queue: Option<&str>) -> bool {
        self.role(vhost, queue) >= Some(role)
    }

    pub(super) fn require(&self, role: Role, vhost: &str, queue: &str) -> Result<()> {
        if self.has(role, vhost, Some(queue)) {
            return Ok(());
        }
        let (role, who) = (role.name(), self.person.as_deref().unwrap_or("this token"));
        Err(Problem::forbidden(format!(
            "this takes the role `{role}` on its queue, which {who} does not have"
        )))
    }

    /// The part of a status that they may see.
    pub(super) fn view<'a>(&self, status: &'a Status) -> Cow<'a, Status> {
        let Some(grants) = &self.grants else {
            return Cow::Borrowed(status);
        };
        let touches = |vhost: &str| grants.iter().any(|grant| grant.touches(vhost));
        let vhost = |vhost: &VhostStatus| match self.role(&vhost.name, None) {
            Some(_) => vhost.clone(),
            // Findings and differences name other queues.
            None => VhostStatus {
                name: vhost.name.clone(),
                error: vhost.error.clone(),
                last_outage: vhost.last_outage,
                ..VhostStatus::default()
            },
        };
        let queue = |queue: &QueueStatus| {
            let role = self.role(&queue.vhost, Some(&queue.name))?;
            // It can name the person who is working on the lot.
            let scan_error = queue.scan_error.as_ref().map(|why| match role {
                Role::Counts => "it takes the role `messages` to see why".to_owned(),
                _ => why.clone(),
            });
            Some(QueueStatus {
                role: Some(role),
                scan_error,
                ..queue.clone()
            })
        };
        let alerts = status.alerts.iter().filter(|alert| match alert.kind {
            AlertKind::Unreachable => touches(&alert.vhost),
            _ => self.has(Role::Counts, &alert.vhost, alert.queue.as_deref()),
        });
        Cow::Owned(Status {
            at: status.at,
            broker: status.broker.clone(),
            vhosts: (status
                .vhosts
                .iter()
                .filter(|it| touches(&it.name))
                .map(vhost))
            .collect(),
            queues: status.queues.iter().filter_map(queue).collect(),
            alerts: alerts.cloned().collect(),
        })
    }

    fn role(&self, vhost: &str, queue: Option<&str>) -> Option<Role> {
        let Some(grants) = &self.grants else {
            return Some(Role::Act);
        };
        let covering = grants.iter().filter(|grant| grant.covers(vhost, queue));
        covering.map(|grant| grant.role).max()
    }
}
