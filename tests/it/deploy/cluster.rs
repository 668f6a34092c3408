//! A Kubernetes API server and its etcd on loopback, with no controller and no node.

use std::fs;

use rcgen::KeyPair;
use rehop_tests::{Cli, Port, Running, until};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::tool;

pub(super) struct Cluster {
    _servers: [Running; 2],
    _ports: [Port; 3],
    home: TempDir,
}

impl Cluster {
    pub(super) async fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        let write = |name: &str, text: String| fs::write(home.path().join(name), text).unwrap();
        let ports = [(); 3].map(|()| Port::reserve().unwrap());
        let [client, peer] = [0, 1].map(|at| format!("http://127.0.0.1:{}", ports[at]));
        let etcd = tool("etcd", home.path()).args([
            format!("--listen-client-urls={client}"),
            format!("--advertise-client-urls={client}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ]);

        let (key, token) = (KeyPair::generate().unwrap(), fastrand::u128(..));
        write("accounts.key", key.serialize_pem());
        write("accounts.pub", key.public_key_pem());
        write("tokens.csv", format!("{token},test,test,system:masters\n"));
        let api_server = tool("kube-apiserver", home.path()).args([
            &format!("--etcd-servers={client}"),
            &format!("--secure-port={}", ports[2]),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=test",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-key-file=accounts.pub",
        ]);
        let config = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "users": [{"name": "test", "user": {"token": token.to_string()}}],
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://127.0.0.1:{}", ports[2]),
                "certificate-authority": "apiserver.crt",
            }}],
        });
        write("kubeconfig", config.to_string());

        let mut servers = [etcd.spawn(), api_server.spawn()];
        until("the API server's port", async || {
            assert!(servers.iter_mut().all(Running::is_running));
            ports[2].is_open()
        })
        .await;
        let cluster = Self {
            _servers: servers,
            _ports: ports,
            home,
        };
        // With this label, it warns of any pod that is not locked down.
        let label = "label namespace default pod-security.kubernetes.io/warn=restricted";
        for command in ["get --raw /readyz", label] {
            until("the API server", async || {
                cluster.kubectl(command).run().await.code == Some(0)
            })
            .await;
        }
        cluster
    }

    pub(super) fn helm(&self, arguments: &str) -> Cli {
        self.client("helm").args(arguments.split(' '))
    }

    /// A warning fails it.
    pub(super) fn kubectl(&self, arguments: &str) -> Cli {
        let kubectl = self.client("kubectl").arg("--warnings-as-errors");
        kubectl.args(arguments.split(' '))
    }

    /// An object, such as `job/apply`, if it exists.
    pub(super) async fn find(&self, object: &str) -> Option<Value> {
        let get = self.kubectl("get --ignore-not-found -o json").arg(object);
        let found = get.run().await.success();
        (!found.stdout.is_empty()).then(|| found.json())
    }

    pub(super) async fn get(&self, object: &str) -> Value {
        (self.find(object).await).unwrap_or_else(|| panic!("there is no {object}"))
    }

    pub(super) async fn create(&self, object: Value) {
        let create = self.kubectl("create -f -").stdin(object.to_string());
        create.run().await.success();
    }

    pub(super) async fn create_secret(&self, name: &str, data: Value) {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
            "stringData": data});
        self.create(secret).await;
    }

    /// Ends a Job, as its controller would.
    pub(super) async fn finish_job(&self, name: &str, succeeded: bool) {
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let conditions = |kinds: [&str; 2]| kinds.map(|it| json!({"type": it, "status": "True"}));
        let status = match succeeded {
            true => json!({"startTime": now, "completionTime": now, "succeeded": 1,
                "conditions": conditions(["SuccessCriteriaMet", "Complete"])}),
            false => json!({"startTime": now, "failed": 1,
                "conditions": conditions(["FailureTarget", "Failed"])}),
        };
        let patch = self.kubectl("patch job --subresource=status --type=merge");
        let patch = patch.args([name, "--patch", &json!({"status": status}).to_string()]);
        patch.run().await.success();
    }

    fn client(&self, name: &str) -> Cli {
        tool(name, self.home.path()).env("KUBECONFIG", self.home.path().join("kubeconfig"))
    }
}
