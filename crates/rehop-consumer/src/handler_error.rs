use std::{any::Any, error::Error, fmt, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use rehop_broker::Chain;
use rehop_core::{Failure, FailureKind};

use crate::classify::{Classifier, Treatment, boxed_class, chain, type_class};

type BoxError = Box<dyn Error + Send + Sync>;

/// Why a handler did not succeed, and what should follow.
///
/// `?` turns any error into one that retries. Its class, by which parked messages and metrics are
/// grouped, is the name of the error's type unless [`with_class`](Self::with_class) gives another.
/// `?` also turns this into an `anyhow::Error`, which keeps what should follow.
#[derive(Debug, Clone)]
pub struct HandlerError {
    /// `None` until someone has said.
    kind: Option<Kind>,
    pub(crate) failure: Failure,
    is_classed: bool,
    /// A decoder's error may.
    quotes_body: bool,
    cause: Option<Arc<AssertUnwindSafe<BoxError>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Failure(FailureKind),
    Discard,
    /// The service can take no more calls. The message may have caused that if it was called.
    ServiceFailed {
        was_called: bool,
    },
}

/// Says in one call what should follow an error.
pub trait ResultExt<T> {
    /// On an error, parks the message at once.
    fn permanent(self) -> Result<T, HandlerError>;

    /// On an error, retries no sooner than after `wait`.
    fn not_before(self, wait: Duration) -> Result<T, HandlerError>;

    /// On an error, waits at least this long, and spends no attempt.
    fn defer(self, wait: Duration) -> Result<T, HandlerError>
    where
        Self: Sized,
    {
        self.permanent()
            .map_err(|error| HandlerError::defer(wait, error))
    }
}

/// Carries a verdict through middleware that boxes its errors.
#[derive(Debug)]
struct Boxed(HandlerError);

impl HandlerError {
    /// A failure that no retry can mend: the message is parked at once.
    pub fn permanent(error: impl Into<Self>) -> Self {
        error.into().with_kind(Treatment::Park.into())
    }

    /// A failure to retry no sooner than after `wait`, and no sooner than any other failure. It
    /// spends one attempt, however long the wait.
    pub fn not_before(wait: Duration, error: impl Into<Self>) -> Self {
        error.into().with_kind(Treatment::NotBefore(wait).into())
    }

    /// It is too early for this message, as an HTTP `Retry-After` says: it waits at least this long,
    /// and spends no attempt. [`Queue::longest_wait`](crate::Queue::longest_wait) bounds the total.
    pub fn defer(wait: Duration, why: impl Into<Self>) -> Self {
        why.into().with_kind(Treatment::Defer(wait).into())
    }

    /// Drops the message on purpose: it is acked, logged and counted, and kept nowhere.
    pub fn discard(why: impl Into<Self>) -> Self {
        why.into().with_kind(Kind::Discard)
    }

    /// Names the kind of error. Use few names: each is a group of parked messages and a label.
    #[must_use]
    pub fn with_class(self, class: &str) -> Self {
        Self {
            failure: Failure::new(class, &self.failure.text),
            is_classed: true,
            ..self
        }
    }

    /// For tower middleware that needs a boxed error. The verdict is kept.
    pub fn boxed(self) -> BoxError {
        Box::new(Boxed(self))
    }

    /// As `from`, but it sees into an `anyhow::Error` or a box, and is classed by what is inside.
    #[doc(hidden)]
    pub fn unboxing<E: Into<Self> + 'static>(mut error: E) -> Self {
        // anyhow's own conversion to a box hides the outermost error.
        let mut this = match (&mut error as &mut dyn Any).downcast_mut::<anyhow::Error>() {
            Some(error) => std::mem::replace(error, anyhow::Error::msg(""))
                .reallocate_into_boxed_dyn_error_without_backtrace()
                .into(),
            None => error.into(),
        };
        if !this.is_classed && matches!(&*this.failure.class, "Error" | "anyhow::Error") {
            let class = this.causes().find_map(boxed_class);
            this.failure = Failure::new(class.as_deref().unwrap_or("Error"), &this.failure.text);
        }
        this
    }

    pub(crate) fn new(kind: FailureKind, class: &str, text: &str) -> Self {
        Self {
            kind: Some(Kind::Failure(kind)),
            failure: Failure::new(class, text),
            is_classed: true,
            quotes_body: kind == FailureKind::Undecodable,
            cause: None,
        }
    }

    /// The outermost cause of a known type decides whatever the handler has not said itself.
    pub(crate) fn classified(mut self, classifiers: &[Classifier]) -> Self {
        let judge = |cause| classifiers.iter().find_map(|classify| classify(cause));
        let Some((treatment, class)) = self.causes().find_map(judge) else {
            return self;
        };
        self.kind.get_or_insert(treatment.into());
        match self.is_classed {
            true => self,
            false => self.with_class(&class),
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind.unwrap_or(Treatment::Retry.into())
    }

    pub(crate) fn with_kind(self, kind: Kind) -> Self {
        Self {
            kind: Some(kind),
            ..self
        }
    }

    pub(crate) fn text_for_log(&self) -> &str {
        if self.quotes_body {
            "the body does not decode"
        } else {
            &self.failure.text
        }
    }

    fn cause(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.cause.as_ref()?.0)
    }

    fn causes(&self) -> impl Iterator<Item = &(dyn Error + 'static)> {
        let all = self.cause().into_iter().flat_map(chain);
        all.filter(|cause| !cause.is::<Boxed>())
    }
}

