//! An OAuth 2 token in a file that something else keeps fresh.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rehop_core::encoding::decode;
use serde_json::Value;

/// A token must fit the frame of the handshake that carries it.
const MAX_BYTES: usize = 128 << 10;
const READ_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone)]
pub(crate) struct TokenFile(Arc<Path>);

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Token(String);

impl TokenFile {
    pub(crate) fn new(path: &Path) -> Self {
        Self(path.into())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn read(&self) -> io::Result<Token> {
        let file = decode(File::open(&self.0)?);
        Token::parse(&io::read_to_string(file.take(MAX_BYTES as u64 + 1))?)
    }

    /// What to do after the broker has refused this token.
    pub(crate) fn advice(&self, refused: &Token) -> String {
        let path = self.0.display();
        match refused.has_expired() {
            true => format!("the token in {path} has expired; write a fresh one there"),
            false => format!("check the audience, scopes and signing key of the token in {path}"),
        }
    }

    /// Hands each new token in the file to the broker, for as long as the connection is open.
    pub(crate) async fn refresh(self, connection: Weak<lapin::Connection>, mut current: Token) {
        let mut previous = None;
        let mut has_warned = false;
        loop {
            tokio::time::sleep(READ_INTERVAL).await;
            let Some(connection) = connection.upgrade().filter(|it| it.status().connected()) else {
                return;
            };
            // The broker closes the connection over a token that is half written, or has expired.
            let read = self.read().ok();
            let is_steady = std::mem::replace(&mut previous, read.clone()) == read;
            let path = self.0.display();
            match read.filter(|token| is_steady && *token != current && !token.has_expired()) {
                Some(token) => {
                    let updating =
                        connection.update_secret(token.secret().into(), "renewed".into());
                    if let Err(error) = updating.await {
                        tracing::warn!(%path, %error, "the broker did not take the new token");
                    }
                    (current, has_warned) = (token, false);
                }
                None if !has_warned && current.has_expired() => {
                    tracing::warn!(%path, "the token has expired, and the file holds no fresh one");
                    has_warned = true;
                }
                None => {}
            }
        }
    }
}

impl Token {
    pub(crate) fn parse(text: &str) -> io::Result<Self> {
        let token = text.trim();
        let problem = if token.is_empty() {
            "it is empty"
        } else if text.len() > MAX_BYTES
            || token.starts_with('{')
            || !token.bytes().all(|byte| byte.is_ascii_graphic())
        {
            "it must hold the access token alone, on one line"
        } else {
            return Ok(Self(token.to_owned()));
        };
        Err(io::Error::new(io::ErrorKind::InvalidData, problem))
    }

    pub(crate) fn secret(&self) -> &str {
        &self.0
    }

    /// The user, by the claims that RabbitMQ takes unless it is set to prefer others.
    pub(crate) fn subject(&self) -> Option<String> {
        let claims = self.claims()?;
        let name = claims["sub"].as_str().or(claims["client_id"].as_str());
        name.map(str::to_owned)
    }

    fn has_expired(&self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let expiry = self.claims().and_then(|claims| claims["exp"].as_f64());
        expiry.is_some_and(|expiry| expiry <= now.as_secs_f64())
    }

    /// The signature is for the broker to check.
    fn claims(&self) -> Option<Value> {
        let payload = self.0.split('.').nth(1)?.trim_end_matches('=');
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn jwt(claims: &str) -> Token {
        Token(format!("e30.{}.sig", BASE64_URL_SAFE_NO_PAD.encode(claims)))
    }

    #[test]
    fn a_file_holds_one_token_and_nothing_else() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}a.b.c\r\n").unwrap();
        assert_eq!(
            TokenFile::new(file.path()).read().unwrap().secret(),
            "a.b.c"
        );
        for text in [" \n", "Bearer a.b.c", "a.b.c\na.b.c", r#"{"t":"a.b.c"}"#] {
            let error = Token::parse(text).err().unwrap();
            assert!(!error.to_string().contains("a.b.c"));
        }
    }

    #[test]
    fn the_user_and_the_expiry_come_from_the_claims() {
        let old = jwt(r#"{"sub": "ann", "client_id": "shop", "exp": 1}"#);
        assert_eq!(
            (old.subject().unwrap(), old.has_expired()),
            ("ann".into(), true)
        );
        let new = jwt(r#"{"client_id": "shop", "exp": 99999999999}"#);
        assert_eq!(
            (new.subject().unwrap(), new.has_expired()),
            ("shop".into(), false)
        );
        for opaque in [jwt("[]"), Token("pass.word".into())] {
            assert_eq!((opaque.subject(), opaque.has_expired()), (None, false));
        }
    }
}
