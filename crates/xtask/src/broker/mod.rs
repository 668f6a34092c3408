//! Finding or starting a RabbitMQ to work against.

mod choice;
mod compose;
mod install;
mod layout;
mod native;
mod series;
mod stand_in;

use anyhow::{Result, bail};

use crate::process::variable;

pub(crate) use choice::{Chosen, Source};
pub use compose::{Compose, Container, Docker};
pub use install::Installation;
pub use native::Native;
pub use series::Series;
pub use stand_in::stand_in;

const URL: &str = "REHOP_TEST_URL";
const MANAGEMENT_URL: &str = "REHOP_TEST_MANAGEMENT_URL";

/// Where a broker listens, with an administrator's credentials.
#[derive(Clone, Debug)]
pub struct Endpoints {
    /// The AMQP URL.
    pub url: String,
    /// The management API's URL.
    pub management_url: String,
}

impl Endpoints {
    /// The broker that `REHOP_TEST_URL` and `REHOP_TEST_MANAGEMENT_URL` name, if they do.
    pub fn from_environment() -> Result<Option<Self>> {
        match (variable(URL), variable(MANAGEMENT_URL)) {
            (Some(url), Some(management_url)) => Ok(Some(Self {
                url,
                management_url,
            })),
            (None, None) => Ok(None),
            _ => bail!("set both {URL} and {MANAGEMENT_URL}, or neither"),
        }
    }

    /// The variables through which the tests find this broker.
    pub(crate) fn variables(self) -> [(&'static str, String); 2] {
        [(URL, self.url), (MANAGEMENT_URL, self.management_url)]
    }

    fn loopback(amqp: u16, management: u16) -> Self {
        Self {
            url: format!("amqp://guest:guest@127.0.0.1:{amqp}"),
            management_url: format!("http://guest:guest@127.0.0.1:{management}"),
        }
    }
}
