//! Exchanges, and the bindings of exchanges and queues.

use super::{Resolver, check_name, origin};
use crate::{
    file::{
        Origin, Role,
        arguments::{binding_fault, exchange_fault},
        expand::ALTERNATE,
        syntax::{self, At, Field, Flag},
    },
    names::is_built_in,
    objects::{Binding, Destination, Exchange, ExchangeKind},
};

/// Whether the entry only refers to an exchange, which any number of files may.
pub(super) fn is_reference(name: &str, written: &syntax::Exchange) -> bool {
    is_built_in(name) || written.external.value().is_some_and(|flag| flag.0)
}

impl Resolver<'_> {
    pub(super) fn exchange(&mut self, name: &At<String>, written: Option<&syntax::Exchange>) {
        let unreadable = syntax::Exchange {
            r#type: Field::Unreadable,
            ..Default::default()
        };
        let written = written.unwrap_or(&unreadable);
        let origin = origin(Role::Declared, None, name, written.allow.items());
        self.bindings(
            written.bindings.items(),
            &Destination::Exchange(name.value.clone()),
            &origin,
        );

        let kind = written.r#type.value().map(|kind| kind.0.clone());
        let flag = |field: &Field<Flag>, default| field.value().map_or(default, |flag| flag.0);
        let built_in = is_built_in(&name.value);
        if built_in || flag(&written.external, false) {
            check_name("an exchange", &name.value, &name.at, self.out.report);
            let settings = [
                written.durable.key(),
                written.internal.key(),
                written.auto_delete.key(),
                written.alternate_exchange.key(),
                written.arguments.key(),
            ];
            for key in settings.into_iter().flatten() {
                let message = format!(
                    "`{}` is declared elsewhere, so this key would have no effect",
                    name.value
                );
                self.add(key, message, "remove the key");
            }
            if !built_in {
                self.externals
                    .push((name.value.clone(), kind, name.at.clone()));
            }
            return;
        }

        self.check_declarable("an exchange", name);
        if written.r#type.is_absent() && !matches!(written.external, Field::Unreadable) {
            self.add(
                &name.at,
                "an exchange needs `type`",
                "add `type: topic`, `direct`, `fanout` or `headers`",
            );
        }
        for (argument, value, at) in written.arguments.entries() {
            self.suspect_argument(exchange_fault(argument, value), at, &origin);
        }
        let mut arguments = written.arguments.to_arguments();
        if let Some(alternate) = written.alternate_exchange.get() {
            if !alternate.value.0.is_empty() {
                self.refer(Destination::Exchange, alternate);
            }
            if arguments
                .insert(ALTERNATE.to_owned(), alternate.value.0.as_str().into())
                .is_some()
            {
                self.add(
                    &alternate.at,
                    format!("`{ALTERNATE}` is also set under `arguments`"),
                    "remove one of the two",
                );
            }
        }
        let exchange = Exchange {
            kind: kind.unwrap_or(ExchangeKind::Direct),
            durable: flag(&written.durable, true),
            auto_delete: flag(&written.auto_delete, false),
            internal: flag(&written.internal, false),
            arguments,
        };
        self.out.exchange(&name.value, exchange, origin);
    }

    pub(super) fn bindings(
        &mut self,
        written: &[At<syntax::Binding>],
        destination: &Destination,
        origin: &Origin,
    ) {
        for At { value: binding, at } in written {
            for (argument, value, at) in binding.arguments.entries() {
                self.suspect_argument(binding_fault(argument, value), at, origin);
            }
            match (binding.key.key(), binding.keys.get()) {
                (Some(key), Some(_)) => self.add(
                    key,
                    "a binding has `key` or `keys`, not both",
                    "move this key into the list",
                ),
                (_, Some(keys)) if keys.value.is_empty() => self.add(
                    &keys.at,
                    "with no keys, nothing would be bound",
                    "list a key, or remove the binding",
                ),
                _ => {}
            }
            let written_keys =
                Vec::from_iter(binding.key.get().into_iter().chain(binding.keys.items()));
            for key in &written_keys {
                self.check_key(Some(key));
            }
            let Some(source) = binding.exchange.get() else {
                continue;
            };
            self.refer(Destination::Exchange, source);

            let arguments = binding.arguments.to_arguments();
            let keys = written_keys
                .iter()
                .map(|key| (key.value.0.as_str(), &key.at));
            for (key, at) in keys.chain(written_keys.is_empty().then_some(("", at))) {
                if self.out.is_full() {
                    return;
                }
                let binding = Binding::new(&source.value.0, destination.clone(), key);
                self.out
                    .binding(binding.with_arguments(arguments.clone()), at);
            }
        }
    }
}
