//! A proxy that logs people in, and proves itself with a shared secret.

use axum::http::{HeaderMap, StatusCode, header};
use base64::{Engine, prelude::BASE64_STANDARD};
use subtle::ConstantTimeEq;

use super::{
    caller::Caller,
    grant::Grant,
    problem::{Problem, Result},
};

const SECRET: &str = "rehop-proxy-secret";
// No other header is read: a proxy passes on from the browser whatever it does not set itself.
const USER: &str = "x-forwarded-user";
const GROUPS: &str = "x-forwarded-groups";
const MAX_USER_BYTES: usize = 512;

pub(super) struct TrustedProxy {
    pub(super) secret: String,
    pub(super) grants: Vec<Grant>,
}

impl TrustedProxy {
    /// Whether the request has the secret, in its own header or as a basic-auth password.
    pub(super) fn has_sent(&self, headers: &HeaderMap) -> bool {
        let secret = self.secret.as_bytes();
        let is_secret = |given: &[u8]| bool::from(given.ct_eq(secret));
        let in_password = || {
            let authorization = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
            let (scheme, login) = authorization.split_once(' ')?;
            let login = BASE64_STANDARD.decode(login.trim()).ok()?;
            // A user's name may hold a colon too, so the password is taken from the end.
            let (user, password) = login.split_at(login.len().checked_sub(secret.len())?);
            Some(
                scheme.eq_ignore_ascii_case("basic") && user.ends_with(b":") && is_secret(password),
            )
        };
        headers
            .get(SECRET)
            .is_some_and(|it| is_secret(it.as_bytes()))
            || in_password() == Some(true)
    }

    /// For a request that the proxy has sent.
    pub(super) fn person(&self, headers: &HeaderMap) -> Result<Caller> {
        let texts = |name| (headers.get_all(name).iter()).map(|it| str::from_utf8(it.as_bytes()));
        // Of two, one may be the browser's.
        let user = match Vec::from_iter(texts(USER))[..] {
            [Ok(user)] if (1..=MAX_USER_BYTES).contains(&user.len()) => user,
            _ => {
                let text = "the proxy must name one user in X-Forwarded-User";
                return Err(Problem::new(StatusCode::UNAUTHORIZED, text));
            }
        };
        let groups = texts(GROUPS).flatten().flat_map(|list| list.split(','));
        let groups: Vec<_> = groups.map(str::trim).filter(|it| !it.is_empty()).collect();
        let grants = self.grants.iter().filter(|it| it.is_for(user, &groups));
        match Vec::from_iter(grants.cloned()) {
            none if none.is_empty() => Err(Problem::forbidden(format!(
                "{user} has no role here; whoever runs `rehop serve` can give one with --grant"
            ))),
            grants => Ok(Caller::new(Some(user.to_owned()), grants)),
        }
    }
}
