//! `rehop permissions`.

use std::path::PathBuf;

use rehop_broker::management::Management;
use rehop_core::text::escape;
use rehop_monitor::shell_word;
use rehop_topology::{PermissionState, Topology, UserPermissions};
use serde_json::json;

use crate::{
    broker_args::BrokerArgs,
    exit::{Error, Exit, Result},
    terminal::{counted, note, print_json, say},
    topology_args,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop permissions topology/            # needs no broker
  rehop permissions topology/ --apply    # as an administrator

rehop creates no users, and handles no passwords.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Topology files, or folders of them; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Set them on the broker, and keep what other owners have given the same users
    #[arg(long)]
    apply: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    broker: BrokerArgs,
}

/// The users of one vhost, which is `None` where the URL decides.
type Users = (Option<String>, Vec<UserPermissions>);

pub(crate) async fn run(args: Args) -> Result {
    let mut topologies = topology_args::load_all(&args.files)?;
    topologies.retain(|topology| topology.services().is_some());
    if topologies.is_empty() {
        return Err(Error::new("the files have no `services`").help(
            "list each broker user there, with what it `consumes`, `publishes` and `operates`",
        ));
    }
    let offline = |it: &Topology| (it.vhost().map(str::to_owned), UserPermissions::of(it));
    let vhosts = match args.apply {
        true => apply(&args.broker, &topologies).await?,
        false => topologies.iter().map(offline).collect(),
    };
    for user in all(&vhosts) {
        let name = escape(&user.user);
        if user.state == PermissionState::OwnUser {
            note!(
                "warning: {name} is the user that runs this command, so its permissions were left as they are"
            );
        } else if user.needs_management_tag {
            note!("note: {name} operates queues, and needs the tag `management` for that");
        }
    }
    if args.json {
        let vhosts = vhosts
            .iter()
            .map(|(vhost, users)| json!({"vhost": vhost, "users": users}));
        print_json(&json!({"vhosts": Vec::from_iter(vhosts)}))?;
    } else {
        vhosts.iter().try_for_each(print_commands)?;
    }
    if args.apply {
        let changed = all(&vhosts).filter(|it| it.state == PermissionState::Differs);
        note!(
            "changed the permissions of {}",
            counted(changed.count(), "user")
        );
    }
    Ok(Exit::Done)
}

/// Reads all vhosts first, so that a missing user changes nothing in any.
async fn apply(broker: &BrokerArgs, topologies: &[Topology]) -> Result<Vec<Users>> {
    let (url, broker) = (broker.management_url(), broker.broker(None)?);
    let management = Management::new(&broker, url)?;
    let mut vhosts = Vec::new();
    for topology in topologies {
        let api = management.with_vhost(topology.vhost().unwrap_or(broker.vhost()));
        let users = UserPermissions::on_broker(topology, &api, broker.username()).await?;
        vhosts.push((Some(api.vhost().to_owned()), users));
    }
    let missing = all(&vhosts).filter(|it| it.state == PermissionState::NoSuchUser);
    let missing: Vec<_> = missing.map(|it| &it.user).collect();
    if !missing.is_empty() {
        return Err(Error::new(format!(
            "the broker has no user {missing:?}; nothing was changed"
        ))
        .help("rehop creates no users: add each with `rabbitmqctl add_user`"));
    }
    for (vhost, users) in &vhosts {
        let api = management.with_vhost(vhost.as_deref().unwrap_or(broker.vhost()));
        for user in users
            .iter()
            .filter(|it| it.state == PermissionState::Differs)
        {
            api.set_permissions(&user.user, user.wanted.as_ref())
                .await?;
        }
    }
    Ok(vhosts)
}

fn all(vhosts: &[Users]) -> impl Iterator<Item = &UserPermissions> {
    vhosts.iter().flat_map(|(_, users)| users)
}

/// As the commands that would set them.
fn print_commands((vhost, users): &Users) -> Result<()> {
    let vhost = vhost
        .as_deref()
        .map(|name| format!(" --vhost={}", shell_word(name)));
    let vhost = vhost.unwrap_or_default();
    for user in users {
        if !matches!(
            user.state,
            PermissionState::Unknown | PermissionState::Differs
        ) {
            continue;
        }
        let name = shell_word(&user.user);
        let line = match &user.wanted {
            Some(wanted) => {
                let patterns =
                    [&wanted.configure, &wanted.write, &wanted.read].map(|it| shell_word(it));
                format!(
                    "rabbitmqctl set_permissions{vhost} -- {name} {}",
                    patterns.join(" ")
                )
            }
            None => format!("rabbitmqctl clear_permissions{vhost} -- {name}"),
        };
        say!("{}", escape(&line))?;
    }
    Ok(())
}
