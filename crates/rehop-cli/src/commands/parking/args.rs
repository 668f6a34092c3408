//! The flags that the parking commands share.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use rehop_broker::{
    Broker,
    management::{Management, ManagementError},
};
use rehop_core::{
    MAX_NAME_BYTES,
    filter::{FilterFault, check_pointer, check_text},
    text::escape,
};
use rehop_monitor::shell_word;
use rehop_parking::{AuditLog, Filter, GroupId, Lot, ParkingLot};

use super::{explain, progress};
use crate::{
    broker_args::BrokerArgs,
    exit::{Error, Result},
    terminal::{self, note},
};

/// Which messages of which lot.
#[derive(Debug, clap::Args)]
pub(super) struct MessageArgs {
    #[command(flatten)]
    pub(super) lot: LotArgs,

    #[command(flatten)]
    filter: FilterArgs,
}

/// Which lot.
#[derive(Debug, clap::Args)]
pub(super) struct LotArgs {
    /// The work queue whose parking lot is meant
    #[arg(required_unless_present = "from")]
    queue: Option<String>,

    /// A dead-letter queue that rehop did not make, in place of QUEUE
    #[arg(long, value_name = "DEAD_LETTER_QUEUE")]
    from: Option<String>,

    /// With --from: the queue where the messages failed, whatever their headers say
    #[arg(long, value_name = "QUEUE", requires = "from")]
    to: Option<String>,

    /// The vhost, in place of the URL's
    #[arg(long)]
    vhost: Option<String>,

    #[command(flatten)]
    access: AccessArgs,
}

/// How a lot is reached.
#[derive(Debug, clap::Args)]
pub(super) struct AccessArgs {
    /// How long to wait while someone else works on the lot
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = terminal::duration)]
    wait: Duration,

    /// Look even where the queue's delivery limit is low or unknown; each look may delete messages
    #[arg(long)]
    accept_unsafe_look: bool,

    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Filter (all that are given must hold)")]
struct FilterArgs {
    /// The message id or fingerprint; repeat it for several
    #[arg(long = "id", value_name = "ID")]
    ids: Vec<String>,

    /// The error contains this text, in any case
    #[arg(long, value_name = "TEXT", value_parser = not_empty)]
    error: Option<String>,

    /// The error's class
    #[arg(long)]
    class: Option<String>,

    /// Why it was parked: exhausted, permanent, undecodable, rejected, expired, delivery_limit, ...
    #[arg(long)]
    reason: Option<String>,

    /// The failure group, as `rehop parked groups` shows it
    #[arg(long)]
    group: Option<GroupId>,

    /// The original routing key
    #[arg(long)]
    key: Option<String>,

    /// A header has this value; repeat it for several headers
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,

    /// The body is JSON, and has this value at this pointer, as in /customer/id=42; repeat it for several
    #[arg(long = "json-field", value_name = "POINTER=VALUE", value_parser = json_field)]
    json_fields: Vec<(String, String)>,

    /// The body contains this text
    #[arg(long, value_name = "TEXT", value_parser = not_empty)]
    body: Option<String>,

    /// Parked since then: an age such as 2h, or a time such as 2026-03-01T04:00 (UTC by default)
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,

    /// Parked no later than that: 7d means at least seven days ago
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,

    /// Only the first N that match
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

/// What every command that changes a lot takes.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Audit")]
pub(super) struct AuditArgs {
    /// Stop unless the broker's cluster has this name
    #[arg(long, env = "REHOP_EXPECT_CLUSTER", value_name = "NAME")]
    expect_cluster: Option<String>,

    /// Record this in the audit log, such as the commit that fixed the cause
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,

    #[command(flatten)]
    log: LogArgs,
}

/// Where this machine's audit log is.
#[derive(Debug, clap::Args)]
pub(crate) struct LogArgs {
    /// The audit log [default: ~/.local/state/rehop/audit.jsonl]
    #[arg(long, env = "REHOP_AUDIT_LOG", value_name = "FILE")]
    audit_log: Option<PathBuf>,
}

impl MessageArgs {
    pub(super) async fn open(&self) -> Result<(ParkingLot, Filter)> {
        let (lot, filter) = (self.lot.open()?, self.filter.filter()?);
        Ok((lot.located().await, filter))
    }
}

impl LotArgs {
    /// With `--from` there is no QUEUE, so the first word belongs to the next argument.
    pub(super) fn take_spare_word(&mut self) -> Option<String> {
        self.queue.take_if(|_| self.from.is_some())
    }

    fn open(&self) -> Result<ParkingLot> {
        let lot = match (&self.queue, &self.from, &self.to) {
            (Some(queue), None, _) => Lot::of(queue),
            (None, Some(from), None) => Lot::foreign(from),
            (None, Some(from), Some(to)) => Lot::foreign_of(from, to),
            _ => {
                return Err(Error::usage("give a work queue or --from, and not both")
                    .help("--to names the queue where the messages of --from failed"));
            }
        };
        let mut names = [&self.queue, &self.from, &self.to].into_iter().flatten();
        if names.any(|name| !(1..=MAX_NAME_BYTES).contains(&name.len())) {
            return Err(Error::usage("a queue's name is 1 to 255 bytes long"));
        }
        self.access
            .open_on(self.access.broker.broker_in(self.vhost.as_deref())?, lot)
    }

