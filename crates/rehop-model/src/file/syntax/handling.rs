//! What is done about parked messages: alerts, triage, masks and the audit log.

use super::{
    read::{At, Named, OrFalse, OrTrue},
    scalars::{Count, Flag, Percentage, Text, Texts, Time},
};

record! {
    /// Alert thresholds. `false` turns one off.
    Alerts as "a set of alerts" {;
        /// The parking lot has not been empty for this long. Default: 5m.
        parked_for: OrFalse<Time>,
        /// More messages than this are parked in a minute. Default: 10.
        parked_per_minute: OrFalse<Count<0>>,
        /// The oldest parked message is older than this. Default: 24h.
        oldest_parked: OrFalse<Time>,
        /// Less than this share of replayed messages succeed. Default: 80%.
        replay_success: OrFalse<Percentage>,
        /// More than this share of the throughput is parked. Default: 1%.
        parked_share: OrFalse<Percentage>,
        /// Dead letters have been stuck for this long. Default: 5m.
        stuck_for: OrFalse<Time>,
        /// The queue has had no consumer for this long. Default: 5m.
        no_consumer_for: OrFalse<Time>,
        /// The oldest parked message has less than this share of its retention left. Default: 10%.
        retention_left: OrFalse<Percentage>,
        /// A consumer has halted. Default: true.
        halted: Flag,
        /// The broker differs from the file. Default: true.
        drift: Flag,
    }
}

record! {
    /// A triage rule, with one of `replay`, `discard` and `escalate`.
    TriageRule as "a triage rule" {;
        /// Its name in reports. Default: `rule N`.
        name: Text,
        /// The messages that it takes. Default: all.
        r#match: Match,
        /// Sends them back to the work queue.
        replay: OrTrue<Replay>,
        /// Deletes them.
        discard: OrTrue<Discard>,
        /// Tells someone, and leaves them parked.
        escalate: Escalate,
    }
}

record! {
    /// The filters of the `parked` commands. All that are given must hold.
    Match as "a match" {;
        /// The message has this id, or one of these.
        id: Texts,
        /// Its error contains this text.
        error: Text,
        /// Its error has this class.
        class: Text,
        /// It was parked for this reason.
        reason: Text,
        /// It is in this failure group.
        group: Text,
        /// Its original routing key.
        key: Text,
        /// It has each of these headers, with this value.
        header: Named<Text>,
        /// Its body is JSON, and has each of these values at its pointer, such as `/customer/id`.
        json: Named<Text>,
        /// Its body contains this text.
        body: Text,
        /// It was parked at most this long ago.
        since: Time,
        /// It was parked at least this long ago.
        until: Time,
        /// The most messages that the rule takes in one run.
        limit: Count<1>,
    }
}

record! {
    /// The parts of a message that hold personal data or secrets.
    Mask as "a mask" {;
        /// The names of headers, in any case.
        headers: Vec<At<Text>>,
        /// JSON pointers into the body, such as `/iban`. The step `*` is every key or index.
        json: Vec<At<Text>>,
        /// Regular expressions, which are hidden wherever they match.
        patterns: Vec<At<Text>>,
    }
}

record! {
    /// The audit log that all commands and consoles share.
    Audit as "an audit log" {;
        /// How long an entry is kept at least, rounded up to days. Default: 400d.
        retention: Time,
    }
}

record! {
    /// How a rule replays.
    Replay as "a replay" {;
        /// The most replays of one message. Default: 1.
        max: Count<1>,
        /// How long a message stays parked first. Default: 0s.
        after: Time,
    }
}

record! {
    /// How a rule discards.
    Discard as "a discard" {;
        /// Whether the message is archived first. Default: true.
        archive: Flag,
    }
}

record! {
    /// Who is told: a webhook or a program.
    Escalate as "an escalation" {;
        /// An http or https URL. Take one that holds a secret from a variable.
        webhook: Text,
        /// A program and its arguments. No shell is involved.
        program: Texts,
    }
}
