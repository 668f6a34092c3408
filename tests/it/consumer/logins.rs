//! Tokens, and peers that are not RabbitMQ's AMQP.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rehop_broker::{ConnectError, Envelope, Sender};
use rehop_consumer::{Broker, Consumer, Error};
use rehop_tests::{PATIENCE, PrivateBroker, Vhost, until};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use super::support::{Calls, FILE, Service, Shop, audited_user};

/// As long as a block of SHA-256, so that HMAC takes it as it is.
const SIGNING_KEY: [u8; 64] = [7; 64];

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

fn token(expiry: u64) -> String {
    let scope = ["configure:*/*", "write:*/*", "read:*/*", "tag:management"]
        .map(|it| format!("rabbitmq.{it}"));
    let claims = json!({"sub": "ann", "aud": ["rabbitmq"], "exp": expiry, "scope": scope});
    let parts = [json!({"alg": "HS256", "kid": "one"}), claims];
    let signed = parts
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let signature = BASE64_URL_SAFE_NO_PAD.encode(hmac(signed.as_bytes()));
    format!("{signed}.{signature}\n")
}

fn hmac(text: &[u8]) -> Vec<u8> {
    let round = |pad: u8, text: &[u8]| {
        Sha256::digest([&SIGNING_KEY.map(|byte| byte ^ pad), text].concat()).to_vec()
    };
    round(0x5c, &round(0x36, text))
}

fn without_credentials(url: &str) -> String {
    let mut url = url::Url::parse(url).unwrap();
    url.set_password(None).unwrap();
    url.set_username("").unwrap();
    url.into()
}

#[tokio::test]
async fn a_token_from_a_file_serves_every_command_and_is_refreshed_on_open_connections() {
    let config = "auth_backends.1 = internal\nauth_backends.2 = rabbit_auth_backend_oauth2\n\
        auth_oauth2.resource_server_id = rabbitmq";
    let private = PrivateBroker::with_plugins(&["rabbitmq_auth_backend_oauth2"], config).await;
    // `rabbitmq.conf` cannot give a symmetric key.
    let key = r#"application:set_env(rabbitmq_auth_backend_oauth2, key_config, [{signing_keys,
        #{<<"one">> => {map, #{<<"kty">> => <<"oct">>, <<"alg">> => <<"HS256">>, <<"k">> => <<"KEY">>}}}}])."#;
    let key = key.replace("KEY", &BASE64_URL_SAFE_NO_PAD.encode(SIGNING_KEY));
    private.ctl(&["eval", &key]).await;
    let shop = Shop::within(private.vhost().await, "", "").await;
    let path = shop.write("token", token(now() + 3600));
    let (url, api) = (
        without_credentials(shop.url()),
        without_credentials(shop.management_url()),
    );
    let flags = [
        "--url",
        &url,
        "--management-url",
        &api,
        "--oauth-token-file",
        "token",
    ];
    let run = async |arguments: &[&str]| shop.cli(arguments).args(flags).run().await;

    run(&["apply", FILE]).await.success();
    run(&["export"]).await.success().says("orders");
    assert_eq!(audited_user(&shop, &flags).await, "ann");

    let expired = token(now() - 10);
    shop.write("token", &expired);
    for command in [&["publish", "--key", "orders"][..], &["export"]] {
        let refused = run(command).await.exits(1).says("has expired");
        assert!(!refused.stderr.contains(&expired[..40]));
    }
    shop.write("token", "");
    run(&["publish", "--key", "orders"])
        .await
        .exits(1)
        .says("it is empty");

    let proxy = shop.proxy().await;
    let broker = Broker::new(&without_credentials(proxy.url()))
        .unwrap()
        .with_token_file(&path);
    let expiry = now() + 8;
    shop.write("token", token(expiry));
    assert_eq!(broker.username(), "ann");
    let calls = Calls::default();
    let service = Service::on(broker.clone(), shop.orders(), calls.succeeding());
    let sender = Sender::new(broker, "test");
    let pass_one = async |count| {
        sender
            .send(Envelope::new("", "orders", "one"))
            .await
            .unwrap();
        calls.reach(count).await;
    };
    pass_one(1).await;
    shop.write("token", token(now() + 3600));
    until("the first token to expire", async || now() > expiry + 1).await;
    pass_one(2).await;
    assert_eq!(proxy.accepted(), 2, "a connection was opened again");
    proxy.cut();
    pass_one(3).await;
    service.stop().await;
}

#[tokio::test]
async fn a_port_that_speaks_another_protocol_is_named() {
    let vhost = Vhost::new().await;
    let with_tls = vhost.url().replacen("amqp", "amqps", 1);
    let error = Broker::new(&with_tls)
        .unwrap()
        .connect("test")
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("does not speak TLS"),
        "{error:?}"
    );

    let http = serve_greeting(b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec()).await;
    let error = http.connect("test").await.unwrap_err();
    assert!(error.to_string().contains("speaks HTTP"), "{error:?}");
}

#[tokio::test]
async fn lavinmq_is_refused_by_name_and_not_waited_for() {
    let long = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let properties = [b"\x07productS", &long(b"LavinMQ")[..]].concat();
    let start = [
        vec![0, 10, 0, 10, 0, 9],
        long(&properties),
        long(b"PLAIN"),
        long(b"en_US"),
    ];
    let broker = serve_greeting([vec![1, 0, 0], long(&start.concat()), vec![0xce]].concat()).await;

    let queue = rehop_consumer::Queue::new("orders", rehop_consumer::RetryPolicy::none());
    let consumer = Consumer::new(broker.clone()).wait_for_broker(Duration::MAX);
    let error = Service::start(consumer.queue(queue, Calls::default().succeeding()))
        .error()
        .await;
    assert!(
        matches!(error, Error::Connect(ConnectError::LavinMq { .. })),
        "{error:?}"
    );
    let sender = Sender::new(broker, "test").with_timeout(PATIENCE * 2);
    let sending = rehop_tests::within("the refusal", sender.send(Envelope::new("", "orders", "")));
    assert!(
        sending
            .await
            .unwrap_err()
            .to_string()
            .contains("is LavinMQ")
    );
}

/// A server that answers the protocol's header with these bytes.
async fn serve_greeting(greeting: Vec<u8>) -> Broker {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("amqp://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let _ = client.read_exact(&mut [0; 8]).await;
            let _ = client.write_all(&greeting).await;
            let _ = client.read_to_end(&mut Vec::new()).await;
        }
    });
    Broker::new(&url).unwrap()
}
