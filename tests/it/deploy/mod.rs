//! The files in `deploy/`.

mod chart;
mod cluster;
mod pod;
mod workflow;

use std::path::{Path, PathBuf};

use rehop_tests::Cli;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A program that sees neither the user's settings nor a cluster that the tests run in.
fn tool(name: &str, home: &Path) -> Cli {
    let path = std::env::var_os("PATH").unwrap();
    assert!(
        std::env::split_paths(&path).any(|folder| folder.join(name).is_file()),
        "this test needs `{name}`: run `cargo xtask test`, which installs it"
    );
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let unwanted = inherited.filter(|name| {
        let starts = ["KUBE", "HELM_", "ETCD_", "XDG_"];
        starts.iter().any(|start| name.starts_with(start))
    });
    unwanted
        .fold(Cli::program(name), |tool, name| tool.env_remove(&name))
        .env("HOME", home)
        .current_dir(home)
}
