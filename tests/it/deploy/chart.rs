//! The Helm chart and the example Job.

use std::os::unix::fs::symlink;

use rehop_tests::{Cli, Finished, Vhost, eventually, until};
use serde_json::{Value, json};

use super::{
    cluster::Cluster,
    in_repository,
    pod::{Pod, text},
    tool,
};

const DOCS: &str = include_str!("../../../docs/deployment.md");
const CHART: &str = "deploy/helm/rehop";
const TOKEN: &str = "0123456789abcdef-console";
const COUNTS_TOKEN: &str = "0123456789abcdef-counts";

const FIRST: &str = "queues: {orders: {type: classic, max_length: '${MOST}'}}";
const SECOND: &str =
    "queues: {orders: {type: classic, max_length: '${MOST}'}, mail: {type: classic}}";
const CONFLICTING: &str = "queues: {orders: {type: classic}}";

/// A cluster with the Secrets that the docs name.
async fn cluster_for(vhost: &Vhost) -> Cluster {
    let cluster = Cluster::start().await;
    let broker = json!({"REHOP_URL": vhost.url(), "REHOP_MANAGEMENT_URL": vhost.management_url()});
    for name in ["rehop-deployer", "rehop-monitor", "shipping-broker"] {
        cluster.create_secret(name, broker.clone()).await;
    }
    let tokens = json!({"token": TOKEN, "counts-token": COUNTS_TOKEN});
    cluster.create_secret("rehop-tokens", tokens).await;
    cluster
}

/// Runs a Helm command, and the hook's Job that it waits for. Gives what each said.
async fn release(cluster: &Cluster, helm: Cli) -> (Finished, Finished) {
    let mut helm = helm.spawn();
    let job = eventually("the hook's Job", async || {
        assert!(helm.is_running(), "Helm did not wait for a Job");
        let job = cluster.find("job/shop-rehop-apply").await?;
        job["status"]["conditions"].is_null().then_some(job)
    })
    .await;
    let applied = Pod::of(cluster, &job).await.run().await;
    (cluster.finish_job("shop-rehop-apply", applied.code == Some(0))).await;
    (helm.wait().await, applied)
}

/// The chart of a service, made of the template in the docs.
fn service_chart(vhost: &Vhost) -> std::path::PathBuf {
    let blocks = DOCS.split("```yaml\n").skip(1);
    let mut blocks = blocks.map(|rest| rest.split_once("```").unwrap().0);
    let template = blocks
        .find(|block| block.contains("rehop.sidecar"))
        .unwrap();
    let chart = vhost.folder().join("shipping");
    for folder in ["templates", "charts"] {
        std::fs::create_dir_all(chart.join(folder)).unwrap();
    }
    symlink(in_repository(CHART), chart.join("charts/rehop")).unwrap();
    let about = "{apiVersion: v2, name: shipping, version: 1.0.0, dependencies: [{name: rehop, version: '*'}]}";
    vhost.write("shipping/Chart.yaml", about);
    vhost.write("shipping/templates/deployment.yaml", template);
    chart
}

async fn status_of(url: &str, token: &str) -> u16 {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = client
        .get(url)
        .header("Host", "shop-rehop.default.svc:9470");
    let answer = request.bearer_auth(token).send().await;
    answer.map_or(0, |answer| answer.status().as_u16())
}

fn checksum(deployment: &Value) -> &str {
    text(&deployment["spec"]["template"]["metadata"]["annotations"]["checksum/rehop-topology"])
}

