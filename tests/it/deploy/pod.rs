//! The kubelet's part: a container's arguments, variables and volumes, as a local process.

use std::{fs, os::unix::fs::symlink, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use rehop_tests::{Cli, Finished, Port};
use serde_json::Value;
use tempfile::TempDir;

use super::cluster::Cluster;

pub(super) struct Pod<'a> {
    cluster: &'a Cluster,
    spec: Value,
    volumes: TempDir,
    /// Stands for the pod's one port, on loopback.
    pub(super) port: Port,
}

impl<'a> Pod<'a> {
    /// The pod of a Job or a Deployment, with its volumes filled from what the cluster has now.
    pub(super) async fn of(cluster: &'a Cluster, workload: &Value) -> Self {
        let pod = Self {
            cluster,
            spec: workload["spec"]["template"]["spec"].clone(),
            volumes: tempfile::tempdir().unwrap(),
            port: Port::reserve().unwrap(),
        };
        for volume in items(&pod.spec["volumes"]) {
            let files = match (
                &volume["configMap"]["name"],
                &volume["secret"]["secretName"],
            ) {
                (Value::String(name), _) => pod.data("configmap", name).await,
                (_, Value::String(name)) => pod.data("secret", name).await,
                _ => Vec::new(),
            };
            project(&pod.volumes.path().join(text(&volume["name"])), &files);
        }
        pod
    }

    /// Runs its containers in turn until one fails, and gives the last.
    pub(super) async fn run(&self) -> Finished {
        let mut last = None;
        for container in self.containers() {
            let finished = self.command(text(&container["name"])).await.run().await;
            if last.insert(finished).code != Some(0) {
                break;
            }
        }
        last.unwrap()
    }

    pub(super) async fn command(&self, name: &str) -> Cli {
        let container = self.containers().find(|it| it["name"] == name).unwrap();
        let arguments = items(&container["args"]).map(|it| self.localize(container, text(it)));
        let mut command = Cli::new(&[]).args(arguments).env_remove("HOME");
        for source in items(&container["envFrom"]) {
            for (name, value) in self
                .data("secret", text(&source["secretRef"]["name"]))
                .await
            {
                command = command.env(&name, value);
            }
        }
        items(&container["env"]).fold(command, |command, variable| {
            let value = self.localize(container, text(&variable["value"]));
            command.env(text(&variable["name"]), value)
        })
    }

    fn containers(&self) -> impl Iterator<Item = &Value> {
        items(&self.spec["initContainers"]).chain(items(&self.spec["containers"]))
    }

    /// A path must lie in one of the container's mounts, and an address must be its declared port.
    fn localize(&self, container: &Value, word: &str) -> String {
        if let Some(port) = word.strip_prefix("0.0.0.0:") {
            assert_eq!(container["ports"][0]["containerPort"].to_string(), port);
            return format!("127.0.0.1:{}", self.port);
        }
        if !word.starts_with('/') {
            return word.to_owned();
        }
        let local = items(&container["volumeMounts"]).find_map(|mount| {
            let rest = Path::new(word)
                .strip_prefix(text(&mount["mountPath"]))
                .ok()?;
            let volume = self.volumes.path().join(text(&mount["name"]));
            Some(volume.iter().chain(rest).collect::<std::path::PathBuf>())
        });
        let local = local.unwrap_or_else(|| panic!("{word} is in no mount"));
        local.display().to_string()
    }

    async fn data(&self, kind: &str, name: &str) -> Vec<(String, String)> {
        let object = self.cluster.get(&format!("{kind}/{name}")).await;
        let decode = |value| match kind {
            "secret" => String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap(),
            _ => text(value).to_owned(),
        };
        let data = object["data"].as_object().unwrap().iter();
        data.map(|(key, value)| (key.clone(), decode(value)))
            .collect()
    }
}

/// Lays files out as the kubelet does: each is a link into a hidden folder.
fn project(volume: &Path, files: &[(String, String)]) {
    fs::create_dir_all(volume.join("..1")).unwrap();
    symlink("..1", volume.join("..data")).unwrap();
    for (name, content) in files {
        fs::write(volume.join("..1").join(name), content).unwrap();
        symlink(Path::new("..data").join(name), volume.join(name)).unwrap();
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
