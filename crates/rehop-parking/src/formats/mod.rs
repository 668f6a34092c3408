//! What other frameworks write on a failed message, and how each wants it back. Nothing here does I/O.

mod celery;
mod dramatiq;
mod easynetq;
mod edit;
pub(crate) mod json_properties;
mod masstransit;
mod nservicebus;
mod rascal;
mod rebus;
mod sneakers;
mod spring;
mod symfony;
#[cfg(test)]
mod tests;
mod wolverine;

use jiff::Timestamp;
use lapin::{
    BasicProperties,
    types::{AMQPValue, FieldTable},
};
use rehop_core::{Route, headers};

use crate::message::RawMessage;

/// Those that read a body come last, since that takes longer.
static ALL: [&Format; 11] = [
    &masstransit::FORMAT,
    &nservicebus::FORMAT,
    &rebus::FORMAT,
    &spring::FORMAT,
    &rascal::FORMAT,
    &wolverine::FORMAT,
    &celery::FORMAT,
    &symfony::FORMAT,
    &easynetq::FORMAT,
    &sneakers::FORMAT,
    &dramatiq::FORMAT,
];

#[derive(Debug)]
pub(crate) struct Format {
    pub(crate) name: &'static str,
    /// `None` if the message is not this framework's.
    read: fn(&Source<'_>) -> Option<Report>,
    /// Takes off what would deny the message its attempts in this queue.
    clear: fn(&mut FieldTable, &mut Vec<u8>, &str),
}

/// A message in an error queue.
pub(crate) struct Source<'a> {
    pub(crate) message: &'a RawMessage,
    /// The queue that its framework put it in, which a shovel may since have taken it from.
    pub(crate) error_queue: &'a str,
}

/// What a framework says of a failure.
#[derive(Debug, Clone, Default)]
pub(crate) struct Report {
    pub(crate) class: Option<String>,
    pub(crate) text: Option<String>,
    pub(crate) stack: Option<String>,
    pub(crate) time: Option<Timestamp>,
    pub(crate) attempts: Option<u32>,
    /// What the message asks for, where no error is on record.
    pub(crate) task: Option<String>,
    pub(crate) queue: Option<String>,
    /// Another queue, which another framework names on the same message.
    pub(crate) rival_queue: Option<String>,
    pub(crate) vhost: Option<String>,
    /// How it came to that queue.
    pub(crate) route: Option<Route>,
    /// The consumer publishes its retries by the route of the delivery, so that route must last.
    pub(crate) retries_by_route: bool,
    /// The consumer asks for one message at a time, so the broker counts none.
    pub(crate) polls: bool,
    /// What the framework has put into a header or a wrapper.
    pub(crate) properties: Option<BasicProperties>,
    pub(crate) body: Option<Vec<u8>>,
    /// Why the framework's consumer could not be given this message.
    pub(crate) obstacle: Option<&'static str>,
}

/// A framework's report on one message.
#[derive(Debug, Clone)]
pub(crate) struct Framed {
    pub(crate) format: &'static Format,
    pub(crate) report: Report,
}

impl Framed {
    pub(crate) fn read(source: &Source<'_>) -> Option<Box<Self>> {
        let mut all = ALL.iter().filter_map(|format| {
            let report = (format.read)(source)?;
            Some(Box::new(Self { format, report }))
        });
        let mut first = all.next()?;
        // Services forward each other's headers, so an earlier failure's may still be there.
        let named = first.report.queue.as_ref();
        let rival = named.and_then(|named| {
            all.find(|it| it.report.queue.as_ref().is_some_and(|it| it != named))
        });
        Some(
            match rival.map(|it| (it.report.time.zip(first.report.time), it)) {
                None => first,
                Some((Some((theirs, ours)), rival)) if theirs > ours => rival,
                Some((Some((theirs, ours)), _)) if theirs < ours => first,
                Some((_, mut rival)) => {
                    first.report.rival_queue = rival.report.queue.take();
                    first
                }
            },
        )
    }

    /// The message as the consumer of this queue should get it.
    pub(crate) fn restore(self, raw: RawMessage, queue: &str) -> RawMessage {
        let properties = self.report.properties.unwrap_or(raw.properties);
        let mut body = self.report.body.unwrap_or(raw.body);
        let mut table = properties.headers().clone().unwrap_or_default();
        (self.format.clear)(&mut table, &mut body, queue);
        RawMessage {
            route: raw.route,
            properties: properties.with_headers(table),
            body,
        }
    }
}

impl<'a> Source<'a> {
    fn header(&self, name: &str) -> Option<&'a AMQPValue> {
        self.message.headers()?.inner().get(name)
    }

    /// Some clients write text as a byte array.
    fn text(&self, name: &str) -> Option<&'a str> {
        match self.header(name)? {
            AMQPValue::ByteArray(bytes) => str::from_utf8(bytes.as_slice()).ok(),
            value => headers::as_text(value),
        }
    }

    /// A trace may have been cut in the middle of a character.
    fn owned(&self, name: &str) -> Option<String> {
        let bytes = match self.header(name)? {
            AMQPValue::LongString(text) => text.as_bytes(),
            _ => self.text(name)?.as_bytes(),
        };
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
    }

    /// A count, as a number or as text.
    fn count(&self, name: &str) -> Option<u32> {
        match headers::as_integer(self.header(name)?) {
            Some(number) => number.try_into().ok(),
            None => self.text(name)?.parse().ok(),
        }
    }

    /// The body, if it may be a JSON object with this key. That is far quicker than parsing it.
    fn json_with(&self, key: &str) -> Option<&'a str> {
        let body = &self.message.body;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let body = Some(body).filter(|body| body.trim_ascii_start().starts_with(b"{"))?;
        str::from_utf8(body).ok().filter(|body| body.contains(key))
    }
}
