use rehop_broker::{AddressError, SendError};
use rehop_model::LoadError;

/// Why an application cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL names no broker.
    #[error(transparent)]
    Address(#[from] AddressError),
    /// The topology file cannot be loaded.
    #[error(transparent)]
    Topology(#[from] LoadError),
    /// The URL and the topology file disagree on the vhost.
    #[error("the URL leads to vhost {in_url:?}, but the topology is for {}; give both the same one", in_file.join(" and "))]
    #[non_exhaustive]
    OtherVhost {
        /// The URL's.
        in_url: String,
        /// The file's.
        in_file: Vec<String>,
    },
    /// A message was not sent.
    #[error(transparent)]
    Send(#[from] SendError),
    /// A consumer cannot start or go on.
    #[cfg(feature = "consumer")]
    #[error(transparent)]
    Consumer(#[from] rehop_consumer::Error),
    /// The management API cannot be used.
    #[cfg(any(feature = "parking", feature = "provision"))]
    #[error(transparent)]
    Management(#[from] rehop_broker::management::ManagementError),
    /// What is missing cannot be declared.
    #[cfg(feature = "provision")]
    #[error(transparent)]
    Provision(#[from] rehop_provision::ProvisionError),
    /// A test's messages never came to rest, for this reason.
    #[cfg(feature = "testing")]
    #[error("the messages do not settle: {0}")]
    Unsettled(String),
}