impl<E: Into<BoxError>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        let error = match error.into().downcast::<Boxed>() {
            Ok(boxed) => return boxed.0,
            Err(error) => error,
        };
        let inner = chain(&*error).find_map(|cause| Some(&cause.downcast_ref::<Boxed>()?.0));
        let class = inner.map_or_else(
            || type_class(std::any::type_name::<E>()),
            |it| it.failure.class.clone(),
        );
        Self {
            kind: inner.and_then(|it| it.kind),
            failure: Failure::new(&class, &Chain(&*error).to_string()),
            is_classed: inner.is_some_and(|it| it.is_classed),
            quotes_body: inner.is_some_and(|it| it.quotes_body),
            cause: Some(Arc::new(AssertUnwindSafe(error))),
        }
    }
}

impl From<HandlerError> for anyhow::Error {
    fn from(error: HandlerError) -> Self {
        // Under a context, the verdict is still found once this is boxed.
        let text = error.to_string();
        Self::new(Boxed(error)).context(text)
    }
}

impl From<Treatment> for Kind {
    fn from(treatment: Treatment) -> Self {
        Self::Failure(match treatment {
            Treatment::Retry => FailureKind::Transient,
            Treatment::NotBefore(wait) => FailureKind::NotBefore(wait),
            Treatment::Defer(wait) => FailureKind::Defer(wait),
            Treatment::Park => FailureKind::Permanent,
            Treatment::Discard => return Self::Discard,
        })
    }
}

impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.failure.text)
    }
}

impl fmt::Display for Boxed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Boxed {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.cause()
    }
}

impl<T, E: Into<HandlerError>> ResultExt<T> for Result<T, E> {
    fn permanent(self) -> Result<T, HandlerError> {
        self.map_err(HandlerError::permanent)
    }

    fn not_before(self, wait: Duration) -> Result<T, HandlerError> {
        self.map_err(|error| HandlerError::not_before(wait, error))
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;
    use crate::classify::{Classify, classifier};

    #[derive(Debug, thiserror::Error)]
    enum PaymentError {
        #[error("card {0} is declined")]
        Declined(u32),
        #[error("busy")]
        Busy,
    }

    impl Classify for PaymentError {
        fn treatment(&self) -> Treatment {
            match self {
                Self::Declined(_) => Treatment::Park,
                Self::Busy => Treatment::Defer(Duration::from_secs(1)),
            }
        }
    }

    fn judged<E: Into<HandlerError> + 'static>(error: E) -> (Kind, String, String) {
        let error = HandlerError::unboxing(error).classified(&[classifier::<PaymentError>()]);
        (error.kind(), error.failure.class, error.failure.text)
    }

    fn parks(class: &str, text: &str) -> (Kind, String, String) {
        (Treatment::Park.into(), class.to_owned(), text.to_owned())
    }

    #[test]
    fn the_class_is_the_name_of_the_type() {
        let class = |error: HandlerError| error.failure.class;
        assert_eq!(class(std::io::Error::other("x").into()), "io::Error");
        assert_eq!(
            class("x".parse::<u8>().unwrap_err().into()),
            "ParseIntError"
        );
        assert_eq!(class("plain text".into()), "Error");
    }

    #[test]
    fn a_verdict_survives_boxing_and_anyhow() {
        let error = || HandlerError::permanent("no").with_class("Stock");
        assert_eq!(judged(error().boxed()), parks("Stock", "no"));
        assert_eq!(judged(anyhow::Error::from(error())), parks("Stock", "no"));
        assert_eq!(
            judged(BoxError::from(anyhow::Error::from(error()))),
            parks("Stock", "no")
        );
        let wrapped = anyhow::Error::from(error()).context("packing");
        assert_eq!(judged(wrapped), parks("Stock", "packing: no"));
    }

    #[test]
    fn a_classified_error_is_found_in_anyhow_and_in_boxes() {
        let (error, class) = (|| PaymentError::Declined(7), "PaymentError::Declined");
        let declined = parks(class, "card 7 is declined");
        assert_eq!(judged(error()), declined);
        assert_eq!(judged(BoxError::from(error())), declined);
        assert_eq!(judged(anyhow::Error::from(error())), declined);
        assert_eq!(
            judged(HandlerError::unboxing(anyhow::Error::from(error())).boxed()),
            declined
        );
        let wrapped = Err::<(), _>(error()).context("charging").unwrap_err();
        assert_eq!(
            judged(wrapped),
            parks(class, "charging: card 7 is declined")
        );
    }

    #[test]
    fn what_the_handler_says_beats_the_type() {
        let error = HandlerError::permanent(PaymentError::Busy);
        assert_eq!(
            judged(anyhow::Error::from(error)),
            parks("PaymentError::Busy", "busy")
        );
    }

    #[test]
    fn an_anyhow_error_is_classed_by_its_cause_and_never_by_its_text() {
        let class = |error: anyhow::Error| judged(error).1;
        assert_eq!(
            class("x".parse::<u8>().context("Count").unwrap_err()),
            "ParseIntError"
        );
        assert_eq!(class(std::io::Error::other("x").into()), "io::Error");
        assert_eq!(class(anyhow::anyhow!("Alice")), "Error");
        assert_eq!(class(anyhow::anyhow!("Alice").context("Bob")), "Error");
    }
}
