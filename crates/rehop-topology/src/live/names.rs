//! The names of what an apply declares for its own use. All start with `rehop.`, so that one
//! permission covers them and a policy for a team's prefix does not.

use rehop_core::Names;

use crate::objects::Value;

/// The exclusive queue that an apply holds.
pub(super) const LOCK: &str = "rehop.lock";

/// What the name of every holding queue starts with.
pub(super) const HOLDING_PREFIX: &str = Names::HOLDING_PREFIX;

/// The queue that holds a migrating queue's messages, and the exchange that they move through.
pub(super) fn holding(queue: &str) -> String {
    Names::of(queue).holding_queue()
}

/// The argument that keeps a queue from being federated, which would leave a copy of it upstream.
pub(super) fn unfederated() -> (String, Value) {
    ("x-internal-purpose".to_owned(), "rehop".into())
}

/// The queue and the exchange that show, before the old queue is touched, that the broker accepts
/// its new definition and its bindings.
pub(super) fn trial(queue: &str) -> String {
    Names::of(queue).prefixed("rehop.trial.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_apart() {
        let [a, b] = ["a", "b"].map(|end| holding(&format!("{}{end}", "ö".repeat(127))));
        assert!(a.len() <= rehop_core::MAX_NAME_BYTES);
        assert_ne!(a, b);
        assert_eq!(holding("orders"), "rehop.migrate.orders");
    }
}
