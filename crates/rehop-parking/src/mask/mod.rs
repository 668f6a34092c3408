//! A message as those may see it from whom its queue's `mask` hides something.
//!
//! Filters, groups and views work on the masked copy, so none of them can give a value away.

mod edit;
#[cfg(test)]
mod tests;
mod text;

use lapin::{
    BasicProperties,
    types::{AMQPValue, FieldTable, ShortString},
};
use rehop_core::{Failure, Route, headers};
use rehop_model::Mask;

pub(crate) use self::edit::{masked_for_edit, unmask_edit};
use self::text::{MARKER, MaskedBody, Secrets};
use crate::{ParkedMessage, message::Properties};

const HIDDEN_BODY: &str = "[masked: the mask cannot be applied to this body]";

/// What a mask hides in one message.
pub(crate) struct Masking<'a> {
    secrets: Secrets<'a>,
    /// `None` where the body cannot be read well enough to hide only parts of it.
    body: Option<MaskedBody>,
}

impl<'a> Masking<'a> {
    pub(crate) fn of(message: &ParkedMessage, mask: &'a Mask) -> Self {
        let content = message.content();
        let is_whole = content.as_ref().is_none_or(|it| it.problem.is_none());
        let body = content.as_ref().map_or(message.body(), |it| &it.bytes);
        Self::of_parts(message.own_properties(), is_whole.then_some(body), mask)
    }

    fn of_parts(properties: &BasicProperties, body: Option<&[u8]>, mask: &'a Mask) -> Self {
        let mut secrets = Secrets::new(mask);
        if let Some(table) = properties.headers() {
            add_headers(&mut secrets, table, false);
        }
        // With NUL bytes it may be UTF-16, which no pattern would match.
        let body = body.and_then(|body| str::from_utf8(body).ok());
        let body = body.filter(|body| !body.contains('\0')).and_then(|body| {
            let fields = secrets.add_fields(body)?;
            Some(secrets.hide_in_body(body, &fields))
        });
        Self { secrets, body }
    }

    pub(crate) fn text(&self, text: &str) -> String {
        self.secrets.hide(text).into_owned()
    }

    /// For a text that may quote the body. The values at the pointers of an unreadable body are not known.
    pub(crate) fn error_text(&self, text: &str) -> String {
        let has_unknown_values =
            self.body.is_none() && self.secrets.mask.pointers().next().is_some();
        match has_unknown_values && !text.is_empty() {
            true => MARKER.to_owned(),
            false => self.text(text),
        }
    }

    pub(crate) fn failure(&self, failure: &Failure) -> Failure {
        Failure::new(&self.text(&failure.class), &self.error_text(&failure.text))
    }

    pub(crate) fn route(&self, route: &Route) -> Route {
        Route::new(self.text(&route.exchange), self.text(&route.routing_key))
    }

    pub(crate) fn body(&self) -> Vec<u8> {
        (self.body.as_ref())
            .map_or(HIDDEN_BODY, |body| &body.text)
            .into()
    }

    pub(crate) fn properties(&self, all: &BasicProperties) -> BasicProperties {
        let properties = Properties::of(all).map_texts(|text| self.text(text));
        let properties = properties.restore().unwrap_or_default();
        match all.headers() {
            Some(table) => properties.with_headers(self.table(table)),
            None => properties,
        }
    }

    fn table(&self, table: &FieldTable) -> FieldTable {
        let mut masked = FieldTable::default();
        for (name, value) in table {
            let value = match self.secrets.mask.hides_header(name.as_str()) {
                true => marker(),
                false => self.value(value),
            };
            masked.insert(ShortString::truncated(self.text(name.as_str())), value);
        }
        masked
    }

    fn value(&self, value: &AMQPValue) -> AMQPValue {
        match (value, scalar_text(value)) {
            (AMQPValue::FieldTable(table), _) => AMQPValue::FieldTable(self.table(table)),
            (AMQPValue::FieldArray(all), _) => AMQPValue::FieldArray(
                Vec::from_iter(all.into_iter().map(|it| self.value(it))).into(),
            ),
            (_, None) => marker(),
            // Frameworks keep their errors in headers.
            (_, Some(text)) => match self.error_text(&text) {
                masked if masked == text => value.clone(),
                masked => AMQPValue::LongString(masked.into()),
            },
        }
    }
}

fn add_headers(secrets: &mut Secrets<'_>, table: &FieldTable, is_masked: bool) {
    fn add(secrets: &mut Secrets<'_>, value: &AMQPValue, is_masked: bool) {
        match value {
            AMQPValue::FieldTable(table) => add_headers(secrets, table, is_masked),
            AMQPValue::FieldArray(all) => {
                all.into_iter().for_each(|it| add(secrets, it, is_masked))
            }
            AMQPValue::Boolean(_) | AMQPValue::Void => {}
            _ => {
                for text in is_masked.then(|| scalar_text(value)).flatten().iter() {
                    secrets.add(text);
                    // An error may name the token of `Bearer TOKEN` alone.
                    secrets.add(text.rsplit(' ').next().unwrap_or_default());
                }
            }
        }
    }
    for (name, value) in table {
        add(
            secrets,
            value,
            is_masked || secrets.mask.hides_header(name.as_str()),
        );
    }
}

/// As a view shows it; `None` for bytes that are not text.
fn scalar_text(value: &AMQPValue) -> Option<String> {
    let is_binary = matches!(value, AMQPValue::ByteArray(_) | AMQPValue::LongString(_));
    match headers::to_json(value, |bytes| str::from_utf8(bytes).ok().into()) {
        serde_json::Value::String(text) => Some(text),
        other => (!is_binary).then(|| other.to_string()),
    }
}

fn marker() -> AMQPValue {
    AMQPValue::LongString(MARKER.into())
}
