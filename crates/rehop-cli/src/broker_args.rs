//! The flags that name a broker.

use std::path::PathBuf;

use rehop_broker::{Broker, Tls};

use crate::exit::{Error, Result};

// The URLs are plain strings here, since clap would repeat a value that it cannot parse.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Broker")]
pub(crate) struct BrokerArgs {
    /// The broker: amqp[s]://USER:PASSWORD@HOST:PORT/VHOST, or several with commas between them
    #[arg(long, env = "REHOP_URL", hide_env_values = true)]
    url: Option<String>,

    /// The management API, or several with commas between them; guessed only where the AMQP port is the standard one
    #[arg(
        long,
        env = "REHOP_MANAGEMENT_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    management_url: Option<String>,

    /// Log in with the OAuth 2 token in this file, which is read again whenever it changes
    #[arg(long, env = "REHOP_OAUTH_TOKEN_FILE", value_name = "FILE")]
    oauth_token_file: Option<PathBuf>,

    /// Also trust the certificate authorities in this PEM file
    #[arg(long, env = "REHOP_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// Present the client certificate in this PEM file
    #[arg(
        long,
        env = "REHOP_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,

    /// The client certificate's key, in an unencrypted PEM file
    #[arg(
        long,
        env = "REHOP_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
}

impl BrokerArgs {
    /// The broker, in the topology file's vhost where it names one, and otherwise in the URL's.
    pub(crate) fn broker(&self, vhost: Option<&str>) -> Result<Broker> {
        let url = self
            .url
            .as_deref()
            .filter(|url| !url.is_empty())
            .ok_or_else(|| {
                Error::usage("no broker is named")
                    .help("pass --url amqp://USER:PASSWORD@HOST/VHOST, or set REHOP_URL")
            })?;
        let mut broker =
            Broker::new(url).map_err(|error| Error::usage(format!("--url: {error}")))?;
        if let Some(vhost) = vhost {
            broker = broker.with_vhost(vhost)?;
        }
        if let Some(path) = &self.oauth_token_file {
            broker = broker.with_token_file(path);
        }
        Ok(broker.with_tls(self.tls()?))
    }

    /// The broker, in the vhost that a flag names, and otherwise in the URL's.
    pub(crate) fn broker_in(&self, vhost: Option<&str>) -> Result<Broker> {
        let broker = self.broker(None)?;
        Ok(match vhost {
            Some(vhost) => broker.with_vhost(vhost)?,
            None => broker,
        })
    }

    pub(crate) fn tls(&self) -> Result<Tls> {
        let mut tls = Tls::default();
        if let Some(ca) = &self.tls_ca {
            tls = tls.with_ca_file(ca)?;
        }
        if let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            tls = tls.with_identity_files(certificate, key)?;
        }
        Ok(tls)
    }

    /// The management API's address, as it was given.
    pub(crate) fn management_url(&self) -> Option<&str> {
        self.management_url.as_deref().filter(|url| !url.is_empty())
    }
}

impl std::fmt::Debug for BrokerArgs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BrokerArgs").finish_non_exhaustive()
    }
}
