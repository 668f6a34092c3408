use lapin::types::FieldTable;
use rehop_core::headers::text;

pub(super) const PARENT_HEADER: &str = "traceparent";
const STATE_HEADER: &str = "tracestate";
const MAX_BYTES: usize = 512;

/// A W3C trace context, which travels in the headers `traceparent` and `tracestate`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TraceContext {
    parent: String,
    state: Option<String>,
}

/// A text is not a `traceparent`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a traceparent is 00-TRACE-SPAN-FLAGS, with 32, 16 and 2 lower-case hex digits")]
#[non_exhaustive]
pub struct TraceContextError;

impl TraceContext {
    /// The context with this `traceparent`.
    pub fn new(traceparent: &str) -> Result<Self, TraceContextError> {
        let is_hex = |part: &str, digits| {
            part.len() == digits && part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
        };
        let is_id = |part: &str, digits| is_hex(part, digits) && part.bytes().any(|b| b != b'0');
        match traceparent.splitn(5, '-').collect::<Vec<_>>().as_slice() {
            // A later version may add fields.
            [version, trace, span, flags, more @ ..]
                if is_hex(version, 2)
                    && *version != "ff"
                    && (more.is_empty() || *version != "00")
                    && is_id(trace, 32)
                    && is_id(span, 16)
                    && is_hex(flags, 2) =>
            {
                Ok(Self {
                    parent: traceparent.to_owned(),
                    state: None,
                })
            }
            _ => Err(TraceContextError),
        }
    }

    /// Adds the vendors' `tracestate`.
    #[must_use]
    pub fn with_state(self, tracestate: impl Into<String>) -> Self {
        Self {
            state: Some(tracestate.into()).filter(|state| !state.is_empty()),
            ..self
        }
    }

    /// A publisher chose these values, so a state that is longer than W3C asks for is left out.
    pub(super) fn read(headers: &FieldTable) -> Option<Self> {
        let short = |name| text(headers, name).filter(|value| value.len() <= MAX_BYTES);
        let context = Self::new(short(PARENT_HEADER)?).ok()?;
        Some(context.with_state(short(STATE_HEADER).unwrap_or_default()))
    }

    pub(super) fn headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let state = self.state.as_deref().map(|state| (STATE_HEADER, state));
        [(PARENT_HEADER, self.parent.as_str())]
            .into_iter()
            .chain(state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_traceparent_is_taken() {
        let good = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
        let context = TraceContext::new(good).unwrap().with_state("a=1");
        assert_eq!(
            Vec::from_iter(context.headers()),
            [("traceparent", good), ("tracestate", "a=1")]
        );
        for bad in [
            String::new(),
            good.to_uppercase(),
            format!("{good}-00"),
            good.replace("0123456789abcdef", "0000000000000000"),
            good[..54].to_owned(),
        ] {
            assert_eq!(TraceContext::new(&bad), Err(TraceContextError), "{bad}");
        }
    }
}
