//! A queue's arguments, from its keys and its raw `arguments`.

use std::collections::BTreeMap;

use super::{
    Resolver,
    layers::{Layers, TYPE, asks_for_ladder},
};
use crate::{
    file::{
        Location, Origin,
        arguments::{queue_fault, queue_supports},
        expand::{
            DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, DELIVERY_LIMIT, MESSAGE_TTL, OVERFLOW, millis,
        },
        syntax::{self, Field},
    },
    objects::{Arguments, Destination, Value},
};

/// One argument, as one layer sets it.
struct Setting<'a> {
    argument: &'a str,
    /// `None` takes back a default.
    value: Option<Value>,
    /// The key that sets it; `None` for a raw argument.
    key: Option<&'static str>,
    at: &'a Location,
}

impl Resolver<'_> {
    /// The arguments that the file asks for, without those that a ladder adds.
    pub(super) fn queue_arguments(&mut self, layers: &Layers, origin: &Origin) -> Arguments {
        let asks_for_lot = layers.parks && asks_for_ladder(layers.own);
        let mut inherited = self.settings(layers.defaults);
        inherited.retain(|setting| {
            let lacking = setting
                .value
                .as_ref()
                .is_some_and(|value| !queue_supports(layers.kind, setting.argument, value));
            let replaced = is_route(setting) && asks_for_lot;
            !(lacking && layers.has_own_kind() || replaced)
        });
        let settings = inherited.into_iter().chain(self.settings(layers.own));
        let settings: BTreeMap<_, _> = settings
            .map(|setting| (setting.argument, setting))
            .collect();

        let mut arguments = Arguments::new();
        for setting in settings.into_values() {
            if !layers.is_uncertain() {
                self.check_setting(&setting, layers, origin);
            }
            arguments.extend(
                setting
                    .value
                    .map(|value| (setting.argument.to_owned(), value)),
            );
        }
        arguments.remove(TYPE);
        if let Some(route) = layers
            .get(|queue| &queue.dead_letter)
            .enabled()
            .filter(|_| !layers.parks)
        {
            self.check_key(route.key.get());
            if let Some(exchange) = route
                .exchange
                .get()
                .filter(|exchange| !exchange.value.0.is_empty())
            {
                self.refer(Destination::Exchange, exchange);
            }
        }
        arguments
    }

    fn check_setting(&mut self, setting: &Setting, layers: &Layers, origin: &Origin) {
        let Setting {
            argument,
            value: Some(value),
            key,
            at,
        } = setting
        else {
            return;
        };
        match key {
            Some(key) if !queue_supports(layers.kind, argument, value) => {
                let lacking = value
                    .as_text()
                    .filter(|_| *argument == OVERFLOW)
                    .map_or((*key).to_owned(), |value| format!("{key}: {value}"));
                self.add(
                    at,
                    format!("a {} queue has no `{lacking}`", layers.kind.name()),
                    "remove this key, or change the queue's `type`",
                );
            }
            Some(_) => {}
            None if layers.parks && is_route(setting) => {
                let help =
                    "remove it, or add `parking: false` to keep a dead-letter route of your own";
                self.add(
                    at,
                    format!("`{argument}` would cut this queue off from its parking lot"),
                    help,
                );
            }
            None => self.suspect_argument(queue_fault(layers.kind, argument, value), at, origin),
        }
    }

    /// What one layer sets: its keys, then its raw arguments.
    fn settings<'a>(&mut self, queue: &'a syntax::Queue) -> Vec<Setting<'a>> {
        fn setting<'a, T>(
            key: &'static str,
            argument: &'a str,
            field: &'a Field<T>,
            value: impl FnOnce(&T) -> Option<Value>,
        ) -> Option<Setting<'a>> {
            Some(Setting {
                argument,
                value: value(field.value()?),
                key: Some(key),
                at: field.key()?,
            })
        }
        let text = |field: &Field<syntax::Text>| field.value().map(|text| text.0.as_str().into());
        let keys = [
            setting("type", TYPE, &queue.r#type, |kind| {
                Some(kind.0.name().into())
            }),
            setting("message_ttl", MESSAGE_TTL, &queue.message_ttl, |ttl| {
                Some(millis(ttl.0.as_ref()?.0))
            }),
            setting("max_length", "x-max-length", &queue.max_length, |max| {
                Some(max.0.as_ref()?.0.into())
            }),
            setting(
                "max_length_bytes",
                "x-max-length-bytes",
                &queue.max_length_bytes,
                |max| Some(max.0.as_ref()?.0.into()),
            ),
            setting(
                "max_priority",
                "x-max-priority",
                &queue.max_priority,
                |max| Some(max.0.as_ref()?.0.into()),
            ),
            setting("overflow", OVERFLOW, &queue.overflow, |overflow| {
                Some(overflow.0.into())
            }),
            setting(
                "delivery_limit",
                DELIVERY_LIMIT,
                &queue.delivery_limit,
                |limit| Some(limit.0.into()),
            ),
            setting(
                "single_active_consumer",
                super::order::SINGLE_ACTIVE,
                &queue.single_active_consumer,
                |flag| flag.0.then_some(true.into()),
            ),
            setting(
                "dead_letter",
                DEAD_LETTER_EXCHANGE,
                &queue.dead_letter,
                |route| text(&route.0.as_ref()?.exchange),
            ),
            setting(
                "dead_letter",
                DEAD_LETTER_KEY,
                &queue.dead_letter,
                |route| text(&route.0.as_ref()?.key),
            ),
        ];
        let mut settings: Vec<_> = keys.into_iter().flatten().collect();
        let from_keys = settings.len();
        for (argument, value, at) in queue.arguments.entries() {
            let twin = settings[..from_keys].iter().find(|setting| {
                setting.argument == argument
                    && setting.value.as_ref().is_some_and(|set| set != value)
            });
            if let Some(key) = twin.and_then(|twin| twin.key) {
                self.add(
                    at,
                    format!("`{argument}` and `{key}` set the same thing differently"),
                    "remove one of the two",
                );
            }
            settings.push(Setting {
                argument,
                value: Some(value.clone()),
                key: None,
                at,
            });
        }
        settings
    }
}

fn is_route(setting: &Setting) -> bool {
    [DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY].contains(&setting.argument)
}
