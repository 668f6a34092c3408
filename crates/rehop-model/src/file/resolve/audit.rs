//! The top-level key `audit`: a stream, and the exchange in front of it.

use rehop_core::Names;

use super::{Resolver, origin};
use crate::{
    file::{
        Role,
        syntax::{At, Document, Time},
    },
    objects::{Arguments, Binding, Exchange, ExchangeKind, Queue, QueueKind},
};

const DAY: u64 = 86_400;
const DEFAULT_DAYS: u64 = 400;
/// A stream drops only whole segments, and its default ones would never fill.
const SEGMENT_BYTES: i64 = 1_000_000;

impl Resolver<'_> {
    pub(super) fn audit(&mut self, documents: &[&At<Document>]) {
        let written = documents.iter().filter_map(|document| {
            let audit = &document.value.audit;
            let retention = audit.enabled()?.0.retention.value();
            let days = retention.map_or(DEFAULT_DAYS, |Time(it)| it.as_secs().div_ceil(DAY));
            Some((days, audit.key()?))
        });
        let written: Vec<_> = written.collect();
        let Some(&(days, at)) = written.first() else {
            return;
        };
        if days == 0 {
            self.add(
                at,
                "the audit log would keep nothing",
                "give it a retention of a day or more",
            );
        }
        for (_, other) in written.iter().filter(|(other, _)| *other != days) {
            let message = format!("the audit log has another retention at {at}");
            self.add(other, message, "give both the same, or keep one");
        }
        let name = At {
            value: Names::AUDIT.to_owned(),
            at: at.clone(),
        };
        let origin = origin(Role::Declared, None, &name, []);
        let arguments = Arguments::from([
            ("x-max-age".to_owned(), format!("{days}D").as_str().into()),
            (
                "x-stream-max-segment-size-bytes".to_owned(),
                SEGMENT_BYTES.into(),
            ),
        ]);
        // Without an owner's mark, no prune deletes it.
        let stream = Queue::new(QueueKind::Stream, arguments);
        self.out.adopted_queue(Names::AUDIT, stream, origin.clone());
        self.out
            .exchange(Names::AUDIT, Exchange::new(ExchangeKind::Fanout), origin);
        self.out
            .binding(Binding::to_queue(Names::AUDIT, Names::AUDIT, ""), at);
    }
}
