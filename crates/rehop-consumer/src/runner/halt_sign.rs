//! Shows a halt on the broker, where a halted consumer would otherwise look like a missing one.

use std::{convert::Infallible, time::Duration};

use rehop_broker::{
    Broker, RefusalKind,
    admin::{Admin, Lock},
};
use rehop_core::Names;
use tokio::time::sleep;

use crate::{engine::Engine, preflight::LIMITS};

const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// Holds a lock of a new name during each halt. A user who may not declare it shows no sign.
pub(super) async fn show(engine: &Engine, broker: &Broker) -> Infallible {
    let mut has_warned = false;
    loop {
        engine.status.halted().await;
        let queue = &engine.queue.name;
        let holder = format!("{} has halted on {queue}", engine.consumer_name);
        if let Ok(mut admin) = (broker.connect(&holder).await).map(|it| Admin::new(&it, LIMITS)) {
            let prefix = Names::of(queue).halt_sign_prefix();
            let sign = Lock::new(&format!("{prefix}{:08x}", fastrand::u32(..)), holder);
            if let Err(error) = admin.try_lock(&sign, async { false }).await
                && !error.is(RefusalKind::AccessRefused)
                && !std::mem::replace(&mut has_warned, true)
            {
                let error = lapin::Error::from(error);
                tracing::warn!(queue, %error, "cannot show the halt on the broker");
            }
            while engine.halt().is_some() && admin.connection().is_open() {
                sleep(LOOK_AGAIN).await;
            }
            admin.close().await;
        }
        sleep(LOOK_AGAIN * 4).await;
    }
}
