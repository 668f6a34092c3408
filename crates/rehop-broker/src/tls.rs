use std::{
    fmt,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use rehop_core::encoding::decode;

/// What to trust, and who to be, on `amqps://` and `https://` addresses.
///
/// The system's roots are always trusted, and the server's name is always checked.
#[derive(Clone, Default)]
pub struct Tls {
    pub(crate) ca_pem: Option<String>,
    pub(crate) identity: Option<Identity>,
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) certificate_pem: String,
    pub(crate) key_pem: String,
}

/// A certificate or key file cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TlsError {
    /// The file cannot be read as text.
    #[error("cannot read {} as a PEM file", path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The file lacks the expected PEM block.
    #[error("{} holds no {expected} in PEM form", path.display())]
    #[non_exhaustive]
    NotPem {
        /// The file.
        path: PathBuf,
        /// What it should hold.
        expected: &'static str,
    },
}

impl Tls {
    /// Also trusts the certificate authorities in this PEM text.
    #[must_use]
    pub fn with_ca_pem(self, pem: impl Into<String>) -> Self {
        Self {
            ca_pem: Some(pem.into()),
            ..self
        }
    }

    /// Presents this certificate chain and unencrypted key, both in PEM.
    #[must_use]
    pub fn with_identity_pem(self, certificate: impl Into<String>, key: impl Into<String>) -> Self {
        Self {
            identity: Some(Identity {
                certificate_pem: certificate.into(),
                key_pem: key.into(),
            }),
            ..self
        }
    }

    /// As [`with_ca_pem`](Self::with_ca_pem), from a file.
    pub fn with_ca_file(self, path: impl AsRef<Path>) -> Result<Self, TlsError> {
        Ok(self.with_ca_pem(read_certificate(path.as_ref())?))
    }

    /// As [`with_identity_pem`](Self::with_identity_pem), from files.
    pub fn with_identity_files(
        self,
        certificate: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Self, TlsError> {
        let key = read_pem(key.as_ref(), "PRIVATE KEY-----", "unencrypted private key")?;
        Ok(self.with_identity_pem(read_certificate(certificate.as_ref())?, key))
    }

    /// The authorities, and the certificate chain with its key.
    #[doc(hidden)]
    pub fn pem(&self) -> (Option<&str>, Option<(&str, &str)>) {
        let identity = self
            .identity
            .as_ref()
            .map(|it| (&*it.certificate_pem, &*it.key_pem));
        (self.ca_pem.as_deref(), identity)
    }

    pub(crate) fn for_amqp(&self) -> OwnedTLSConfig {
        OwnedTLSConfig {
            cert_chain: self.ca_pem.clone(),
            identity: self.identity.clone().map(|identity| OwnedIdentity::PKCS8 {
                pem: identity.certificate_pem.into_bytes(),
                key: identity.key_pem.into_bytes(),
            }),
        }
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls")
            .field("has_ca", &self.ca_pem.is_some())
            .field("has_identity", &self.identity.is_some())
            .finish()
    }
}

fn read_certificate(path: &Path) -> Result<String, TlsError> {
    read_pem(path, "-----BEGIN CERTIFICATE-----", "certificate")
}

fn read_pem(path: &Path, marker: &str, expected: &'static str) -> Result<String, TlsError> {
    let text = File::open(path).and_then(|file| io::read_to_string(decode(file)));
    let text = text.map_err(|source| TlsError::Read {
        path: path.into(),
        source,
    })?;
    if !text.contains(marker) || (marker.starts_with("PRIVATE") && text.contains("ENCRYPTED")) {
        return Err(TlsError::NotPem {
            path: path.into(),
            expected,
        });
    }
    Ok(text)
}
