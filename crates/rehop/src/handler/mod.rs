//! What can stand for a handler, and how each becomes a service.

mod batch;
mod endpoint;
mod function;
mod layered;
mod routes;
mod shared;

use self::endpoint::Endpoint;
pub use self::{batch::BatchHandler, layered::Layered, routes::Routes};

/// Handles one message at a time: an `async fn`, [`Routes`], or a tower `Service<Message>`.
///
/// A function takes any of these, in this order:
///
/// 1. the consumer's state `S`;
/// 2. the body, decoded from JSON into a type that implements `Deserialize`;
/// 3. the [`Message`](crate::Message).
///
/// It returns `()` or `Result<(), E>`, where `E` is any error, `anyhow::Error` or
/// [`HandlerError`](crate::HandlerError). A body that does not decode is parked with no call.
/// A closure is cloned for each call, and needs the types of its arguments written out.
///
/// `Arguments` only tells the kinds of handler apart, and is inferred. Only rehop implements this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler for a consumer with the state `{S}`",
    label = "not a handler",
    note = "write `async fn handle(state: {S}, body: T, message: rehop::Message) -> Result<(), E>`; leave out the arguments that you do not need, but keep their order, and take none by reference",
    note = "the state's type is that of `with_state`, which must come before `queue`",
    note = "`T` needs `#[derive(serde::Deserialize)]`, the `Ok` type is `()`, and `E` is any error that is `Send + Sync`",
    note = "the future must be `Send`: hold no `Rc` or `std::sync::MutexGuard` across an `.await`"
)]
pub trait Handler<S, Arguments>: Send + Sized + 'static {
    /// Wraps it in a tower layer, or in a `ServiceBuilder` of several.
    ///
    /// The layer is applied once, and all calls share it. Errors pass through it boxed, and keep
    /// their treatment and class.
    fn layer<L>(self, layer: L) -> Layered<Self, L, S, Arguments> {
        Layered::new(self, layer)
    }

    #[doc(hidden)]
    fn bind(self, state: &S) -> Endpoint;
}
