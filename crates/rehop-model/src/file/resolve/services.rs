//! The top-level key `services`. Several documents may name one user, whose needs add up.

use std::collections::BTreeSet;

use super::{Resolver, check_name};
use crate::{
    file::{
        Service,
        syntax::{At, Document, Text},
    },
    objects::Destination,
};

impl Resolver<'_> {
    pub(super) fn services(&mut self, documents: &[&At<Document>]) {
        for At {
            value: document, ..
        } in documents
        {
            if document.services.is_absent() {
                continue;
            }
            let own = document.owner.value().map(|owner| owner.0.clone());
            let owner = own.or(self.out.topology.owner.clone());
            let mut services = Vec::new();
            for (user, written) in document.services.named() {
                check_name("a user", &user.value, &user.at, self.out.report);
                let Some(written) = written else { continue };
                services.push(Service {
                    user: user.value.clone(),
                    owner: owner.clone(),
                    consumes: self.names(Destination::Queue, written.consumes.items()),
                    publishes: self.names(Destination::Exchange, written.publishes.items()),
                    operates: self.names(Destination::Queue, written.operates.items()),
                });
            }
            self.out
                .topology
                .services
                .get_or_insert_default()
                .extend(services);
        }
    }

    fn names(&mut self, kind: fn(String) -> Destination, written: &[At<Text>]) -> BTreeSet<String> {
        let default = Destination::Exchange(Service::DEFAULT_EXCHANGE.to_owned());
        for name in written {
            if name.value.0.is_empty() {
                let help = "the default exchange is `amq.default` here; it reaches every queue of the vhost";
                self.add(&name.at, "this name is empty", help);
            } else if kind(name.value.0.clone()) != default {
                self.refer(kind, name);
            }
        }
        written.iter().map(|name| name.value.0.clone()).collect()
    }
}
