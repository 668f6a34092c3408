use std::{fmt, path::PathBuf};

use hyper::{Uri, header::HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const QUEUE: &str = "{queue}";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const FORM: &str =
    "write http://HOST:PORT/PATH, https://HOST/PATH, unix:SOCKET or unix:SOCKET:/PATH";

/// Where one queue's messages are posted.
#[derive(Debug, PartialEq)]
pub(super) struct Address {
    pub(super) endpoint: Endpoint,
    pub(super) host: HeaderValue,
    /// The path and the query, which may hold a secret.
    pub(super) target: Uri,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Endpoint {
    Tcp(String, u16),
    Tls(String, u16),
    Unix(PathBuf),
}

impl Address {
    pub(super) fn parse(url: &str, queue: &str) -> Result<Self, &'static str> {
        let encoded = utf8_percent_encode(queue, RESERVED).to_string();
        let parse = |text: &str| {
            text.replace(QUEUE, &encoded)
                .parse::<Uri>()
                .map_err(|_| FORM)
        };
        if let Some(rest) = url.strip_prefix("unix:") {
            let (socket, target) = rest
                .find(":/")
                .map_or((rest, "/"), |at| (&rest[..at], &rest[at + 1..]));
            return Ok(Self {
                endpoint: Endpoint::Unix(
                    Some(socket)
                        .filter(|it| !it.is_empty())
                        .ok_or(FORM)?
                        .replace(QUEUE, queue)
                        .into(),
                ),
                host: HeaderValue::from_static("localhost"),
                target: parse(target)?,
            });
        }
        let url = parse(url)?;
        let authority = url.authority().ok_or(FORM)?;
        if authority.as_str().contains('@') {
            return Err("the URL cannot hold a login; pass --http-token-file");
        }
        let port = |usual| match authority.as_str() == authority.host() {
            true => Ok(usual),
            false => authority.port_u16().ok_or(FORM),
        };
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        let query = url
            .query()
            .map(|query| format!("?{query}"))
            .unwrap_or_default();
        Ok(Self {
            endpoint: match url.scheme_str().filter(|_| !host.is_empty()) {
                Some("http") => Endpoint::Tcp(host, port(80)?),
                Some("https") => Endpoint::Tls(host, port(443)?),
                _ => return Err(FORM),
            },
            host: authority.as_str().parse().map_err(|_| FORM)?,
            target: parse(&format!("{}{query}", url.path()))?,
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) | Self::Tls(host, port) => write!(f, "{host} port {port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queues_name_stays_one_segment() {
        for (url, expected) in [
            (
                "http://app/on/{queue}?q={queue}",
                "app port 80 /on/a%2Fb.c?q=a%2Fb.c",
            ),
            ("https://[::1]:8443?key=1", "::1 port 8443 /?key=1"),
            ("unix:app.sock", "app.sock /"),
            ("unix:/run/app.sock:/{queue}", "/run/app.sock /a%2Fb.c"),
        ] {
            let Address {
                endpoint, target, ..
            } = Address::parse(url, "a/b.c").unwrap();
            assert_eq!(format!("{endpoint} {target}"), expected);
        }
        for url in [
            "",
            "app:8000",
            "/path",
            "ftp://app",
            "http://app:99999",
            "http://:80",
            "http://a:b@app",
            "unix:",
            "http://app/a b",
        ] {
            assert!(Address::parse(url, "orders").is_err(), "{url}");
        }
    }
}
