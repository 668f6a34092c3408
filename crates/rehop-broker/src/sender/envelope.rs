use std::time::{Duration, Instant, SystemTime};

use lapin::{
    BasicProperties,
    types::{AMQPValue, ShortString},
};
use rehop_core::{headers, schedule::Cascade};
use serde::Serialize;

use super::{SendError, TraceContext, trace};
use crate::{Outgoing, PublishError, outgoing::PERSISTENT};

/// A message for a [`Sender`](super::Sender).
///
/// Unless told otherwise it is persistent, gets a fresh id, and must reach a queue. Death headers
/// and `rehop-*` headers are left out, so a delivered message can be sent on as it is.
#[derive(Debug, Clone)]
#[must_use]
pub struct Envelope {
    message: Outgoing,
    schedule: Option<(Cascade, When)>,
    may_be_unroutable: bool,
    /// The first reason why it cannot be sent.
    fault: Option<SendError>,
}

/// A message for a scheduler, which still needs its time.
#[derive(Debug, Clone)]
#[must_use]
pub struct Unscheduled {
    envelope: Envelope,
    cascade: Cascade,
}

#[derive(Debug, Clone, Copy)]
enum When {
    After(Duration),
    At(SystemTime),
}

/// A message that has been checked, and has its id and its due time.
pub(super) struct Sealed {
    message: Outgoing,
    due: Option<(Cascade, Instant)>,
    may_be_unroutable: bool,
}

impl Envelope {
    /// A message for this exchange, which may be that of a fixed delay.
    pub fn new(
        exchange: impl Into<String>,
        routing_key: impl Into<String>,
        body: impl Into<Vec<u8>>,
    ) -> Self {
        Self {
            message: Outgoing::new(exchange, routing_key, body.into()),
            schedule: None,
            may_be_unroutable: false,
            fault: None,
        }
    }

    /// A message whose body is this value as JSON.
    pub fn json(
        exchange: impl Into<String>,
        routing_key: impl Into<String>,
        body: &(impl Serialize + ?Sized),
    ) -> Self {
        let body = serde_json::to_vec(body).map_err(|error| SendError::NotJson(error.to_string()));
        let fault = body.as_ref().err().cloned();
        let envelope = Self::new(exchange, routing_key, body.unwrap_or_default());
        Self { fault, ..envelope }.with_content_type("application/json")
    }

    /// A message for a scheduler's target. Go on with [`after`](Unscheduled::after) or
    /// [`at`](Unscheduled::at).
    pub fn via(
        scheduler: &Cascade,
        routing_key: impl Into<String>,
        body: impl Into<Vec<u8>>,
    ) -> Unscheduled {
        Unscheduled {
            envelope: Self::new(scheduler.name(), routing_key, body),
            cascade: scheduler.clone(),
        }
    }

    /// Replaces all properties, headers among them, so call it before the other setters.
    pub fn with_properties(mut self, properties: BasicProperties) -> Self {
        self.message.properties = properties;
        self
    }

    /// Sets a text header.
    pub fn with_header(self, name: &str, value: &str) -> Self {
        self.with_short("a header's name", name, |properties, name| {
            let mut table = properties.headers().clone().unwrap_or_default();
            table.insert(name, AMQPValue::LongString(value.into()));
            properties.with_headers(table)
        })
    }

    /// Sets the id by which consumers know a duplicate. Without one, a UUID is made.
    pub fn with_message_id(self, id: &str) -> Self {
        self.with_short("a message id", id, BasicProperties::with_message_id)
    }

    /// Sets the body's media type, such as `application/json`.
    pub fn with_content_type(self, content_type: &str) -> Self {
        self.with_short(
            "a content type",
            content_type,
            BasicProperties::with_content_type,
        )
    }

    /// Sets the `type` property, which says what kind of message it is.
    pub fn with_type(self, kind: &str) -> Self {
        self.with_short("a type", kind, BasicProperties::with_type)
    }

    /// Sets the id that ties it to the other messages of one piece of work.
    pub fn with_correlation_id(self, id: &str) -> Self {
        self.with_short("a correlation id", id, BasicProperties::with_correlation_id)
    }

