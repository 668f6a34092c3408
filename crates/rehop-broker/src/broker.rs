use std::{
    fmt,
    path::Path,
    str::FromStr,
    sync::{Arc, OnceLock, atomic::AtomicUsize},
};

use lapin::uri::{AMQPUri, SASLMechanism};
use rehop_core::MAX_NAME_BYTES;

use crate::{
    Tls,
    token::{Token, TokenFile},
};

/// A dead peer is noticed after two of these, in seconds. The broker's own default is 60.
const DEFAULT_HEARTBEAT: u16 = 20;

/// Where a broker is and how to log in: one URL, or one for each node of a cluster.
///
/// Neither `Display` nor `Debug` shows a password.
#[derive(Clone)]
pub struct Broker {
    /// Never empty, and all for one vhost.
    pub(crate) nodes: Vec<AMQPUri>,
    pub(crate) tls: Tls,
    pub(crate) token_file: Option<TokenFile>,
    /// The user that a certificate or a token stands for.
    pub(crate) identity: Arc<Identity>,
    pub(crate) last_good: Arc<AtomicUsize>,
    /// Otherwise the vhost is `/` only by default.
    names_vhost: bool,
}

#[derive(Default)]
pub(crate) struct Identity {
    pub(crate) from_broker: OnceLock<String>,
    from_token: OnceLock<String>,
}

/// Why a text names no broker. The text is not repeated, since it may hold a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddressError {
    /// It is not an AMQP URL.
    #[error(
        "not an AMQP URL ({0}); expected amqp://USER:PASSWORD@HOST:PORT/VHOST, with special characters percent-encoded"
    )]
    Malformed(String),
    /// The URLs name different vhosts.
    #[error("the URLs name different vhosts; give the same one in each")]
    MixedVhosts,
    /// The vhost's name does not fit the protocol.
    #[error("a vhost's name is 1 to {MAX_NAME_BYTES} bytes long")]
    VhostLength,
}

impl Broker {
    /// Reads one `amqp://` or `amqps://` URL, or several with commas between them.
    ///
    /// A URL with no vhost, or with only a slash after the host, means the vhost `/`.
    pub fn new(urls: &str) -> Result<Self, AddressError> {
        let parsed = split_urls(urls, ["amqp://", "amqps://"])
            .into_iter()
            .map(parse_url);
        let (nodes, named): (Vec<_>, Vec<_>) = parsed.collect::<Result<_, _>>()?;
        if nodes.iter().any(|node| node.vhost != nodes[0].vhost) {
            return Err(AddressError::MixedVhosts);
        }
        Ok(Self {
            nodes,
            tls: Tls::default(),
            token_file: None,
            identity: Arc::default(),
            last_good: Arc::default(),
            names_vhost: named.contains(&true),
        })
    }

    /// The same broker, in another vhost.
    pub fn with_vhost(mut self, vhost: &str) -> Result<Self, AddressError> {
        if !(1..=MAX_NAME_BYTES).contains(&vhost.len()) {
            return Err(AddressError::VhostLength);
        }
        for node in &mut self.nodes {
            vhost.clone_into(&mut node.vhost);
        }
        self.names_vhost = true;
        Ok(self)
    }

    /// The vhost, if the URL names one.
    #[doc(hidden)]
    pub fn named_vhost(&self) -> Option<&str> {
        self.names_vhost.then(|| self.vhost())
    }

    /// Warns if the URL names a vhost other than this one of a topology file, which wins.
    #[doc(hidden)]
    pub fn warn_of_other_vhost(&self, in_file: &str) {
        if let Some(in_url) = self.named_vhost().filter(|in_url| *in_url != in_file) {
            tracing::warn!(
                in_file,
                in_url,
                "the topology file and the URL name different vhosts; consumers and applies use the file's, senders and parking lots the URL's"
            );
        }
    }

    /// Uses these certificates on `amqps://` addresses.
    #[must_use]
    pub fn with_tls(self, tls: Tls) -> Self {
        Self {
            tls,
            identity: Arc::default(),
            ..self
        }
    }

    /// Logs in with the OAuth 2 token in this file, in place of the URL's user and password.
    ///
    /// The file is read for each new connection and each request to the management API. Whenever
    /// it gets a new token, each [`Connection`](crate::Connection) that is still held hands that to the broker.
    #[must_use]
    pub fn with_token_file(self, path: impl AsRef<Path>) -> Self {
        Self {
            token_file: Some(TokenFile::new(path.as_ref())),
            identity: Arc::default(),
            ..self
        }
    }

    /// The vhost.
    pub fn vhost(&self) -> &str {
        &self.nodes[0].vhost
    }

