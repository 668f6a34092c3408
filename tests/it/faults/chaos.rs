//! Short chaos runs with the faults that leave the broker alone.

use std::time::Duration;

use rehop_tests::{Cli, Finished, Vhost};

async fn chaos(arguments: &[&str]) -> Finished {
    let vhost = Vhost::new().await;
    Cli::program(env!("CARGO_BIN_EXE_chaos"))
        .args([
            "--shared-broker",
            "--json",
            "--hold",
            "1s",
            "--patience",
            "90s",
        ])
        .args(arguments)
        .env("REHOP_TEST_URL", vhost.url())
        .env("REHOP_TEST_MANAGEMENT_URL", vhost.management_url())
        .spawn()
        .wait_within(Duration::from_secs(420))
        .await
}

#[tokio::test]
async fn nothing_is_lost_through_crashes_replays_policy_changes_a_migration_and_a_rename() {
    let arguments = [
        "--messages",
        "1000",
        "--rate",
        "150",
        "--faults",
        "4",
        "--crashers",
        "3",
    ];
    let report = chaos(&arguments).await.success().json();
    assert!(report["confirmed"].as_u64() >= Some(1000), "{report}");
    assert_eq!(report["missing"], 0, "{report}");
    assert_eq!(report["faults"].as_array().unwrap().len(), 4, "{report}");
    for job in ["replay", "retry-now", "change-policy", "migrate", "rename"] {
        assert!(report["jobs"][job].as_u64() > Some(0), "{report}");
    }
}

#[tokio::test]
async fn nothing_is_lost_when_a_service_is_killed_and_frozen() {
    let only = "--only=kill-service,freeze-service,kill-consumer";
    let report = chaos(&["--http", only, "--messages=500", "--rate=100", "--faults=3"])
        .await
        .success()
        .json();
    assert!(
        report["handled"].as_u64() > Some(400) && report["missing"] == 0,
        "{report}"
    );
    assert_eq!(report["faults"].as_array().unwrap().len(), 3, "{report}");
}

#[tokio::test]
async fn each_key_keeps_its_order_through_faults_and_only_with_order() {
    let arguments = ["--keys=20", "--messages=600", "--rate=150"];
    let report = chaos(&[&arguments[..], &["--faults=3", "--batch"]].concat())
        .await
        .success()
        .json();
    assert!(
        report["out_of_order"] == 0 && report["handled"].as_u64() >= Some(600),
        "{report}"
    );
    let report = chaos(&[&arguments[..], &["--faults=0", "--unordered"]].concat())
        .await
        .exits(1)
        .json();
    assert!(
        report["out_of_order"].as_u64() > Some(0) && report["missing"] == 0,
        "{report}"
    );
}

#[tokio::test]
async fn the_usual_retry_loop_loses_the_messages_that_crash_its_consumer() {
    let arguments = [
        "--naive",
        "--messages",
        "100",
        "--rate",
        "50",
        "--faults",
        "0",
    ];
    let report = chaos(&arguments).await.exits(1).json();
    assert_eq!(report["lost"], 3, "{report}");
    assert_eq!(report["first_missing"], serde_json::json!([0, 1, 2]));
}
