use std::{fmt, path::Path, sync::Arc};

#[cfg(any(feature = "parking", feature = "provision"))]
use rehop_broker::management::Management;
use rehop_model::{Audience, Loader};

use crate::{Broker, Error, Sender, Tls, Topology};

/// A broker and a topology file, with one vhost for consuming, publishing and parking.
///
/// Making one reaches no broker. Clones are cheap.
#[derive(Clone)]
pub struct Rehop {
    pub(crate) broker: Broker,
    pub(crate) topology: Arc<Topology>,
    #[cfg(any(feature = "parking", feature = "provision"))]
    pub(crate) management_url: Option<String>,
}

impl Rehop {
    /// From the broker's URL and the text of a topology file, as `include_str!` gives it.
    ///
    /// Either of them may name the vhost, and if both do they must agree. Variables in the file
    /// come from the environment; those of `triage` and `alerts` need not be set.
    pub fn new(url: &str, topology: &str) -> Result<Self, Error> {
        Self::load(url, Loader::new().text("topology", topology))
    }

    /// As [`new`](Self::new), from a file or a folder.
    pub fn from_file(url: &str, path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load(url, Loader::new().path(path))
    }

    /// Uses these certificates on `amqps://` and `https://` addresses.
    #[must_use]
    pub fn with_tls(mut self, tls: Tls) -> Self {
        self.broker = self.broker.with_tls(tls);
        self
    }

    /// Logs in with the OAuth 2 token in this file, and follows its renewals.
    #[must_use]
    pub fn with_token_file(mut self, path: impl AsRef<Path>) -> Self {
        self.broker = self.broker.with_token_file(path);
        self
    }

    /// Also uses the management API, which shows policies and bindings. Without this, only
    /// `apply_missing` tries it, at the standard port beside a standard AMQP port.
    #[cfg(any(feature = "parking", feature = "provision"))]
    #[must_use]
    pub fn with_management_url(mut self, url: &str) -> Self {
        self.management_url = Some(url.to_owned());
        self
    }

    /// The broker, in the one vhost.
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// What the file says of that vhost.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// A publisher, which shows under this name in the broker's list of connections. Make one, and clone it.
    pub fn sender(&self, name: &str) -> Sender {
        Sender::new(self.broker.clone(), name)
    }

    /// The parking lot of this work queue, to read and to replay.
    #[cfg(feature = "parking")]
    pub fn parking_lot(&self, queue: &str) -> Result<rehop_parking::ParkingLot, Error> {
        let own = self.topology.work_queue(queue);
        let lot = own.map_or(rehop_parking::Lot::of(queue), |it| {
            rehop_parking::Lot::with_names(it.names())
        });
        let lot = rehop_parking::ParkingLot::new(self.broker.clone(), lot);
        Ok(match self.management()? {
            Some(management) => lot.with_management(management),
            None => lot,
        })
    }

    #[cfg(any(feature = "parking", feature = "provision"))]
    pub(crate) fn management(&self) -> Result<Option<Management>, Error> {
        let at = |url| Management::new(&self.broker, Some(url));
        Ok(self.management_url.as_deref().map(at).transpose()?)
    }

    pub(crate) fn of(broker: Broker, topology: Topology) -> Self {
        Self {
            broker,
            topology: Arc::new(topology),
            #[cfg(any(feature = "parking", feature = "provision"))]
            management_url: None,
        }
    }

    fn load(url: &str, loader: Loader) -> Result<Self, Error> {
        let mut broker = Broker::new(url)?;
        let mut all = loader.for_audience(Audience::Application).load_all()?;
        if let [only] = &all[..]
            && let Some(vhost) = only.vhost().filter(|_| broker.named_vhost().is_none())
        {
            broker = broker.with_vhost(vhost)?;
        }
        let is_for_broker = |it: &Topology| it.vhost().is_none_or(|vhost| vhost == broker.vhost());
        match all.iter().position(is_for_broker) {
            Some(index) => Ok(Self::of(broker, all.swap_remove(index))),
            None => Err(other_vhost(&broker, all.iter().filter_map(Topology::vhost))),
        }
    }
}

impl fmt::Debug for Rehop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rehop")
            .field("broker", &self.broker)
            .finish_non_exhaustive()
    }
}

pub(crate) fn other_vhost<'a>(
    broker: &Broker,
    in_file: impl IntoIterator<Item = &'a str>,
) -> Error {
    Error::OtherVhost {
        in_url: broker.vhost().to_owned(),
        in_file: in_file.into_iter().map(str::to_owned).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_one_vhost_or_an_error() {
        let vhost = |url, file| {
            Rehop::new(url, file)
                .map(|it| it.broker().vhost().to_owned())
                .map_err(|it| it.to_string())
        };
        let (any, shop, two) = ("queues: {}", "vhost: shop", "vhost: shop\n---\nvhost: mail");
        for (url, file, expected) in [
            ("amqp://mq", any, "/"),
            ("amqp://mq/mail", any, "mail"),
            ("amqp://mq", shop, "shop"),
            ("amqp://mq/shop", shop, "shop"),
            ("amqp://mq/mail", two, "mail"),
        ] {
            assert_eq!(vhost(url, file).as_deref(), Ok(expected));
        }
        assert_eq!(
            vhost("amqp://app:secret@mq/mail", shop).unwrap_err(),
            "the URL leads to vhost \"mail\", but the topology is for shop; give both the same one"
        );
        assert!(vhost("amqp://mq/%2f", shop).is_err() && vhost("amqp://mq", two).is_err());
    }
}