    /// Makes the message a part of this trace.
    pub fn with_trace_context(self, context: &TraceContext) -> Self {
        context.headers().fold(self, |envelope, (name, value)| {
            envelope.with_header(name, value)
        })
    }

    /// Counts it as sent even if no queue takes it, as for an event that may have no subscriber.
    pub fn may_be_unroutable(self) -> Self {
        Self {
            may_be_unroutable: true,
            ..self
        }
    }

    /// Unless it has its own, it gets the trace and the correlation id of a message with these
    /// properties. That message's id stands in for a correlation id.
    #[doc(hidden)]
    pub fn following(mut self, cause: &BasicProperties) -> Self {
        let id = cause
            .correlation_id()
            .as_ref()
            .or(cause.message_id().as_ref());
        if let (None, Some(id)) = (self.message.properties.correlation_id(), id) {
            self = self.with_correlation_id(id.as_str());
        }
        match cause.headers().as_ref().and_then(TraceContext::read) {
            Some(trace) if !self.is_traced() => self.with_trace_context(&trace),
            _ => self,
        }
    }

    /// The message as it would be sent now, with a fresh id unless it has one.
    #[doc(hidden)]
    pub fn preview(&self) -> Result<Outgoing, SendError> {
        self.clone().seal()?.outgoing()
    }

    /// Sends it through something that stands in for the broker, and returns its id.
    #[doc(hidden)]
    pub fn send_through(
        self,
        publish: impl FnOnce(Outgoing) -> Result<(), PublishError>,
    ) -> Result<String, SendError> {
        let sealed = self.seal()?;
        sealed.judge(publish(sealed.outgoing()?))
    }

    pub(super) fn is_traced(&self) -> bool {
        self.message
            .properties
            .headers()
            .as_ref()
            .is_some_and(|table| table.contains_key(trace::PARENT_HEADER))
    }

    pub(super) fn seal(self) -> Result<Sealed, SendError> {
        let Self {
            mut message,
            schedule,
            may_be_unroutable,
            fault,
        } = self;
        if let Some(fault) = fault {
            return Err(fault);
        }
        let mut properties = message.properties;
        let due = match schedule {
            None => None,
            Some(_) if properties.expiration().is_some() => {
                return Err(SendError::ScheduledWithExpiration);
            }
            Some((cascade, when)) => {
                let delay = match when {
                    When::After(delay) => delay,
                    When::At(time) => time.duration_since(SystemTime::now()).unwrap_or_default(),
                };
                cascade.check(delay)?;
                Some((cascade, Instant::now() + delay))
            }
        };
        // On 3.x, a message that enters a wait queue which its `x-death` names is a cycle.
        if let Some(own) = properties.headers().as_ref().map(headers::of_application) {
            properties = properties.with_headers(own);
        }
        if properties.message_id().is_none() {
            properties = properties.with_message_id(uuid::Uuid::now_v7().to_string().into());
        }
        if properties.delivery_mode().is_none() {
            properties = properties.with_delivery_mode(PERSISTENT);
        }
        message.properties = properties;
        Ok(Sealed {
            message,
            due,
            may_be_unroutable,
        })
    }

    fn with_short(
        mut self,
        what: &'static str,
        text: &str,
        set: impl FnOnce(BasicProperties, ShortString) -> BasicProperties,
    ) -> Self {
        match ShortString::try_new(text) {
            Ok(text) => self.message.properties = set(self.message.properties, text),
            Err(_) => self.fault = self.fault.or(Some(SendError::TooLong(what))),
        }
        self
    }
}

impl Unscheduled {
    /// It is due this long after it is handed to the sender, and never arrives sooner.
    pub fn after(self, delay: Duration) -> Envelope {
        self.due(When::After(delay))
    }

    /// It is due at this time by this machine's clock; at once, if that has passed.
    pub fn at(self, time: SystemTime) -> Envelope {
        self.due(When::At(time))
    }

    fn due(self, when: When) -> Envelope {
        Envelope {
            schedule: Some((self.cascade, when)),
            ..self.envelope
        }
    }
}

