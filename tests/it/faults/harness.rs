//! Other tests prove nothing unless the harness's faults really happen.

use std::time::Duration;

use lapin::{Connection, ConnectionProperties};
use rehop_tests::{PrivateBroker, Vhost, persistent, table, text, until, within};

#[tokio::test]
async fn a_vhost_and_its_users_are_deleted_on_drop() {
    let vhost = Vhost::new().await;
    let user = format!("users/{}", vhost.user("", "", "", "").await.name);
    let management = vhost.management().clone();
    assert!(management.find("vhosts/{vhost}").await.is_some());
    assert!(management.find(&user).await.is_some());
    drop(vhost);
    assert!(management.find("vhosts/{vhost}").await.is_none());
    assert!(management.find(&user).await.is_none());
}

#[tokio::test]
async fn the_proxy_freezes_resumes_and_cuts() {
    let vhost = Vhost::new().await;
    let proxy = vhost.proxy().await;
    let connect = || Connection::connect(proxy.url(), ConnectionProperties::default());
    let connection = connect().await.unwrap();

    proxy.freeze();
    let mut opening = Box::pin(connection.create_channel());
    let frozen = tokio::time::timeout(Duration::from_millis(300), &mut opening).await;
    assert!(frozen.is_err());
    proxy.resume();
    within("a channel", opening).await.unwrap();

    proxy.refuse();
    until("the cut", async || !connection.status().connected()).await;
    assert!(within("a refusal", connect()).await.is_err());
}

#[tokio::test]
async fn a_private_broker_takes_its_settings_and_keeps_its_data_through_a_crash() {
    let plugins = ["rabbitmq_auth_mechanism_ssl"];
    let broker = PrivateBroker::with_plugins(&plugins, "cluster_name = private").await;
    let vhost = broker.vhost().await;
    assert_eq!(vhost.version(), Vhost::new().await.version());
    let running = broker.ctl(&["eval", "rabbit_plugins:active()."]).await;
    for plugin in [
        plugins[0],
        "rabbitmq_federation",
        "rabbitmq_random_exchange",
    ] {
        assert!(running.contains(plugin), "{running}");
    }
    assert_eq!(
        vhost.management().get("cluster-name").await["name"],
        "private"
    );
    let quorum = table([("x-queue-type", text("quorum"))]);
    vhost.declare_queue("kept", quorum).await;
    let bodies: Vec<_> = (0..1500).map(|n| n.to_string().into_bytes()).collect();
    let messages = bodies.iter().map(|body| (body, persistent()));
    vhost.publish_all("", "kept", messages).await;
    assert!(broker.ctl(&["list_vhosts"]).await.contains(vhost.name()));

    let connection = vhost.connection().await;
    broker.kill().await;
    until("the crash", async || !connection.status().connected()).await;
    broker.boot().await;

    vhost.wait_for_depth("kept", 1500).await;
    let drained = vhost.drain("kept").await;
    assert!(drained.iter().map(|message| &message.data).eq(&bodies));
    assert_eq!(vhost.depth("kept").await, 0);
}
