//! Choosing where the broker comes from.

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use super::compose::IMAGE;
use super::{Compose, Docker, Endpoints, Installation, Native, Series, URL};
use crate::process::variable;

/// Where a broker may come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Source {
    /// The one in REHOP_TEST_URL, else the installation in REHOP_TEST_RABBITMQ, else Docker, else native
    Auto,
    /// docker-compose.yml; REHOP_RABBITMQ_IMAGE overrides the image
    Docker,
    /// A throwaway process: from REHOP_TEST_RABBITMQ, or installed through micromamba or apt
    Native,
}

/// A broker to work against. One that was started here goes when this is dropped.
pub(crate) enum Chosen {
    Given(Endpoints),
    Docker(Compose),
    Native(Box<Native>),
}

impl Source {
    /// Finds or starts a broker, and says which.
    pub(crate) fn choose(self, series: Option<Series>) -> Result<Chosen> {
        if self == Self::Auto
            && let Some(endpoints) = Endpoints::from_environment()?
        {
            if let Some(series) = series {
                bail!(
                    "{URL} names a broker, so {series} cannot be chosen: unset it, or add `--broker native`"
                );
            }
            eprintln!("broker: the one that {URL} names");
            return Ok(Chosen::Given(endpoints));
        }
        if self == Self::Docker || (self == Self::Auto && Installation::named(series)?.is_none()) {
            let overridden = variable(IMAGE).is_some();
            ensure!(
                !overridden || series.is_none(),
                "{IMAGE} decides the version: unset it, or leave out `--rabbitmq`"
            );
            match Docker::find().and_then(|docker| Ok((docker, docker.image(series)?))) {
                Ok((docker, image)) => {
                    eprintln!("broker: {image}, through docker-compose.yml");
                    return Ok(Chosen::Docker(docker.single(&image)?));
                }
                Err(error) if self == Self::Docker || overridden => {
                    return Err(error.context(
                        "cannot use Docker (`cargo xtask stand-in` builds an image without a registry)",
                    ));
                }
                Err(error) => eprintln!("not using Docker: {error:#}"),
            }
        }
        let installation = Installation::of(series)?;
        eprintln!("broker: RabbitMQ {}, native", installation.version());
        Ok(Chosen::Native(Box::new(Native::start(installation, "")?)))
    }
}

impl Chosen {
    pub(crate) fn endpoints(&self) -> Endpoints {
        match self {
            Self::Given(endpoints) => endpoints.clone(),
            Self::Docker(compose) => compose.nodes()[0].endpoints(),
            Self::Native(native) => native.endpoints(),
        }
    }
}