impl Sealed {
    pub(super) fn bytes(&self) -> usize {
        self.message.body.len() + self.message.header_frame_bytes()
    }

    /// The message for one try. Time that earlier tries took comes off its delay.
    pub(super) fn outgoing(&self) -> Result<Outgoing, SendError> {
        let mut message = self.message.clone();
        if let Some((cascade, due)) = &self.due {
            let mut table = message.properties.headers().clone().unwrap_or_default();
            for (name, value) in &cascade.headers(due.saturating_duration_since(Instant::now()))? {
                table.insert(name.clone(), value.clone());
            }
            message.properties = message.properties.with_headers(table);
        }
        Ok(message)
    }

    /// What the broker's answer means for this message.
    pub(super) fn judge(&self, outcome: Result<(), PublishError>) -> Result<String, SendError> {
        match outcome {
            Err(PublishError::Unroutable { exchange, .. }) if self.due.is_some() => {
                return Err(SendError::SchedulerDiffers(exchange));
            }
            Err(PublishError::Unroutable { .. }) if self.may_be_unroutable => {}
            outcome => outcome?,
        }
        Ok(self
            .message
            .properties
            .message_id()
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use lapin::types::FieldTable;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn scheduled() -> Unscheduled {
        Envelope::via(
            &Cascade::new("later", MINUTE, 60 * MINUTE).unwrap(),
            "key",
            "body",
        )
    }

    fn header_names(envelope: Envelope) -> Vec<String> {
        let properties = envelope.seal().unwrap().outgoing().unwrap().properties;
        properties
            .headers()
            .iter()
            .flatten()
            .map(|(name, _)| name.to_string())
            .collect()
    }

    #[test]
    fn a_message_is_persistent_and_keeps_one_id_over_its_tries() {
        let envelope = Envelope::new("e", "k", "b").with_properties(BasicProperties::default());
        let (sealed, other) = (envelope.clone().seal().unwrap(), envelope.seal().unwrap());
        let sent = sealed.outgoing().unwrap();
        assert_eq!(sent.properties.delivery_mode(), &Some(PERSISTENT));
        assert_eq!(sent, sealed.outgoing().unwrap());
        assert_ne!(sealed.judge(Ok(())).unwrap(), other.judge(Ok(())).unwrap());
    }

    #[test]
    fn the_headers_of_an_earlier_journey_are_left_out() {
        let mut table = FieldTable::default();
        for name in [
            "x-death",
            "x-first-death-queue",
            "rehop-attempts",
            "rehop-delay-bit-5",
            "tenant",
        ] {
            table.insert(name.into(), AMQPValue::Boolean(true));
        }
        let envelope = scheduled()
            .after(MINUTE)
            .with_properties(BasicProperties::default().with_headers(table));
        assert_eq!(
            header_names(envelope),
            [
                "rehop-delay-bit-0",
                "rehop-delay-bits",
                "rehop-delay-step",
                "tenant"
            ]
        );
    }

    #[test]
    fn a_time_becomes_the_delay_that_is_left() {
        let in_four_minutes = scheduled().at(SystemTime::now() + 4 * MINUTE);
        assert_eq!(
            header_names(in_four_minutes),
            ["rehop-delay-bit-2", "rehop-delay-bits", "rehop-delay-step"]
        );
        assert_eq!(
            header_names(scheduled().at(SystemTime::UNIX_EPOCH)),
            ["rehop-delay-bits", "rehop-delay-step"]
        );
    }

    #[test]
    fn what_cannot_be_sent_is_refused_without_a_panic() {
        let refusal = |envelope: Envelope| envelope.seal().err().unwrap();
        let expiring = BasicProperties::default().with_expiration("5".into());
        assert!(matches!(
            refusal(scheduled().after(Duration::MAX)),
            SendError::PastMax(_)
        ));
        assert!(matches!(
            refusal(scheduled().after(MINUTE).with_properties(expiring)),
            SendError::ScheduledWithExpiration
        ));
        let long = Envelope::new("e", "k", "b").with_header(&"h".repeat(256), "v");
        assert_eq!(
            refusal(long).to_string(),
            "a header's name is at most 255 bytes long"
        );
    }
}
