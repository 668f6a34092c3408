//! One object as a definitions file or the management API gives it, in the forms that brokers,
//! tools and people have written.

use serde_json::{Map, Value as Json};

use crate::objects::{
    ApplyTo, Arguments, Binding, Destination, Exchange, ExchangeKind, Policy, Queue, QueueKind,
};

/// A JSON object. An error says what is wrong with it.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub(super) fields: &'a Map<String, Json>,
    origin: Origin,
}

#[derive(Debug, Clone, Copy)]
enum Origin {
    /// It may have been written by hand, so what rehop does not know is a mistake.
    File,
    /// The object exists, so what rehop does not know is a plugin's or a later release's.
    Broker,
}

#[doc(hidden)]
impl<'a> Entry<'a> {
    pub(super) fn of_file(fields: &'a Map<String, Json>) -> Self {
        let origin = Origin::File;
        Self { fields, origin }
    }

    pub fn of_broker(fields: &'a Map<String, Json>) -> Self {
        let origin = Origin::Broker;
        Self { fields, origin }
    }

    pub fn text(self, field: &str) -> Result<Option<&'a str>, String> {
        match self.get(field) {
            None => Ok(None),
            Some(Json::String(text)) => Ok(Some(text)),
            Some(other) => Err(mismatch(field, "text in quotes", other)),
        }
    }

    pub fn required(self, field: &str) -> Result<&'a str, String> {
        self.text(field)?
            .ok_or_else(|| format!("it has no `{field}`"))
    }

    pub fn flag(self, field: &str, default: bool) -> Result<bool, String> {
        let Some(value) = self.get(field) else {
            return Ok(default);
        };
        // 3.13 exports this for a flag that its own import was not given, and acts as for false.
        if value == "undefined" {
            return Ok(false);
        }
        match value.as_bool().or_else(|| value.as_str()?.parse().ok()) {
            Some(flag) => Ok(flag),
            None => self.unknown(false, mismatch(field, "true or false", value)),
        }
    }

    pub(super) fn nested(self, field: &str) -> Option<Self> {
        let fields = self.get(field)?.as_object()?;
        Some(Self { fields, ..self })
    }

    /// The type of a vhost's queues that name none.
    pub(super) fn default_queue_kind(self) -> Option<QueueKind> {
        [Some(self), self.nested("metadata")]
            .into_iter()
            .flatten()
            .find_map(|entry| QueueKind::from_name(entry.get("default_queue_type")?.as_str()?))
    }

    /// `None` for a plugin's type of queue.
    pub fn queue(self, default_kind: Option<QueueKind>) -> Result<Option<Queue>, String> {
        let mut arguments = self.table("arguments")?;
        let (durable, auto_delete) = (
            self.flag("durable", true)?,
            self.flag("auto_delete", false)?,
        );
        let asked = arguments.remove("x-queue-type");
        // Some 3.13 releases export "undefined" for a queue that was declared without a type.
        let asked = asked
            .as_ref()
            .and_then(|kind| kind.as_text())
            .filter(|kind| *kind != "undefined");
        let named = match self.origin {
            // An import goes by the argument alone, but only this field tells a plugin's queue.
            Origin::File => asked.or(self.text("type")?.filter(|name| is_plugins(name))),
            Origin::Broker => self.text("type")?.or(asked),
        };
        let kind = match named {
            None => default_kind
                .filter(|_| durable && !auto_delete)
                .unwrap_or(QueueKind::Classic),
            Some(name) => match queue_kind(name) {
                Some(kind) => kind,
                None if is_plugins(name) => return Ok(None),
                None => {
                    let fault = format!("its type `{name}` is not quorum, classic or stream");
                    return self.unknown(None, fault);
                }
            },
        };
        Ok(Some(Queue {
            kind,
            durable,
            auto_delete,
            arguments,
        }))
    }

    /// A queue's `type` field, if it names another type than the one that the queue gets.
    pub(super) fn type_other_than(self, kind: QueueKind) -> Option<&'a str> {
        let written = self.text("type").ok()??;
        (queue_kind(written) != Some(kind)).then_some(written)
    }

    pub fn exchange(self) -> Result<Exchange, String> {
        let kind = ExchangeKind::from_name(self.required("type")?);
        if matches!(&kind, ExchangeKind::Plugin(name) if !name.starts_with("x-")) {
            let known = "direct, fanout, topic, headers or a plugin's `x-` type";
            self.unknown((), format!("its type `{}` is not {known}", kind.name()))?;
        }
        Ok(Exchange {
            kind,
            durable: self.flag("durable", true)?,
            auto_delete: self.flag("auto_delete", false)?,
            internal: self.flag("internal", false)?,
            arguments: self.table("arguments")?,
        })
    }

    pub fn binding(self) -> Result<Binding, String> {
        let name = self.required("destination")?.to_owned();
        Ok(Binding {
            source: self.required("source")?.to_owned(),
            destination: match self.required("destination_type")? {
                "queue" | "q" => Destination::Queue(name),
                "exchange" | "e" => Destination::Exchange(name),
                other => {
                    return Err(format!(
                        "its `destination_type` is `{other}`, not queue or exchange"
                    ));
                }
            },
            key: self.text("routing_key")?.unwrap_or_default().to_owned(),
            arguments: self.table("arguments")?,
        })
    }

    pub fn policy(self) -> Result<Policy, String> {
        let apply_to = match self.get("apply-to").or(self.get("apply_to")) {
            None => ApplyTo::All,
            Some(given) => serde::Deserialize::deserialize(given).or_else(|_| {
                let kinds = "all, exchanges, queues, classic_queues, quorum_queues or streams";
                // It is judged as if it could match anything.
                self.unknown(ApplyTo::All, mismatch("apply-to", kinds, given))
            })?,
        };
        let priority = self.get("priority").map_or(Ok(0), |given| {
            (given.as_i64().or_else(|| given.as_str()?.parse().ok()))
                .ok_or_else(|| mismatch("priority", "a whole number", given))
        })?;
        self.get("definition").ok_or("it has no `definition`")?;
        Ok(Policy {
            pattern: self.required("pattern")?.to_owned(),
            apply_to,
            priority,
            definition: self.table("definition")?,
        })
    }

    fn get(self, field: &str) -> Option<&'a Json> {
        self.fields.get(field).filter(|value| !value.is_null())
    }

    /// What a value that rehop does not know is taken for, or else the mistake.
    fn unknown<T>(self, on_broker: T, mistake: String) -> Result<T, String> {
        match self.origin {
            Origin::File => Err(mistake),
            Origin::Broker => Ok(on_broker),
        }
    }

    /// Old brokers write an empty table as `[]`, and some tables as a list of pairs.
    fn table(self, field: &str) -> Result<Arguments, String> {
        let Some(given) = self.get(field) else {
            return Ok(Arguments::new());
        };
        let table = match given {
            Json::Array(_) => serde::Deserialize::deserialize(given)
                .map(|pairs: Vec<_>| pairs.into_iter().collect()),
            _ => serde::Deserialize::deserialize(given),
        };
        let expected = "an object of names and values";
        table.or_else(|_| self.unknown(Arguments::new(), mismatch(field, expected, given)))
    }
}

/// Some exports name a type by its module, such as `rabbit_quorum_queue`.
fn queue_kind(name: &str) -> Option<QueueKind> {
    let short = name.trim_start_matches("rabbit_");
    QueueKind::from_name(short.trim_end_matches("_queue"))
}

fn is_plugins(queue_type: &str) -> bool {
    queue_type.starts_with("rabbit_") && queue_kind(queue_type).is_none()
}

fn mismatch(field: &str, expected: &str, found: &Json) -> String {
    let found = found.to_string();
    format!(
        "its `{field}` takes {expected}, not {}",
        rehop_core::text::truncate(&found, 60)
    )
}
