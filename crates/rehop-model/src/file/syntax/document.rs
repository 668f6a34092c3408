use super::{
    Audit, Binding, Queue, RawArguments, RetryPolicy,
    read::{At, Measured, Named, OrFalse, OrTrue, Read, text},
    scalars::{Flag, Priority, Text, Time, Whole},
};
use crate::{
    file::{
        node::{Content, Node},
        report::Report,
    },
    objects::{self, ExchangeKind, QueueKind},
};

/// The newest version of the format.
const VERSION: i64 = 1;

record! {
    /// A RabbitMQ topology for rehop.
    Document as "a topology" {;
        /// The version of the file format.
        #[expect(dead_code, reason = "reading it is the check")]
        version: Whole<VERSION, VERSION>,
        /// The vhost. Without it, the broker's URL decides.
        vhost: Text,
        /// Marks what this topology creates, so that pruning touches nothing else.
        owner: Text,
        /// Declares the stream `rehop.audit`, in which every replay and discard is recorded.
        audit: OrFalse<OrTrue<Audit>>,
        /// Retry policies that queues can name.
        retry_policies: Named<RetryPolicy>,
        /// Queue keys for every queue that does not set them itself.
        defaults: Measured<Queue>,
        /// Exchanges by name.
        exchanges: Named<Exchange>,
        /// Queues by name. Each gets a parking lot unless it says otherwise.
        queues: Named<Queue>,
        /// Fixed delays. What is published to the exchange of that name reaches the target later.
        delays: Named<Delay>,
        /// Schedulers, which hold each message for a delay of its own.
        schedulers: Named<Scheduler>,
        /// Broker policies by name.
        policies: Named<Policy>,
        /// Broker users by name, with what each does. `rehop permissions` derives their permissions.
        services: Named<Service>,
    }
}

record! {
    /// What a broker user does.
    Service as "a service" {;
        /// The queues that it takes messages from.
        consumes: Vec<At<Text>>,
        /// The exchanges, delays and schedulers that it sends to.
        publishes: Vec<At<Text>>,
        /// The queues whose parked and waiting messages it reads, replays and discards.
        operates: Vec<At<Text>>,
    }
}

record! {
    /// An exchange.
    Exchange as "an exchange" {;
        /// How it routes. Required, unless the exchange is external or one of the broker's own.
        r#type: ExchangeType,
        /// Whether it survives a broker restart. Default: true.
        durable: Flag,
        /// Whether clients are barred from publishing to it. Default: false.
        internal: Flag,
        /// Whether it is deleted with its last binding. Default: false.
        auto_delete: Flag,
        /// The exchange that takes what this one cannot route.
        alternate_exchange: Text,
        /// Arguments for the broker, as they are written.
        arguments: RawArguments,
        /// The exchanges that it takes messages from.
        bindings: Vec<At<Binding>>,
        /// Someone else declares it; this topology only refers to it. Default: false.
        external: Flag,
        /// The rules of `rehop check` that do not apply to it.
        allow: Vec<At<Text>>,
    }
}

record! {
    /// A fixed delay.
    Delay as "a delay" {
        required
        /// How long each message waits.
        after: Time,
        ;
        /// The exchange that gets the message then. Give this or `queue`.
        exchange: Text,
        /// The queue that gets the message then. Give this or `exchange`.
        queue: Text,
        /// Replaces the message's routing key.
        key: Text,
        /// The type of the queues in which messages wait. Default: quorum.
        r#type: WaitType,
        /// Whether a message that no binding in this topology takes from `exchange` is kept. Default: true.
        keep_unroutable: Flag,
        /// The rules of `rehop check` that do not apply to it.
        allow: Vec<At<Text>>,
    }
}

record! {
    /// A scheduler.
    Scheduler as "a scheduler" {
        required
        /// The longest delay. Each doubling costs one queue and one exchange.
        max: Time,
        ;
        /// The step that delays are rounded up to. Default: 1s.
        resolution: Time,
        /// The exchange that gets a message when it is due. Give this or `queue`.
        exchange: Text,
        /// The queue that gets a message when it is due. Give this or `exchange`.
        queue: Text,
        /// The type of the queues in which messages wait. Default: quorum.
        r#type: WaitType,
        /// Whether a message that no binding in this topology takes from `exchange` is kept. Default: true.
        keep_unroutable: Flag,
        /// The rules of `rehop check` that do not apply to it.
        allow: Vec<At<Text>>,
    }
}

record! {
    /// A broker policy.
    Policy as "a policy" {
        required
        /// The regular expression that names are matched against.
        pattern: Text,
        required
        /// The keys that it sets, as the broker spells them.
        definition: RawArguments,
        ;
        /// The kinds of object that it can match. Default: all.
        apply_to: ApplyTo,
        /// Of the policies that match an object, only the highest applies. Default: 0.
        priority: Priority,
        /// The rules of `rehop check` that do not apply to it.
        allow: Vec<At<Text>>,
    }
}

words! {
    ApplyTo(objects::ApplyTo) as "a kind of object" {
        "all" => objects::ApplyTo::All,
        "exchanges" => objects::ApplyTo::Exchanges,
        "queues" => objects::ApplyTo::Queues,
        "classic_queues" => objects::ApplyTo::ClassicQueues,
        "quorum_queues" => objects::ApplyTo::QuorumQueues,
        "streams" => objects::ApplyTo::Streams,
    }
}

words! {
    WaitType(QueueKind) as "a type of queue that can delay messages" {
        "quorum" => QueueKind::Quorum,
        "classic" => QueueKind::Classic,
    }
}

pub(in crate::file) struct ExchangeType(pub(in crate::file) ExchangeKind);

impl ExchangeType {
    pub(super) const STANDARD: [&str; 4] = ["direct", "fanout", "topic", "headers"];
}

impl Read for ExchangeType {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let help = "use `direct`, `fanout`, `topic` or `headers`; a plugin's type starts with `x-`";
        let name = text(node, "an exchange type", help, report)?;
        let of_plugin = name.starts_with("x-") && name.len() <= rehop_core::MAX_NAME_BYTES;
        if !of_plugin && !Self::STANDARD.contains(&name) {
            report.unknown(
                &node.at,
                format!("{} is not an exchange type", node.describe()),
                name,
                Self::STANDARD,
                help,
            );
            return None;
        }
        report.refuse_nul(&node.at, name);
        Some(Self(ExchangeKind::from_name(name)))
    }
}

impl Document {
    /// Reads a document. One of another kind or version gets one mistake, not one for each key.
    pub(in crate::file) fn from_node(node: &Node, report: &mut Report) -> Option<At<Self>> {
        let is_list = |key| {
            node.get(key)
                .is_some_and(|value| matches!(value.content, Content::List(_)))
        };
        let is_export = ["rabbit_version", "rabbitmq_version"]
            .iter()
            .any(|key| node.get(key).is_some());
        if is_export || is_list("bindings") && (is_list("queues") || is_list("exchanges")) {
            report.add(
                &node.at,
                "this is a RabbitMQ definitions file, not a topology file",
                "`rehop import` turns it into one",
            );
            return None;
        }
        let version = node
            .get("version")
            .and_then(|node| Some((node.text()?.parse::<i64>().ok()?, &node.at)));
        if let Some((version, at)) = version.filter(|(version, _)| *version > VERSION) {
            report.add(
                at,
                format!("this rehop reads version {VERSION} of the format, not {version}"),
                format!("upgrade rehop, or write `version: {VERSION}`"),
            );
            return None;
        }
        At::read(node, report)
    }
}