    /// The user that logs in: the URL's, or a token's subject. Only the broker knows whom a client
    /// certificate stands for, so that is `(client certificate)` until rehop has had to ask.
    pub fn username(&self) -> &str {
        if let Some(name) = self.identity.from_broker.get() {
            return name;
        }
        if self.logs_in_by_certificate() {
            return "(client certificate)";
        }
        let from_token = &self.identity.from_token;
        if from_token.get().is_none()
            && let Some(subject) = self.token_subject()
        {
            let _ = from_token.set(subject);
        }
        match (from_token.get(), &self.token_file) {
            (Some(subject), _) => subject,
            (None, Some(_)) => "(token)",
            (None, None) => &self.nodes[0].authority.userinfo.username,
        }
    }

    pub(crate) fn logs_in_by_certificate(&self) -> bool {
        self.token_file.is_none()
            && self.nodes[0].query.auth_mechanism == Some(SASLMechanism::External)
    }

    /// The URL's password can be a token too.
    pub(crate) fn token_subject(&self) -> Option<String> {
        let token = match &self.token_file {
            Some(file) => file.read(),
            None => Token::parse(&self.nodes[0].authority.userinfo.password),
        };
        token.ok()?.subject()
    }
}

impl FromStr for Broker {
    type Err = AddressError;

    fn from_str(urls: &str) -> Result<Self, AddressError> {
        Self::new(urls)
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.nodes.iter().map(address)).join(", "))
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Broker({self}, vhost {:?})", self.vhost())
    }
}

/// A node's address without its credentials.
pub(crate) fn address(node: &AMQPUri) -> String {
    let (host, port) = (&node.authority.host, node.authority.port);
    match host.contains(':') {
        true => format!("{}://[{host}]:{port}", node.scheme),
        false => format!("{}://{host}:{port}", node.scheme),
    }
}

/// Splits only at a comma that one of the schemes follows, since a password may hold one too.
pub(crate) fn split_urls<'a>(text: &'a str, schemes: [&str; 2]) -> Vec<&'a str> {
    let mut urls = Vec::new();
    let mut start = 0;
    for (comma, _) in text.match_indices(',') {
        let rest = text[comma + 1..].trim_start();
        if schemes.iter().any(|scheme| rest.starts_with(scheme)) {
            urls.push(text[start..comma].trim());
            start = comma + 1;
        }
    }
    urls.push(text[start..].trim());
    urls
}

/// Also says whether the URL names a vhost.
fn parse_url(url: &str) -> Result<(AMQPUri, bool), AddressError> {
    let malformed = |why: &str| AddressError::Malformed(why.to_owned());
    let rest = url
        .strip_prefix("amqp://")
        .or_else(|| url.strip_prefix("amqps://"));
    let rest = rest.ok_or_else(|| malformed("it does not start with amqp:// or amqps://"))?;
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    // Otherwise part of a password would be taken for the host and the vhost, and be printed.
    if path.contains('@') {
        return Err(malformed("an @ follows a /, ? or #"));
    }
    let host = authority.rsplit('@').next().unwrap_or_default();
    if host.is_empty() || host.starts_with(':') {
        return Err(malformed("it names no host"));
    }
    let mut node: AMQPUri = url.parse().map_err(AddressError::Malformed)?;
    let names_vhost = path.starts_with('/') && !node.vhost.is_empty();
    if node.vhost.is_empty() {
        node.vhost = "/".to_owned();
    }
    node.query.heartbeat.get_or_insert(DEFAULT_HEARTBEAT);
    Ok((node, names_vhost))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trailing_slash_means_the_default_vhost() {
        for url in ["amqp://mq", "amqp://mq/", "amqp://mq/%2f"] {
            assert_eq!(Broker::new(url).unwrap().vhost(), "/", "{url}");
        }
    }

    #[test]
    fn only_a_path_names_a_vhost() {
        for (url, named) in [
            ("amqp://mq", None),
            ("amqp://mq/", None),
            ("amqp://mq?heartbeat=5", None),
            ("amqp://mq/?heartbeat=5", None),
            ("amqp://mq/%2f", Some("/")),
            ("amqp://mq/shop", Some("shop")),
        ] {
            assert_eq!(Broker::new(url).unwrap().named_vhost(), named, "{url}");
        }
    }

    #[test]
    fn several_nodes_are_split_but_a_password_is_not() {
        let broker =
            Broker::new("amqp://app:se,cret@one/shop, amqps://app:se,cret@[::1]/shop").unwrap();
        assert_eq!(broker.to_string(), "amqp://one:5672, amqps://[::1]:5671");
        assert_eq!(broker.nodes[1].authority.userinfo.password, "se,cret");
        assert!(!format!("{broker:?}").contains("cret"));
        assert_eq!(
            Broker::new("amqp://one/a,amqp://two/b").unwrap_err(),
            AddressError::MixedVhosts
        );
    }

    #[test]
    fn a_broken_url_is_refused_without_its_password() {
        for url in [
            "",
            "app:secret@mq",
            "amqp://app:12/secret@mq",
            "amqp://app:secret",
            "amqp://app:secret@",
            "http://app:secret@mq",
        ] {
            let error = Broker::new(url).unwrap_err();
            assert!(!format!("{error} {error:?}").contains("secret"), "{url}");
        }
    }
}
