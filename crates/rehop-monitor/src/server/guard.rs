//! Who may ask for what.
//!
//! A token travels in a header and never in a cookie, so another site cannot borrow it. A proxy's
//! login is a cookie, and there it is the check of the origin that stops another site.

use std::net::{IpAddr, SocketAddr};

use axum::http::{HeaderMap, Method, StatusCode, Uri, header, uri::Authority};
use subtle::ConstantTimeEq;

use super::{
    caller::Caller,
    grant::{Grant, Role},
    problem::{Problem, Result},
    proxy::TrustedProxy,
};
use crate::Error;

const MAX_URI_BYTES: usize = 8 * 1024;

#[derive(Default)]
pub(super) struct Credentials {
    pub(super) token: Option<String>,
    pub(super) counts_token: Option<String>,
    pub(super) proxy: Option<TrustedProxy>,
}

pub(super) struct Guard {
    pub(super) token: Token,
    counts_token: Option<String>,
    proxy: Option<TrustedProxy>,
    pub(super) allows_writes: bool,
    hosts: Vec<String>,
}

pub(super) enum Token {
    None,
    /// Made up at the start, for a server on loopback. It does not close reading.
    ForWrites(String),
    ForAll(String),
}

impl Guard {
    pub(super) fn new(
        address: SocketAddr,
        credentials: Credentials,
        hosts: Vec<String>,
        allows_writes: bool,
    ) -> std::result::Result<Self, Error> {
        let is_fit = |token: &str| {
            (16..=512).contains(&token.len()) && token.bytes().all(|it| it.is_ascii_graphic())
        };
        let Credentials {
            token,
            counts_token,
            proxy,
        } = credentials;
        let secrets = token.iter().chain(&counts_token);
        let secrets: Vec<_> = secrets.chain(proxy.iter().map(|it| &it.secret)).collect();
        if !secrets.iter().all(|secret| is_fit(secret)) {
            return Err(Error::UnfitToken);
        }
        if (1..secrets.len()).any(|at| secrets[..at].contains(&secrets[at])) {
            return Err(Error::RepeatedSecret);
        }
        let token = match token {
            Some(token) => Token::ForAll(token),
            None if proxy.is_some() || counts_token.is_some() && !allows_writes => Token::None,
            None if !address.ip().to_canonical().is_loopback() => {
                return Err(Error::TokenNeeded(address));
            }
            None if allows_writes => Token::ForWrites(random_token()?),
            None => Token::None,
        };
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        match hosts
            .iter()
            .find(|host| host.is_empty() || !host.chars().all(is_in_name))
        {
            Some(host) => Err(Error::UnfitHost(host.clone())),
            None => Ok(Self {
                token,
                counts_token,
                proxy,
                allows_writes,
                hosts,
            }),
        }
    }

    /// For every request but a health probe.
    pub(super) fn check_address(&self, uri: &Uri, headers: &HeaderMap) -> Result<()> {
        if uri
            .path_and_query()
            .is_some_and(|it| it.as_str().len() > MAX_URI_BYTES)
        {
            return Err(Problem::new(
                StatusCode::URI_TOO_LONG,
                "the address is longer than 8 KiB",
            ));
        }
        // Another site can point a name of its own at this server, but not an IP address.
        let host =
            text(headers, header::HOST.as_str()).and_then(|host| host.parse::<Authority>().ok());
        let name = host.as_ref().map_or("", Authority::host);
        let is_known = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || self.is_listed(name);
        if is_known {
            return Ok(());
        }
        Err(Problem::forbidden(format!(
            "this server does not answer to the host {name:?}; start it with --allow-host"
        )))
    }

    /// For everything that holds data or changes it.
    pub(super) fn check_access(&self, method: &Method, headers: &HeaderMap) -> Result<Caller> {
        let is_write = !matches!(*method, Method::GET | Method::HEAD);
        if !self.is_same_origin(headers) {
            return Err(Problem::forbidden(
                "requests from another origin are refused",
            ));
        }
        let caller = match self.identify(headers)? {
            Some(caller) => caller,
            None if self.is_open() && !(is_write && self.allows_writes) => Caller::UNRESTRICTED,
            None => {
                let text = match self.proxy {
                    Some(_) => {
                        "the request has neither a token nor the proxy's secret; log in through the proxy"
                    }
                    None => {
                        "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`"
                    }
                };
                return Err(Problem::new(StatusCode::UNAUTHORIZED, text));
            }
        };
        if is_write && !self.allows_writes {
            return Err(Problem::forbidden(
                "this server is read-only; start it with --allow-writes",
            ));
        }
        Ok(caller)
    }

    /// Whether the request has either token.
    pub(super) fn has_token(&self, headers: &HeaderMap) -> bool {
        self.token_holder(headers).is_some()
    }

    fn identify(&self, headers: &HeaderMap) -> Result<Option<Caller>> {
        match self.proxy.as_ref().filter(|proxy| proxy.has_sent(headers)) {
            Some(proxy) => proxy.person(headers).map(Some),
            None => Ok(self.token_holder(headers)),
        }
    }

