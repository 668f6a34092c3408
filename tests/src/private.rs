//! A broker that one test may kill, alarm or configure.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::task::spawn_blocking;
use xtask::broker::{Endpoints, Installation, Native};

use crate::{Management, Vhost, server};

/// A native broker of the series under test, ended and deleted on drop.
///
/// A start costs several seconds of CPU, so let one test check several things on it.
pub struct PrivateBroker {
    native: Arc<Mutex<Native>>,
    endpoints: Endpoints,
}

impl PrivateBroker {
    /// Starts a broker with the usual settings.
    pub async fn start() -> Self {
        Self::with_config("").await
    }

    /// Starts a broker with more lines in its `rabbitmq.conf`.
    ///
    /// A further listener belongs on `127.0.0.1` and a [`Port`](crate::Port).
    pub async fn with_config(config: &str) -> Self {
        Self::with_plugins(&[], config).await
    }

    /// Starts a broker with more plugins, such as `rabbitmq_auth_backend_oauth2`, and their settings.
    pub async fn with_plugins(plugins: &[&str], config: &str) -> Self {
        let plugins: Vec<String> = plugins.iter().map(|&name| name.into()).collect();
        let shared = Management::new(&server::shared().management_url, "/");
        let series = shared.version().await.parse();
        let (series, config) = (series.unwrap(), config.to_owned());
        let native = blocking(move || {
            Native::with_plugins(Installation::of(Some(series))?, &plugins, &config)
        })
        .await;
        Self {
            endpoints: native.endpoints(),
            native: Arc::new(Mutex::new(native)),
        }
    }

    /// A fresh vhost on this broker. Its URLs stay valid across restarts.
    pub async fn vhost(&self) -> Vhost {
        Vhost::on(&self.endpoints).await
    }

    /// Ends the broker as a crash would.
    pub async fn kill(&self) {
        self.with(Native::kill).await;
    }

    /// Shuts the broker down in good order.
    pub async fn stop(&self) {
        self.with(Native::stop).await;
    }

    /// Starts it again on its data and ports. Quorum queues may still be electing a leader after.
    pub async fn boot(&self) {
        self.with(Native::boot).await;
        Management::new(&self.endpoints.management_url, "/")
            .version()
            .await;
    }

    /// Runs `rabbitmqctl`, which must succeed, and returns what it printed.
    pub async fn ctl(&self, arguments: &[&str]) -> String {
        let arguments: Vec<String> = arguments.iter().map(|&word| word.into()).collect();
        self.with(move |native| native.ctl(&Vec::from_iter(arguments.iter().map(String::as_str))))
            .await
    }

    /// Raises a memory alarm, which blocks every connection that publishes.
    pub async fn raise_alarm(&self) {
        self.ctl(&["set_vm_memory_high_watermark", "0"]).await;
    }

    /// Ends the memory alarm.
    pub async fn clear_alarm(&self) {
        self.ctl(&["set_vm_memory_high_watermark", "0.6"]).await;
    }

    async fn with<T: Send + 'static>(
        &self,
        action: impl FnOnce(&mut Native) -> Result<T> + Send + 'static,
    ) -> T {
        let native = Arc::clone(&self.native);
        blocking(move || action(&mut native.lock().unwrap())).await
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> T {
    let result = spawn_blocking(work).await.unwrap();
    result.unwrap_or_else(|error| panic!("private broker: {error:#}"))
}
