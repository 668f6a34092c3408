use rehop_core::{HaltCount, order::OnPark};

use super::{
    Alerts, Mask, RawArguments, TriageRule,
    read::{At, OrFalse, OrTrue, Read, flag, mismatch},
    scalars::{Bytes, Count, Flag, Number, Percentage, Priority, Text, Time, Whole},
};
use crate::{
    file::{
        node::{Content, Node},
        report::Report,
    },
    objects::QueueKind,
};

record! {
    /// A queue.
    Queue as "a queue" {;
        /// Its type, which its rungs and parking lot share. Default: quorum.
        r#type: QueueType,
        /// The exchanges that it takes messages from.
        bindings: Vec<At<Binding>>,
        /// A retry policy, or the name of one. Without it, a failed message is parked at once.
        retry: OrFalse<Retry>,
        /// Its parking lot. `false` makes a plain queue, to which rehop adds nothing.
        parking: OrFalse<OrTrue<Parking>>,
        /// Stops its consumers when too many messages fail.
        halt: OrFalse<Halt>,
        /// Keeps the order of each key's messages through retries. It implies a single active consumer.
        order: OrFalse<Order>,
        /// Thresholds for `rehop status` and `rehop serve`.
        alerts: OrFalse<OrTrue<Alerts>>,
        /// Rules for `rehop triage`. The first that matches a parked message decides.
        triage: Vec<At<TriageRule>>,
        /// What the console, its API and webhooks hide of its messages. It adds to that of the defaults.
        mask: OrFalse<Mask>,
        /// `policy` ties an existing queue to its ladder and leaves its arguments alone. Default: arguments.
        attach: AttachBy,
        /// The policy of `attach: policy`.
        policy: LadderPolicy,
        /// What the names of its ladder and parking lot start with, where the usual ones are taken. Default: its name.
        ladder_prefix: Text,
        /// Its earlier name. `apply --migrate` moves that queue's bindings and messages here, and deletes it.
        renamed_from: Text,
        /// A dead-letter route of your own, in place of the ladder and the parking lot.
        dead_letter: OrFalse<DeadLetter>,
        /// How long a message may wait in the queue.
        message_ttl: OrFalse<Time>,
        /// The most ready messages.
        max_length: OrFalse<Whole<0, { i64::MAX }>>,
        /// The most bytes in the bodies of ready messages.
        max_length_bytes: OrFalse<Bytes>,
        /// What a full queue does. Default: reject-publish on a quorum queue that dead-letters, else drop-head.
        overflow: Overflow,
        /// How often a quorum queue redelivers a message that was never settled. Default: 20 where it dead-letters.
        delivery_limit: Count<0>,
        /// Whether only one consumer at a time gets messages. Default: false.
        single_active_consumer: Flag,
        /// The highest priority of a classic queue.
        max_priority: OrFalse<Whole<1, 255>>,
        /// Whether it survives a broker restart. Only a classic queue may not. Default: true.
        durable: Flag,
        /// Whether a classic queue is deleted with its last consumer. Default: false.
        auto_delete: Flag,
        /// Arguments for the broker, as they are written.
        arguments: RawArguments,
        /// The rules of `rehop check` that do not apply to it and its ladder.
        allow: Vec<At<Text>>,
    }
}

record! {
    /// A binding, or one for each of several keys.
    Binding as "a binding" {
        required
        /// The exchange that messages come from.
        exchange: Text,
        ;
        /// The binding key. Default: empty.
        key: Text,
        /// Several binding keys.
        keys: Vec<At<Text>>,
        /// Its arguments, such as `x-match` and the headers for a headers exchange.
        arguments: RawArguments,
    }
}

record! {
    /// How often a message is tried, and how long it waits between tries.
    RetryPolicy as "a retry policy" {;
        /// The wait before each retry. Give this or `backoff`.
        delays: Vec<At<Time>>,
        /// Waits that grow by a factor. Give this or `delays`.
        backoff: Backoff,
        /// Handler calls in all, the first included; the last delay repeats as needed. Default: the delays plus one.
        attempts: Count<1>,
    }
}

record! {
    /// Waits that grow by a factor.
    Backoff as "a backoff" {
        required
        /// The first wait.
        initial: Time,
        required
        /// The longest wait.
        max: Time,
        ;
        /// What each wait is multiplied by. Default: 2.
        factor: Number,
    }
}

record! {
    /// A parking lot.
    Parking as "a parking lot" {;
        /// The broker deletes a message that has been parked for this long. Default: kept until someone acts.
        retention: OrFalse<Time>,
    }
}

record! {
    /// When consumers stop because too many messages fail.
    Halt as "a halt threshold" {
        required
        /// The share of the window that may fail.
        above: Percentage,
        ;
        /// How many of the latest messages are judged. Default: 1000.
        window: Count<1>,
        /// What counts as a failure. Default: first_attempts.
        count: Counted,
        /// A halted consumer tries one message this often, and resumes once they succeed. Default: it stays halted.
        probe_after: Time,
    }
}

record! {
    /// Which messages are handled one after the other.
    Order as "an order" {
        required
        /// Where a message's key is: `routing-key`, `header:NAME` or `json:/POINTER`.
        by: Text,
        ;
        /// After a message's last attempt, whether it is parked and its key goes on, or the consumer halts. Default: continue.
        on_park: AfterLastAttempt,
        /// How many messages the consumer holds. Default: 256.
        window: Whole<1, 65535>,
    }
}

record! {
    /// The policy that ties a queue to its ladder.
    LadderPolicy as "a ladder's policy" {;
        /// Its priority. Default: 100.
        priority: Priority,
        /// More keys for it, such as those of the policy that it displaces.
        definition: RawArguments,
        /// The policies that it may take the queue from.
        displaces: Vec<At<Text>>,
    }
}

record! {
    /// Where a queue sends its dead letters.
    DeadLetter as "a dead-letter route" {
        required
        /// The exchange; "" is the default exchange.
        exchange: Text,
        ;
        /// Replaces the message's routing key.
        key: Text,
    }
}

words! {
    QueueType(QueueKind) as "a queue type" {
        "quorum" => QueueKind::Quorum,
        "classic" => QueueKind::Classic,
        "stream" => QueueKind::Stream,
    }
}

words! {
    Overflow(&'static str) as "an overflow behaviour" {
        "drop-head" => "drop-head",
        "reject-publish" => "reject-publish",
        "reject-publish-dlx" => "reject-publish-dlx",
    }
}

words! {
    AttachBy(Attachment) as "a way to attach a ladder" {
        "arguments" => Attachment::Arguments,
        "policy" => Attachment::Policy,
    }
}

words! {
    AfterLastAttempt(OnPark) as "what follows a last attempt" {
        "continue" => OnPark::Continue,
        "halt" => OnPark::Halt,
    }
}

words! {
    Counted(HaltCount) as "something that a halt can count" {
        "first_attempts" => HaltCount::FirstAttempts,
        "parked" => HaltCount::Parked,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::file) enum Attachment {
    Arguments,
    Policy,
}

pub(in crate::file) enum Retry {
    Named(String),
    Inline(Box<RetryPolicy>),
}

impl Read for Retry {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match (&node.content, node.text()) {
            (Content::Map(_), _) => {
                RetryPolicy::read(node, report).map(|policy| Self::Inline(Box::new(policy)))
            }
            (_, Some(name)) if flag(node).is_none() => Some(Self::Named(name.to_owned())),
            _ => mismatch(
                node,
                "a retry policy",
                "write `{delays: [5s, 1m]}`, a name from `retry_policies`, or `false`",
                report,
            ),
        }
    }
}
