//! What release 0.1.0 offered and stored, as `tests/released` records it.

mod stored;
mod surface;
mod upgrade;

use std::path::{Path, PathBuf};

use rehop_tests::Vhost;

fn path(name: &str) -> PathBuf {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    tests.join("released").join(name)
}

fn read(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

/// A vhost with the objects that the release made of a topology, and that file as `rehop.yaml`.
async fn applied(topology: &str) -> Vhost {
    let vhost = Vhost::new().await;
    vhost.write("rehop.yaml", read(&format!("topology/{topology}.yaml")));
    let objects = serde_json::from_str(&read(&format!("topology/{topology}.json"))).unwrap();
    let management = vhost.management();
    management.post("definitions/{vhost}", objects).await;
    vhost
}
