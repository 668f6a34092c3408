//! The real oauth2-proxy, with an OpenID provider on loopback that asks for no password.

use std::{collections::HashMap, sync::Arc, time::UNIX_EPOCH};

use axum::{
    Json, Router,
    extract::{Query, State},
    response::Html,
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use rcgen::{KeyPair, PKCS_ED25519, SigningKey};
use rehop_tests::{Cli, Port, Running, until};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

const CLIENT: &str = "rehop";

/// Each person's name and groups.
pub(super) type People = &'static [(&'static str, &'static [&'static str])];

pub(super) struct LoginProxy {
    pub(super) url: String,
    _process: Running,
    _port: Port,
    _provider: AbortOnDropHandle<()>,
}

struct Provider {
    issuer: String,
    key: KeyPair,
    people: People,
}

type Shared = State<Arc<Provider>>;
type Fields = HashMap<String, String>;

impl LoginProxy {
    /// Its login page has a link for each person, who is then `NAME@example.com`.
    pub(super) async fn start(upstream: &str, secret: &str, people: People) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(configuration))
            .route("/keys", get(keys))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .with_state(Arc::new(Provider {
                issuer: issuer.clone(),
                key: KeyPair::generate_for(&PKCS_ED25519).unwrap(),
                people,
            }));
        let provider = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });

        let port = Port::reserve().unwrap();
        let address = format!("127.0.0.1:{}", port.number());
        let process = Cli::program("oauth2-proxy")
            .env("NO_PROXY", "127.0.0.1")
            .args(["--http-address", &address, "--upstream", upstream])
            .args(["--provider", "oidc", "--oidc-issuer-url", &issuer])
            .args(["--client-id", CLIENT, "--client-secret", "unused"])
            .args([
                "--redirect-url",
                &format!("http://{address}/oauth2/callback"),
            ])
            .args(["--cookie-secret", "0123456789abcdef0123456789abcdef"])
            .args([
                "--cookie-secure=false",
                "--skip-provider-button",
                "--email-domain=*",
            ])
            .arg("--prefer-email-to-user")
            .env("OAUTH2_PROXY_BASIC_AUTH_PASSWORD", secret)
            .spawn();
        until("oauth2-proxy", async || port.is_open()).await;
        Self {
            url: format!("http://{address}/"),
            _process: process,
            _port: port,
            _provider: AbortOnDropHandle::new(provider),
        }
    }
}

async fn configuration(State(provider): Shared) -> Json<Value> {
    let issuer = &provider.issuer;
    Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "jwks_uri": format!("{issuer}/keys"),
        "id_token_signing_alg_values_supported": ["EdDSA"],
    }))
}

async fn keys(State(provider): Shared) -> Json<Value> {
    let key = BASE64.encode(provider.key.public_key_raw());
    Json(json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "x": key}]}))
}

async fn authorize(State(provider): Shared, Query(query): Query<Fields>) -> Html<String> {
    let link = |(name, _): &(&str, _)| {
        let answer = [("code", *name), ("state", &query["state"])];
        let back = Url::parse_with_params(&query["redirect_uri"], answer).unwrap();
        format!(r#"<p><a href="{back}">Log in as {name}</a>"#)
    };
    Html(provider.people.iter().map(link).collect())
}

async fn token(State(provider): Shared, body: String) -> Json<Value> {
    let form: Fields = url::form_urlencoded::parse(body.as_bytes())
        .into_owned()
        .collect();
    let mut people = provider.people.iter();
    let (name, groups) = people.find(|(name, _)| *name == form["code"]).unwrap();
    let claims = json!({
        "iss": provider.issuer,
        "aud": CLIENT,
        "sub": name,
        "exp": UNIX_EPOCH.elapsed().unwrap().as_secs() + 3_600,
        "email": format!("{name}@example.com"),
        "email_verified": true,
        "groups": groups,
    });
    let parts = [json!({"alg": "EdDSA"}), claims].map(|it| BASE64.encode(it.to_string()));
    let signed = parts.join(".");
    let signature = BASE64.encode(provider.key.sign(signed.as_bytes()).unwrap());
    Json(json!({
        "access_token": "unused",
        "token_type": "Bearer",
        "expires_in": 3_600,
        "id_token": format!("{signed}.{signature}"),
    }))
}
