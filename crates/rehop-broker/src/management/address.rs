//! Where the API is, and who logs in.

use std::fmt;

use lapin::uri::{AMQPScheme, AMQPUri};
use percent_encoding::percent_decode_str;
use url::Url;

use super::{ManagementError, Result};
use crate::{Broker, broker::split_urls, token::TokenFile};

pub(super) struct Address {
    /// Without credentials, and without a slash or `/api` at the end.
    pub(super) base: String,
    pub(super) url: Url,
    pub(super) guessed: bool,
    pub(super) login: Login,
}

pub(super) enum Login {
    Password { user: String, password: String },
    Token(TokenFile),
}

impl Address {
    /// The addresses that were given, or else one for each node that allows a guess. Never none.
    pub(super) fn resolve(broker: &Broker, given: Option<&str>) -> Result<Vec<Self>> {
        if let Some(urls) = given {
            let at = |url| Ok(Self::new(&parse(url)?, broker, &broker.nodes[0], false));
            return split_urls(urls, ["http://", "https://"])
                .into_iter()
                .map(at)
                .collect();
        }
        let mut addresses = Vec::new();
        for node in &broker.nodes {
            if let Some(url) = guess(node) {
                addresses.push(Self::new(&parse(&url)?, broker, node, true));
            }
        }
        match addresses.is_empty() {
            true => Err(ManagementError::NoAddress {
                port: broker.nodes[0].authority.port,
            }),
            false => Ok(addresses),
        }
    }

    fn new(url: &Url, broker: &Broker, node: &AMQPUri, guessed: bool) -> Self {
        let login = match (url.username(), url.password(), &broker.token_file) {
            ("", None, Some(file)) => Login::Token(file.clone()),
            ("", None, None) => Login::Password {
                user: node.authority.userinfo.username.clone(),
                password: node.authority.userinfo.password.clone(),
            },
            (user, password, _) => Login::Password {
                user: decode(user),
                password: decode(password.unwrap_or_default()),
            },
        };
        let path = url.path().trim_end_matches('/');
        let prefix = path.strip_suffix("/api").unwrap_or(path);
        Self {
            base: format!("{}{prefix}", url.origin().ascii_serialization()),
            url: url.clone(),
            guessed,
            login,
        }
    }

    pub(super) fn user(&self) -> String {
        match &self.login {
            Login::Password { user, .. } => user.clone(),
            Login::Token(file) => {
                let subject = file.read().ok().and_then(|token| token.subject());
                subject.unwrap_or_else(|| "(token)".to_owned())
            }
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} as {:?}", self.base, self.user())
    }
}

/// Behind any other AMQP port, the standard HTTP port may well be another broker's.
fn guess(node: &AMQPUri) -> Option<String> {
    let (scheme, port) = match (&node.scheme, node.authority.port) {
        (AMQPScheme::AMQP, 5672) => ("http", 15672),
        (AMQPScheme::AMQPS, 5671) => ("https", 15671),
        _ => return None,
    };
    Some(match node.authority.host.trim_matches(['[', ']']) {
        host if host.contains(':') => format!("{scheme}://[{host}]:{port}"),
        host => format!("{scheme}://{host}:{port}"),
    })
}

fn parse(text: &str) -> Result<Url> {
    let invalid = |reason: &str| ManagementError::InvalidAddress {
        reason: reason.to_owned(),
    };
    let url = Url::parse(text.trim()).map_err(|error| invalid(&error.to_string()))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(invalid("it does not start with http:// or https://"));
    }
    // An unencoded `/`, `?` or `#` in a password would turn its start into the port, and print it.
    let after_host = [Some(url.path()), url.query(), url.fragment()];
    if after_host.iter().flatten().any(|part| part.contains('@')) {
        return Err(invalid(
            "special characters in the password must be percent-encoded",
        ));
    }
    if url.host_str().is_some_and(|host| host.contains(',')) || url.path().contains(',') {
        return Err(invalid(
            "each of several addresses must start with http:// or https://",
        ));
    }
    Ok(url)
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(amqp: &str, given: Option<&str>) -> Result<Address> {
        Ok(Address::resolve(&Broker::new(amqp).unwrap(), given)?.remove(0))
    }

    #[test]
    fn several_addresses_are_given_or_guessed() {
        let all = |amqp, given| {
            let addresses = Address::resolve(&Broker::new(amqp).unwrap(), given).unwrap();
            format!("{addresses:?}")
        };
        assert_eq!(
            all(
                "amqp://app:p@mq",
                Some("http://admin:a,b@one:1, https://two/mq")
            ),
            r#"[http://one:1 as "admin", https://two/mq as "app"]"#
        );
        assert_eq!(
            all("amqp://a:p@odd:1,amqp://b:p@one,amqps://c:p@two", None),
            r#"[http://one:15672 as "b", https://two:15671 as "c"]"#
        );
        assert!(resolve("amqp://mq", Some("http://one,two")).is_err());
    }

    #[test]
    fn the_address_is_guessed_only_behind_a_standard_port() {
        for (amqp, http) in [
            ("amqp://u:p@mq.test/shop", "http://mq.test:15672"),
            ("amqps://u:p@mq.test", "https://mq.test:15671"),
            ("amqp://u:p@[::1]:5672", "http://[::1]:15672"),
        ] {
            assert_eq!(resolve(amqp, None).unwrap().base, http);
        }
        let other = resolve("amqp://u:p@mq.test:5673", None);
        assert!(matches!(other, Err(ManagementError::NoAddress { .. })));
    }

    #[test]
    fn an_address_is_taken_as_people_paste_it() {
        for given in ["/mq", "/mq/", "/mq/api/", "/mq/#/queues"] {
            let url = format!(" https://mq.test{given}\n");
            let address = resolve("amqp://mq.test", Some(&url)).unwrap();
            assert_eq!(address.base, "https://mq.test/mq");
        }
    }

    #[test]
    fn credentials_of_its_own_beat_the_brokers() {
        let login = |given| {
            let address = resolve("amqp://app:one@mq.test", Some(given)).unwrap();
            match address.login {
                Login::Password { user, password } => format!("{user}:{password}"),
                Login::Token(_) => unreachable!(),
            }
        };
        assert_eq!(login("http://mq.test"), "app:one");
        assert_eq!(login("http://admin:t%2Fwo@mq.test"), "admin:t/wo");
    }

    #[test]
    fn no_password_is_shown() {
        for given in [
            "http://admin:7531@mq.test",
            "http://admin:7531/x@mq.test",
            "http://admin:7531#x@mq.test",
            "admin:7531@mq.test",
            "http://admin:7531@",
        ] {
            let shown = format!("{:?}", resolve("amqp://app:7531@mq.test", Some(given)));
            assert!(!shown.contains("7531"), "{shown}");
        }
    }
}