    fn token_holder(&self, headers: &HeaderMap) -> Option<Caller> {
        let (scheme, given) = text(headers, header::AUTHORIZATION.as_str())?.split_once(' ')?;
        let is_given = |token: &String| {
            scheme.eq_ignore_ascii_case("bearer")
                && bool::from(given.trim().as_bytes().ct_eq(token.as_bytes()))
        };
        match &self.token {
            Token::ForWrites(token) | Token::ForAll(token) if is_given(token) => {
                Some(Caller::UNRESTRICTED)
            }
            _ => (self.counts_token.as_ref().is_some_and(is_given))
                .then(|| Caller::new(None, vec![Grant::everywhere(Role::Counts)])),
        }
    }

    fn is_open(&self) -> bool {
        !matches!(self.token, Token::ForAll(_))
            && self.counts_token.is_none()
            && self.proxy.is_none()
    }

    /// A program sends neither header, and a browser cannot be made to lie in them.
    fn is_same_origin(&self, headers: &HeaderMap) -> bool {
        let site = text(headers, "sec-fetch-site");
        if site.is_some_and(|site| !matches!(site, "same-origin" | "none")) {
            return false;
        }
        let Some(origin) = headers.get(header::ORIGIN) else {
            return true;
        };
        let origin = origin
            .to_str()
            .ok()
            .and_then(|it| it.split_once("://")?.1.parse::<Authority>().ok());
        origin.is_some_and(|origin| {
            // A proxy may have rewritten the Host header.
            let is_proxied = site == Some("same-origin") && self.is_listed(origin.host());
            is_proxied || text(headers, header::HOST.as_str()).is_some_and(|host| origin == host)
        })
    }

    fn is_listed(&self, name: &str) -> bool {
        self.hosts
            .iter()
            .any(|host| host.eq_ignore_ascii_case(name))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// 128 random bits, in hex.
pub(super) fn random_token() -> std::result::Result<String, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|_| Error::NoRandomness)?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "0123456789abcdef";

    fn guard(address: &str, token: Option<&str>) -> std::result::Result<Guard, Error> {
        Guard::new(
            address.parse().unwrap(),
            Credentials {
                token: token.map(Into::into),
                ..Credentials::default()
            },
            vec!["rehop.example".into()],
            true,
        )
    }

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect()
    }

    #[test]
    fn only_loopback_does_without_a_token() {
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(
                matches!(guard(address, None), Err(Error::TokenNeeded(_))),
                "{address}"
            );
            assert!(guard(address, Some(TOKEN)).is_ok());
        }
        assert!(guard("[::1]:1", None).is_ok());
        for token in ["", "short", "0123456789 abcdef"] {
            assert!(matches!(
                guard("127.0.0.1:1", Some(token)),
                Err(Error::UnfitToken)
            ));
        }
    }

    #[test]
    fn a_token_for_counts_opens_no_way_to_write_and_closes_reading() {
        let guard = |address: &str, allows_writes| {
            let credentials = Credentials {
                counts_token: Some(TOKEN.into()),
                ..Credentials::default()
            };
            Guard::new(
                address.parse().unwrap(),
                credentials,
                Vec::new(),
                allows_writes,
            )
        };
        assert!(guard("0.0.0.0:1", false).is_ok());
        assert!(matches!(
            guard("0.0.0.0:1", true),
            Err(Error::TokenNeeded(_))
        ));
        let refused = guard("127.0.0.1:1", true)
            .unwrap()
            .check_access(&Method::GET, &headers(&[]));
        assert_eq!(refused.unwrap_err().0, StatusCode::UNAUTHORIZED);
    }

    #[test]
    fn a_name_must_be_listed_and_an_ip_address_need_not() {
        let guard = guard("127.0.0.1:1", None).unwrap();
        let passes = |host| {
            guard
                .check_address(&Uri::default(), &headers(&[("host", host)]))
                .is_ok()
        };
        assert_eq!(
            ["localhost:1", "[::1]:1", "192.0.2.1", "Rehop.Example:443"].map(passes),
            [true; 4]
        );
        assert_eq!(
            [
                "localhost.example",
                "127.0.0.1.example",
                "x.rehop.example",
                ""
            ]
            .map(passes),
            [false; 4]
        );
    }

    #[test]
    fn an_origin_must_be_this_servers_own() {
        let guard = guard("127.0.0.1:1", None).unwrap();
        for (origin, site, passes) in [
            ("http://localhost:1", Some("same-origin"), true),
            ("http://localhost:1", None, true),
            ("https://rehop.example", Some("same-origin"), true),
            ("https://rehop.example:8", Some("same-site"), false),
            ("http://localhost:2", None, false),
            ("null", None, false),
        ] {
            let mut all = vec![("host", "localhost:1"), ("origin", origin)];
            all.extend(site.map(|site| ("sec-fetch-site", site)));
            assert_eq!(guard.is_same_origin(&headers(&all)), passes, "{origin}");
        }
    }
}
