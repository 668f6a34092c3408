//! The least that a service must be allowed, as regular expressions for whole names.

use std::collections::BTreeSet;

use fancy_regex::escape;
use rehop_core::Names;
use rehop_model::{Service, Topology, WorkQueue};

/// What commands put beside a lot while they work on it.
const BESIDE_LOT: &str = r"\.(?:lock(?:\.[a-z]+)?|(?:replay|import)\..+)";
/// What follows the ladder's `.retry` in the name of any rung, of this retry policy or an earlier one.
const RUNG: &str = r"\.[0-9]+\.[0-9][0-9a-z]*";

#[derive(Debug, Default)]
pub(super) struct Needs {
    pub(super) configure: BTreeSet<String>,
    pub(super) write: BTreeSet<String>,
    pub(super) read: BTreeSet<String>,
}

impl Needs {
    pub(super) fn add(&mut self, service: &Service, topology: &Topology) {
        self.write.extend(service.publishes.iter().map(exactly));
        for name in &service.consumes {
            self.read.insert(exactly(name));
            if let Some(queue) = topology.work_queue(name) {
                self.consume(queue);
            }
        }
        for name in &service.operates {
            match topology.work_queue(name) {
                Some(queue) => self.operate(queue),
                // A replay binds its exchange to the queue where a message failed, and an import to the lot.
                None => {
                    self.work_on_lot(&exactly(name));
                    self.write.insert(exactly(name));
                    self.listen_for_receipts(Names::of(name));
                }
            }
            if topology.objects().queues.contains_key(Names::AUDIT) {
                self.write.insert(exactly(Names::AUDIT));
                self.read.insert(exactly(Names::AUDIT));
            }
        }
    }

    fn consume(&mut self, queue: &WorkQueue) {
        let names = queue.names();
        // Writing to a queue is binding to it, which also takes read on an exchange. It is here
        // because from RabbitMQ 4.2.7 a user with no permission on a queue cannot see that it exists.
        self.write
            .extend([rungs(names), exactly(names.parked_queue())]);
        self.write.extend(
            [
                names.dead_letter_exchange(),
                names.retry_exchange(),
                names.first_retry_exchange(),
                names.return_exchange(),
                names.parking_exchange(),
                names.receipt_exchange(),
            ]
            .map(exactly),
        );
        if queue.halt().is_some() || queue.order().is_some() {
            let signs = exactly(names.halt_sign_prefix()) + ".+";
            self.configure.insert(signs.clone());
            self.read.insert(signs);
        }
    }

    fn operate(&mut self, queue: &WorkQueue) {
        let names = queue.names();
        self.work_on_lot(&exactly(names.parked_queue()));
        self.work_on_lot(&rungs(names));
        self.write
            .extend([names.return_exchange(), names.parking_exchange()].map(exactly));
        self.listen_for_receipts(names);
    }

    fn work_on_lot(&mut self, lot: &str) {
        self.read.insert(lot.to_owned());
        for permission in [&mut self.configure, &mut self.write, &mut self.read] {
            permission.insert(format!("{lot}{BESIDE_LOT}"));
        }
    }

    fn listen_for_receipts(&mut self, names: Names<'_>) {
        self.configure.insert(exactly(names.receipt_exchange()));
        self.read.insert(exactly(names.receipt_exchange()));
    }
}

fn rungs(names: Names<'_>) -> String {
    exactly(names.retry_exchange()) + RUNG
}

fn exactly(name: impl AsRef<str>) -> String {
    escape(name.as_ref()).into_owned()
}