    /// The words that name this lot in another command.
    pub(super) fn words(&self) -> String {
        let word = |name| escape(&shell_word(name)).into_owned();
        let vhost = (self.vhost.as_deref()).map(|it| format!("--vhost={} ", word(it)));
        vhost.unwrap_or_default()
            + &match (&self.queue, &self.from) {
                (_, Some(from)) => format!("--from {}", word(from)),
                (queue, _) => word(queue.as_deref().unwrap_or_default()),
            }
    }
}

impl AccessArgs {
    /// In the vhost that a topology file names, if it does.
    pub(super) fn open(&self, vhost: Option<&str>, lot: Lot) -> Result<ParkingLot> {
        self.open_on(self.broker.broker(vhost)?, lot)
    }

    fn open_on(&self, broker: Broker, lot: Lot) -> Result<ParkingLot> {
        let management = Management::new(&broker, self.broker.management_url());
        let mut lot = ParkingLot::new(broker, lot)
            .with_wait(self.wait)
            .observe(progress::of_waits_and_scans());
        if self.accept_unsafe_look {
            lot = lot.accept_unsafe_look();
        }
        match management {
            Ok(management) => Ok(lot.with_management(management)),
            Err(ManagementError::NoAddress { .. }) => Ok(lot),
            Err(error) => Err(error.into()),
        }
    }
}

impl FilterArgs {
    fn filter(&self) -> Result<Filter> {
        let mut filter = Filter::default();
        filter.ids = self.ids.iter().cloned().collect();
        filter.error.clone_from(&self.error);
        filter.class.clone_from(&self.class);
        filter.reason.clone_from(&self.reason);
        filter.group = self.group;
        filter.key.clone_from(&self.key);
        filter.headers = one_value_each(&self.headers, "--header", "header")?;
        filter.json = one_value_each(&self.json_fields, "--json-field", "field")?;
        filter.body.clone_from(&self.body);
        (filter.since, filter.until, filter.limit) = (self.since, self.until, self.limit);
        filter.check().map_err(|fault| {
            Error::usage(fault.to_string())
                .help("for messages between one and two days old, pass --since 2d --until 1d")
        })?;
        Ok(filter)
    }
}

impl LogArgs {
    pub(crate) fn open(&self) -> Result<AuditLog> {
        Ok(AuditLog::new(match &self.audit_log {
            Some(path) => path.clone(),
            None => state_folder("--audit-log")?.join("audit.jsonl"),
        }))
    }
}

impl AuditArgs {
    pub(super) fn log(&self) -> Result<AuditLog> {
        let log = self.log.open()?;
        Ok(match &self.note {
            Some(note) => log.note(note),
            None => log,
        })
    }

    /// Says where the change would be made, and stops if that is not the expected cluster.
    pub(super) async fn check_place(&self, lot: &ParkingLot) -> Result<()> {
        let place = lot.place().await.map_err(explain)?;
        let cluster = place.cluster.as_deref().unwrap_or("unknown");
        let version = place.version.as_deref().unwrap_or("of unknown version");
        note!(
            "cluster  {} (RabbitMQ {version} at {})",
            escape(cluster),
            place.broker
        );
        note!("vhost    {}", escape(&place.vhost));
        match &place.queue {
            Some(queue) => note!(
                "queue    {} (parked in {})",
                escape(queue),
                escape(&place.lot)
            ),
            None => note!("queue    {}", escape(&place.lot)),
        }
        match &self.expect_cluster {
            Some(expected) if place.cluster.as_ref() != Some(expected) => Err(Error::new(format!(
                "this is cluster {cluster:?}, not {expected:?}; nothing was changed"
            ))
            .help("check --url and REHOP_URL")),
            _ => Ok(()),
        }
    }
}

/// The default place for what `flag` would name.
pub(super) fn state_folder(flag: &str) -> Result<PathBuf> {
    rehop_parking::state_folder().ok_or_else(|| {
        Error::usage("neither HOME nor XDG_STATE_HOME is set").help(format!("pass {flag}"))
    })
}

fn not_empty(text: &str) -> Result<String, FilterFault> {
    check_text(text).map(|()| text.to_owned())
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn json_field(text: &str) -> Result<(String, String), String> {
    let (pointer, value) = text.split_once('=').ok_or("expected POINTER=VALUE")?;
    check_pointer(pointer).map_err(|fault| fault.to_string())?;
    Ok((pointer.to_owned(), value.to_owned()))
}

fn one_value_each(
    pairs: &[(String, String)],
    flag: &str,
    what: &str,
) -> Result<BTreeMap<String, String>> {
    let map: BTreeMap<_, _> = pairs.iter().cloned().collect();
    match pairs.iter().all(|(name, value)| map[name] == *value) {
        true => Ok(map),
        false => Err(Error::usage(format!(
            "{flag} gives two values for one {what}, which no message can have"
        ))),
    }
}

pub(crate) fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || {
        TimeZone::UTC
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()
    };
    let ago = || {
        Timestamp::now()
            .checked_sub(terminal::duration(text).ok()?)
            .ok()
    };
    (text.parse().ok().or_else(in_utc).or_else(ago))
        .ok_or("expected an age such as 90m or 2d, a date, or a time such as 2026-03-01T04:00Z")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_an_age_a_date_or_a_time() {
        for text in [
            "2026-03-01",
            "2026-03-01 00:00",
            "2026-03-01T01:00:00+01:00",
        ] {
            assert_eq!(moment(text).unwrap().to_string(), "2026-03-01T00:00:00Z");
        }
        assert!(moment("2h").unwrap() < moment("1h").unwrap());
        assert!(moment("2").is_err());
    }
}
