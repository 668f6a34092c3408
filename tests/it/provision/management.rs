//! The management API's client.

use rehop_broker::management::{Management, ManagementError};
use rehop_tests::{Proxy, Vhost, eventually};

use super::support::*;

#[tokio::test]
async fn counts_arrive_with_the_statistics() {
    let vhost = Vhost::new().await;
    apply(&vhost, "queues: {'a/ö %': {}}").await;
    publish_numbers(&vhost, "", "a/ö %", 0..3).await;
    let channel = vhost.channel().await;
    channel.basic_qos(1, Default::default()).await.unwrap();
    let consuming = channel.basic_consume(
        "a/ö %".into(),
        "".into(),
        Default::default(),
        Default::default(),
    );
    let _holder = consuming.await.unwrap();

    let api = api(&vhost);
    let listed = eventually("the counts", async || {
        let queue = api.queues().await.unwrap().remove(0);
        let counts = [
            queue.ready,
            queue.unacked,
            queue.pending_dead_letters,
            queue.consumers,
        ];
        (counts == [2, 1, 0, 1].map(Some) && queue.traffic.published == Some(3)).then_some(queue)
    });
    assert_eq!(listed.await.effective_policy, Some(Default::default()));
    assert_eq!(api.queue("a/ö %").await.unwrap().unwrap().unacked, Some(1));
    assert!(api.queue("a").await.unwrap().is_none());
}

#[tokio::test]
async fn more_queues_than_a_page_holds_are_all_listed() {
    let vhost = Vhost::new().await;
    let queues: String = (0..510).map(|n| format!("  q{n:03}: {{}}\n")).collect();
    apply(
        &vhost,
        &format!("defaults: {{type: classic, parking: false}}\nqueues:\n{queues}"),
    )
    .await;
    let listed = api(&vhost).queues().await.unwrap();
    let names: Vec<_> = listed.into_iter().map(|queue| queue.name).collect();
    assert_eq!(
        names,
        (0..510).map(|n| format!("q{n:03}")).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn each_way_of_failing_has_its_own_error() {
    let (vhost, other) = (Vhost::new().await, Vhost::new().await);
    let user = vhost.user("management", "", "", "").await;
    let at = |url: &str| Management::new(&vhost.broker(), Some(url)).unwrap();

    let missing = api(&vhost)
        .with_vhost(&format!("{}-not", vhost.name()))
        .queues()
        .await;
    assert!(
        matches!(missing, Err(ManagementError::NoVhost { .. })),
        "{missing:?}"
    );
    let closed = at(&user.management_url)
        .with_vhost(other.name())
        .queues()
        .await;
    assert!(
        matches!(closed, Err(ManagementError::Forbidden { .. })),
        "{closed:?}"
    );
    let unseen = at(&user.management_url).with_vhost(other.name());
    let unseen = unseen.queue("orders").await;
    assert!(
        matches!(unseen, Err(ManagementError::Forbidden { .. })),
        "{unseen:?}"
    );
    assert!(
        at(&user.management_url)
            .queue("orders")
            .await
            .unwrap()
            .is_none()
    );
    let wrong = at(&user.management_url.replace(&user.password, "wrong"))
        .overview()
        .await;
    assert!(
        matches!(wrong, Err(ManagementError::LoginRefused { .. })),
        "{wrong:?}"
    );
    let beside = at(&format!(
        "{}/js",
        vhost.management_url().trim_end_matches('/')
    ))
    .overview()
    .await;
    assert!(
        matches!(beside, Err(ManagementError::NotTheApi { .. })),
        "{beside:?}"
    );
}

#[tokio::test]
async fn reads_and_writes_go_to_the_next_node_while_one_is_down() {
    let vhost = Vhost::new().await;
    let (one, two) = (
        Proxy::to(vhost.management_url()).await,
        Proxy::to(vhost.management_url()).await,
    );
    let both = format!("{},{}", one.url(), two.url());
    let api = Management::new(&vhost.broker(), Some(&both)).unwrap();
    assert!(api.policies().await.unwrap().is_empty());
    assert_eq!(two.accepted(), 0);

    one.refuse();
    vhost.write("t.yaml", "queues: {orders: {attach: policy}}");
    let applying = vhost
        .cli(&["apply", "t.yaml"])
        .env("REHOP_MANAGEMENT_URL", &both);
    applying.run().await.success();
    let policy = api.policies().await.unwrap().remove(0);

    one.resume();
    two.refuse();
    api.delete_policy(&policy.name).await.unwrap();
    assert!(api.policies().await.unwrap().is_empty());

    one.refuse();
    let error = api
        .put_policy(&policy.name, &policy.object)
        .await
        .unwrap_err();
    assert!(
        error.is_unavailable() && error.to_string().matches("http://").count() == 2,
        "{error}"
    );
}

/// A node of the cluster with this name, which answers reads, and hangs up on writes.
async fn stand_in(cluster: &str) -> String {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let overview = serde_json::json!({"cluster_name": cluster}).to_string();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut request = [0; 4096];
            let _ = client.read(&mut request).await;
            let body = if request.starts_with(b"GET /api/overview") {
                &overview
            } else {
                "[]"
            };
            if request.starts_with(b"GET") {
                let answer = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}");
                let _ = client.write_all(answer.as_bytes()).await;
            }
        }
    });
    url
}

#[tokio::test]
async fn neither_an_unanswered_write_nor_another_cluster_is_failed_over_to() {
    let vhost = Vhost::new().await;
    let real = Proxy::to(vhost.management_url()).await;
    let cluster = api(&vhost).overview().await.unwrap().cluster_name;
    let at = |urls: String| Management::new(&vhost.broker(), Some(&urls)).unwrap();

    let unanswering = at(format!("{},{}", stand_in(&cluster).await, real.url()));
    let error = unanswering.delete_policy("any").await.unwrap_err();
    assert!(
        matches!(error, ManagementError::Unreachable { .. }),
        "{error}"
    );
    assert_eq!(real.accepted(), 0);

    let mixed = at(format!(
        "{},{}",
        real.url(),
        stand_in("rabbit@elsewhere").await
    ));
    mixed.policies().await.unwrap();
    real.refuse();
    let error = mixed.policies().await.unwrap_err();
    assert!(
        matches!(error, ManagementError::MixedClusters { .. }),
        "{error}"
    );
}

#[tokio::test]
async fn removing_a_binding_that_has_gone_is_no_error() {
    let vhost = Vhost::new().await;
    vhost.declare_queue("q", Default::default()).await;
    let arguments = rehop_tests::table([("a", rehop_tests::text("b"))]);
    super::support::bind(&vhost, "amq.headers", "q", "", arguments).await;
    let api = super::support::api(&vhost);
    let listed = api.bindings_to_queue("q").await.unwrap();
    for _ in 0..2 {
        api.unbind(&listed[0]).await.unwrap();
    }
    assert!(api.bindings_to_queue("q").await.unwrap().is_empty());
}
