//! The copy of a message that people are shown where its queue has a mask.

use std::sync::OnceLock;

use rehop_model::Mask;

use super::{ParkedMessage, RawMessage, findings::Findings};
use crate::{
    formats::{Framed, Report},
    mask::Masking,
};

/// What a masked copy cannot work out from its own content.
#[derive(Clone)]
pub(super) struct Labels {
    pub(super) id: String,
    pub(super) origin: rehop_core::Route,
    pub(super) body_bytes: usize,
    pub(super) decoded_from: Option<&'static str>,
}

impl ParkedMessage {
    /// It is built part by part, so that nothing reaches it unmasked by being forgotten.
    pub(super) fn masked(&self, mask: &Mask) -> Self {
        let masking = Masking::of(self, mask);
        let framed = self
            .findings
            .framed
            .as_deref()
            .map(|Framed { format, report }| {
                let report = Report {
                    stack: report
                        .stack
                        .as_deref()
                        .map(|stack| masking.error_text(stack)),
                    attempts: report.attempts,
                    ..Report::default()
                };
                Box::new(Framed { format, report })
            });
        let mut cause = self.cause.clone();
        cause.failure = masking.failure(&cause.failure);
        Self {
            raw: RawMessage {
                route: masking.route(&self.raw.route),
                properties: masking.properties(self.own_properties()),
                body: masking.body(),
            },
            journey: self.journey.clone(),
            is_in_own_lot: self.is_in_own_lot && self.findings.plain.is_none(),
            findings: Findings {
                framed,
                doubt: self.findings.doubt.clone(),
                overridden_queue: self.findings.overridden_queue.clone(),
                ..Findings::default()
            },
            labels: Some(Box::new(Labels {
                // A fingerprint is no text of the publisher's.
                id: (self.message_id())
                    .map_or_else(|| self.id().into_owned(), |id| masking.text(id)),
                origin: masking.route(self.origin()),
                body_bytes: self.body().len(),
                decoded_from: self.content().map(|content| content.from),
            })),
            signature: OnceLock::new(),
            group: None,
            masked: None,
            cause,
        }
    }

    /// What people may see of it.
    pub(crate) fn shown(&self) -> &Self {
        self.masked.as_deref().unwrap_or(self)
    }

    pub(crate) fn shown_mut(&mut self) -> &mut Self {
        match self.masked {
            Some(ref mut masked) => masked,
            None => self,
        }
    }

    pub(crate) fn into_shown(mut self) -> Self {
        self.masked.take().map_or(self, |masked| *masked)
    }
}