#[tokio::test]
async fn a_release_applies_its_topology_first_and_stops_at_a_conflict() {
    let vhost = Vhost::new().await;
    let cluster = cluster_for(&vhost).await;
    let has_queue = async |name: &str| {
        let path = format!("queues/{{vhost}}/{name}");
        vhost.management().find(&path).await.is_some()
    };
    let monitors = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
        "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced",
            "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema":
                {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]},
    });
    cluster.create(monitors).await;
    let chart = service_chart(&vhost);
    let upgrade = |topology: &str, scrape: &str| {
        let values = json!({"rehop": {
            "image": {"repository": "rehop"},
            "topology": {"shop": topology},
            "variables": {"MOST": 5_000_000},
            "serve": {"scrape": scrape},
        }});
        let helm = cluster
            .helm("upgrade --install shop --values -")
            .arg(&chart);
        helm.stdin(values.to_string())
    };

    let (helm, applied) = release(&cluster, upgrade(FIRST, "annotations")).await;
    applied.success();
    // The API server names the containers that are not locked down.
    let warnings = helm.success().stderr.replace('\\', "");
    let is_named = |container| warnings.contains(&format!("\"{container}\""));
    let named = ["shipping", "apply", "serve", "rehop"].map(is_named);
    assert_eq!(named, [true, false, false, false], "{warnings}");
    assert!(has_queue("orders.parked").await && !has_queue("mail").await);
    let before = cluster.get("deployment/shop-rehop").await;
    let annotations = &before["spec"]["template"]["metadata"]["annotations"];
    assert_eq!(annotations["prometheus.io/port"], "9470");

    let (helm, applied) = release(&cluster, upgrade(SECOND, "serviceMonitor")).await;
    applied.success();
    helm.success();
    assert!(has_queue("mail").await);
    let serve = cluster.get("deployment/shop-rehop").await;
    assert_ne!(checksum(&serve), checksum(&before));

    let (helm, applied) = release(&cluster, upgrade(CONFLICTING, "none")).await;
    applied.exits(1).says("differs from the file");
    helm.exits(1).says("pre-upgrade hooks failed");
    let files = cluster.get("configmap/shop-rehop-topology").await;
    assert_eq!(files["data"]["shop.yaml"], SECOND);

    let pod = Pod::of(&cluster, &serve).await;
    let _serving = pod.command("serve").await.spawn();
    let url = |path: &str| format!("http://127.0.0.1:{}{path}", pod.port);
    let probe = &serve["spec"]["template"]["spec"]["containers"][0]["readinessProbe"];
    until("`serve` to be ready", async || {
        status_of(&url(text(&probe["httpGet"]["path"])), "").await == 200
    })
    .await;
    let monitor = cluster.get("servicemonitor/shop-rehop").await;
    let endpoint = &monitor["spec"]["endpoints"][0];
    assert_eq!(
        endpoint["authorization"]["credentials"],
        json!({"name": "rehop-tokens", "key": "counts-token"})
    );
    let metrics = url(text(&endpoint["path"]));
    until("a scrape", async || {
        status_of(&metrics, COUNTS_TOKEN).await == 200
    })
    .await;
    assert_eq!(status_of(&metrics, "").await, 401);

    let mut shipping = cluster.get("deployment/shipping").await;
    assert_eq!(checksum(&shipping), checksum(&serve));
    let service = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = service.local_addr().unwrap().to_string();
    shipping =
        serde_json::from_str(&shipping.to_string().replace("127.0.0.1:8000", &address)).unwrap();
    let refusing =
        axum::Router::new().fallback(async || axum::http::StatusCode::UNPROCESSABLE_ENTITY);
    tokio::spawn(axum::serve(service, refusing).into_future());
    let pod = Pod::of(&cluster, &shipping).await;
    let _consuming = pod.command("rehop").await.spawn();
    vhost.publish("", "orders", "tea").await;
    vhost.wait_for_depth("orders.parked", 1).await;

    // The example Job shares the cluster, whose start takes most of the time.
    let files = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "rehop-topology"},
        "data": {"topology.yaml": "queues: {bills: {type: classic}}"}});
    cluster.create(files).await;
    let apply = cluster
        .kubectl("apply -f")
        .arg(in_repository("deploy/kubernetes-job.yaml"));
    apply.run().await.success();
    let job = cluster.get("job/rehop-apply").await;
    Pod::of(&cluster, &job).await.run().await.success();
    assert!(has_queue("bills").await);
}

#[tokio::test]
async fn the_chart_refuses_values_that_would_leak_a_password_or_lose_an_archive() {
    let home = tempfile::tempdir().unwrap();
    let template = |values: &str| {
        let helm = tool("helm", home.path())
            .arg("template")
            .arg(in_repository(CHART));
        helm.args([
            "--set",
            "image.repository=rehop,topology.shop=x",
            "--set",
            values,
        ])
        .run()
    };
    for (values, expected) in [
        ("image.repository=", "set image.repository"),
        ("apply.password=x", "password"),
        ("variables.REHOP_URL=x", "put REHOP_URL in the Secret"),
        ("apply.args={--url,amqp://u:p@mq}", "put it in the Secret"),
        ("serve.allowWrites=true", "writes need serve.claim"),
        ("serve.args={--allow-writes}", "writes need serve.claim"),
        ("tls.clientCertificate=true", "needs tls.secret"),
    ] {
        template(values).await.exits(1).says(expected);
    }
    let with_writes = template("serve.allowWrites=true,serve.claim=state").await;
    with_writes
        .success()
        .says("--allow-writes")
        .says("claimName: \"state\"");
}
