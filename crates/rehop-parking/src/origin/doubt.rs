use std::fmt;

/// Names in a reason are cut to this many.
const SHOWN_QUEUES: usize = 5;

/// Why a replay leaves a message, though its headers say something of where it failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// It may have failed in any of these queues.
    Ambiguous(Vec<String>),
    /// The exchange that it came through leads nowhere now.
    Unbound(String),
    /// It names only an exchange and a key.
    BindingsUnknown,
    /// A queue of the same name here may be another service's.
    OtherVhost,
    /// Its consumer retries by the route of the delivery, and no route will do.
    NoLastingRoute,
    /// Sending it there would only put it at the back.
    ErrorQueueItself,
    /// This queue would drop it if it failed again, for its routing key.
    SecondFailureDropped(String),
    /// Its framework could not be given it back.
    Unrestorable(&'static str),
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WAY_OUT: &str = "; --to QUEUE says where it belongs";
        match self {
            Self::Ambiguous(queues) => {
                let shown = &queues[..queues.len().min(SHOWN_QUEUES)];
                let more = if shown.len() < queues.len() { " and more" } else { "" };
                write!(f, "it may have failed in any of the queues {shown:?}{more}{WAY_OUT}")
            }
            Self::Unbound(exchange) => write!(
                f,
                "it came through exchange {exchange:?}, which now leads to no queue with its key{WAY_OUT}"
            ),
            Self::BindingsUnknown => write!(
                f,
                "it names only an exchange, whose bindings the management API did not give{WAY_OUT}"
            ),
            Self::OtherVhost => write!(f, "it failed in another vhost or on another broker{WAY_OUT}"),
            Self::NoLastingRoute => f.write_str(
                "its consumer retries by the route of the delivery, and no route is known to reach \
                 its queue alone and keep its dead letters; give the queue a dead-letter-routing-key",
            ),
            Self::ErrorQueueItself => write!(f, "it names this error queue as where it failed{WAY_OUT}"),
            Self::SecondFailureDropped(queue) => write!(
                f,
                "queue {queue:?} dead-letters by the routing key, and would drop it if it failed again; \
                 bind its key to the dead-letter exchange, or give the queue a dead-letter-routing-key"
            ),
            Self::Unrestorable(why) => write!(f, "{why}; export it, and publish it by hand"),
        }
    }
}
