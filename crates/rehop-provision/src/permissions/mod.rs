//! The permissions that follow from `services`, and how the broker's differ.

mod needs;
mod pattern;

use std::collections::{BTreeMap, BTreeSet};

use rehop_broker::management::{Management, ManagementError, Permissions, User};
use rehop_model::Topology;
use serde::Serialize;

use self::{needs::Needs, pattern::Pattern};
use crate::{NoteKind, PlanNote};

const ADMINISTRATOR: &str = "administrator";
/// Each of these lets a user into the management API.
const API_TAGS: [&str; 4] = ["management", "policymaker", "monitoring", ADMINISTRATOR];

/// One user's permissions in a vhost.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[doc(hidden)]
pub struct UserPermissions {
    pub user: String,
    /// `None` for a user whom no owner names any more, and who loses the vhost.
    #[serde(flatten)]
    pub wanted: Option<Permissions>,
    pub before: Option<Permissions>,
    pub state: PermissionState,
    /// It operates a queue, and does not have the tag that the management API takes.
    pub needs_management_tag: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[doc(hidden)]
pub enum PermissionState {
    /// The broker was not asked.
    Unknown,
    Unchanged,
    Differs,
    NoSuchUser,
    /// It differs, and is the user who asks, who would lock themselves out.
    OwnUser,
}

/// What an administrator sees.
#[derive(Default)]
struct Accounts {
    users: Vec<User>,
    permissions: BTreeMap<String, Permissions>,
    /// The users of the API and of the AMQP URL.
    own: Vec<String>,
}

impl UserPermissions {
    /// From the files alone, so without the parts of owners who are not among them.
    pub fn of(topology: &Topology) -> Vec<Self> {
        compare(topology, None)
    }

    /// Compared with the broker's. It takes an administrator.
    pub async fn on_broker(
        topology: &Topology,
        api: &Management,
        amqp_user: &str,
    ) -> Result<Vec<Self>, ManagementError> {
        let (own, users, permissions) =
            futures::try_join!(api.own_user(), api.users(), api.permissions())?;
        let accounts = Accounts {
            users,
            permissions: permissions.into_iter().collect(),
            own: vec![own.name, amqp_user.to_owned()],
        };
        Ok(compare(topology, Some(&accounts)))
    }

    fn note(&self) -> Option<PlanNote> {
        let user = &self.user;
        let (kind, message) = match (self.state, &self.wanted) {
            (PermissionState::Unknown | PermissionState::Unchanged, _) => return None,
            (PermissionState::NoSuchUser, _) => (
                NoteKind::Permissions,
                format!(
                    "user {user} does not exist; create it, and run `rehop permissions --apply`"
                ),
            ),
            (PermissionState::OwnUser, _) => (
                NoteKind::Warning,
                format!(
                    "user {user} is a service and also runs rehop, so its permissions are left as they are"
                ),
            ),
            (PermissionState::Differs, Some(_)) => (
                NoteKind::Permissions,
                format!(
                    "user {user} has other permissions than `services` gives it; `rehop permissions --apply` sets them"
                ),
            ),
            (PermissionState::Differs, None) => (
                NoteKind::Permissions,
                format!(
                    "user {user} is no longer in `services`; `rehop permissions --apply` takes its permissions away"
                ),
            ),
        };
        Some(PlanNote::new(kind, None, message))
    }
}

/// What a plan says of them. A topology without `services` leaves permissions to someone else.
pub(crate) async fn notes(
    topology: &Topology,
    api: Option<&Management>,
    amqp_user: &str,
) -> Result<Vec<PlanNote>, ManagementError> {
    if topology.services().is_none() {
        return Ok(Vec::new());
    }
    if let Some(api) = api
        && api
            .own_user()
            .await?
            .tags
            .iter()
            .any(|tag| tag == ADMINISTRATOR)
    {
        let all = UserPermissions::on_broker(topology, api, amqp_user).await?;
        return Ok(all.iter().filter_map(UserPermissions::note).collect());
    }
    let message = "the permissions of `services`, which only an administrator can read through the management API";
    Ok(vec![PlanNote::new(
        NoteKind::Unseen,
        None,
        message.to_owned(),
    )])
}

fn compare(topology: &Topology, accounts: Option<&Accounts>) -> Vec<UserPermissions> {
    let Some(services) = topology.services() else {
        return Vec::new();
    };
    let owners = services.iter().map(|service| service.owner.as_deref());
    let mut owners: BTreeSet<_> = owners.collect();
    // An owner whose `services` are empty has a part to take back, and one without the key has none.
    let shares = topology.owners().filter_map(|owner| topology.share(owner));
    owners.extend(
        shares
            .filter(|it| it.services().is_some())
            .map(Topology::owner),
    );
    owners.extend(topology.owners().next().is_none().then_some(None));
    let holders = accounts.into_iter().flat_map(|it| it.permissions.keys());
    let users: BTreeSet<_> = services.iter().map(|it| &it.user).chain(holders).collect();
    let of_user = |user: &String| {
        let own: Vec<_> = services.iter().filter(|it| it.user == *user).collect();
        let before = accounts.and_then(|it| it.permissions.get(user));
        let read = || {
            [
                |it: &Permissions| it.configure.clone(),
                |it: &Permissions| it.write.clone(),
                |it: &Permissions| it.read.clone(),
            ]
            .map(|field| Pattern::read(&before.map(field).unwrap_or_default()))
        };
        let mut patterns = read();
        for owner in &owners {
            let mut needs = Needs::default();
            (own.iter().filter(|it| it.owner.as_deref() == *owner))
                .for_each(|it| needs.add(it, topology));
            for (pattern, names) in
                patterns
                    .iter_mut()
                    .zip([needs.configure, needs.write, needs.read])
            {
                pattern.set(*owner, &names);
            }
        }
        // Someone else's user, which none of these owners has ever named.
        if own.is_empty() && patterns == read() {
            return None;
        }
        let is_dropped = own.is_empty() && patterns.iter().all(Pattern::is_empty);
        let [configure, write, read] = patterns.map(|pattern| pattern.text());
        let wanted = (!is_dropped).then_some(Permissions {
            configure,
            write,
            read,
        });
        let account = accounts.and_then(|it| it.users.iter().find(|account| account.name == *user));
        let has_api =
            account.is_some_and(|it| it.tags.iter().any(|tag| API_TAGS.contains(&tag.as_str())));
        Some(UserPermissions {
            user: user.clone(),
            state: match accounts {
                None => PermissionState::Unknown,
                Some(_) if wanted.as_ref() == before => PermissionState::Unchanged,
                Some(accounts) if accounts.own.contains(user) => PermissionState::OwnUser,
                Some(_) if account.is_none() => PermissionState::NoSuchUser,
                Some(_) => PermissionState::Differs,
            },
            needs_management_tag: !has_api && own.iter().any(|it| !it.operates.is_empty()),
            before: before.cloned(),
            wanted,
        })
    };
    users.into_iter().filter_map(of_user).collect()
}
