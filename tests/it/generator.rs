//! A few seeds of the generator of existing brokers, and proof that its verdict can fail.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use rehop_tests::{Cli, Finished, Vhost};
use serde_json::json;

async fn generator(vhost: &Vhost, arguments: &[&str]) -> Finished {
    Cli::program(env!("CARGO_BIN_EXE_generator"))
        .arg("--json")
        .args(arguments)
        .env("REHOP_TEST_URL", vhost.url())
        .env("REHOP_TEST_MANAGEMENT_URL", vhost.management_url())
        .spawn()
        .wait_within(Duration::from_secs(600))
        .await
}

#[tokio::test]
async fn every_message_and_binding_survives_on_a_few_generated_brokers() {
    let vhost = Vhost::new().await;
    let totals = generator(&vhost, &["--seeds", "7,10,18,20"])
        .await
        .success()
        .json();
    assert!(totals["confirmed"].as_u64() > Some(100), "{totals}");
    for job in ["look", "consume", "prune", "migrate"] {
        let tally = &totals["commands"][job];
        assert!(tally["finished"].as_u64() > Some(0), "{totals}");
    }
    for job in ["consume", "migrate"] {
        let tally = &totals["commands"][job];
        assert!(tally["killed"].as_u64() > Some(0), "{totals}");
    }
}

#[tokio::test]
async fn a_rehop_that_deletes_a_message_and_hides_the_rest_fails() {
    let vhost = Vhost::new().await;
    let script = format!(
        r#"#!/bin/sh
rehop='{}'
case "$*" in
    "parked export"*) "$rehop" parked discard orders --id m0 --no-archive --yes >/dev/null ;;
    *--migrate* | *--prune*) ;;
    *) exec "$rehop" "$@" ;;
esac
"#,
        Cli::binary().display()
    );
    let careless = vhost.write("careless", script);
    std::fs::set_permissions(&careless, Permissions::from_mode(0o755)).unwrap();
    let arguments = ["--seeds", "37", "--rehop", careless.to_str().unwrap()];
    let finished = generator(&vhost, &arguments).await.exits(1);
    let totals = finished.says("lost: m0 ").json();
    assert_eq!(totals["lost"], 1, "{totals}");
    let kinds = json!(["lost", "hidden", "unfinished"]);
    assert_eq!(totals["failed"]["37"], kinds, "{totals}");
}
