use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rehop_consumer::{Broker, Tls};
use rehop_tests::{Port, PrivateBroker, until};
use serde_json::json;

use super::support::{Shop, audited_user};

#[tokio::test]
async fn mutual_tls_works_with_a_private_authority() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let mut params = CertificateParams::new([]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    std::fs::write(path("ca.pem"), authority.pem()).unwrap();
    for name in ["server", "client"] {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        std::fs::write(
            path(&format!("{name}.pem")),
            params.signed_by(&key, &authority).unwrap().pem(),
        )
        .unwrap();
        std::fs::write(path(&format!("{name}.key")), key.serialize_pem()).unwrap();
    }
    let port = Port::reserve().unwrap();
    let broker = PrivateBroker::with_plugins(&["rabbitmq_auth_mechanism_ssl"], &format!(
        "listeners.ssl.1 = 127.0.0.1:{}\nssl_options.cacertfile = {}\nssl_options.certfile = {}\nssl_options.keyfile = {}\n\
         ssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true\n\
         auth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = EXTERNAL\nssl_cert_login_from = common_name",
        port.number(), path("ca.pem"), path("server.pem"), path("server.key"),
    ))
    .await;
    let shop = Shop::within(broker.vhost().await, "", "").await;
    let mut url = url::Url::parse(&shop.url().replacen("amqp", "amqps", 1)).unwrap();
    url.set_port(Some(port.number())).unwrap();

    let connects = async |tls| {
        Broker::new(url.as_str())
            .unwrap()
            .with_tls(tls)
            .connect("test")
            .await
            .is_ok()
    };
    let trusting = Tls::default().with_ca_file(path("ca.pem")).unwrap();
    let identify = |tls: Tls| {
        tls.with_identity_files(path("client.pem"), path("client.key"))
            .unwrap()
    };
    assert!(connects(identify(trusting.clone())).await);
    let pem = |name| std::fs::read_to_string(path(name)).unwrap();
    let from_text = Tls::default()
        .with_ca_pem(pem("ca.pem"))
        .with_identity_pem(pem("client.pem"), pem("client.key"));
    assert!(connects(from_text).await);
    assert!(
        !connects(trusting).await,
        "the broker must ask for a certificate"
    );
    assert!(
        !connects(identify(Tls::default())).await,
        "the client must check the broker's"
    );

    shop.order("one").await;
    let flags = [
        "--url",
        url.as_str(),
        "--tls-ca",
        &path("ca.pem"),
        "--tls-cert",
        &path("client.pem"),
        "--tls-key",
        &path("client.key"),
    ];
    let consumer = shop.consume(&flags, "exit 65").spawn();
    until("the park", async || shop.depth("orders.parked").await == 1).await;
    consumer.terminate().await.success();

    let plain = Broker::new(&url.as_str().replacen("amqps", "amqp", 1)).unwrap();
    let error = plain.connect("test").await.unwrap_err();
    assert!(error.to_string().contains("write amqps://"), "{error:?}");

    let api = shop.management();
    api.put("users/client", json!({"password_hash": "", "tags": ""}))
        .await;
    let everything = json!({"configure": ".*", "write": ".*", "read": ".*"});
    api.put("permissions/{vhost}/client", everything).await;
    let external = format!(
        "amqps://127.0.0.1:{}/{}?auth_mechanism=external",
        port.number(),
        shop.name()
    );
    let flags = [&["--url", &external], &flags[2..]].concat();
    assert_eq!(audited_user(&shop, &flags).await, "client");
}
