//! What a queue's `mask` keeps out of escalations and reports.

use std::time::SystemTime;

use rehop_core::{Failure, Journey, ParkReason, Route};
use rehop_parking::{AuditLog, Filter, Keep, Lot, ParkingLot, Transform};
use rehop_topology::Topology;
use serde_json::json;

use super::support::{Depot, FILE, with_id};

const IBAN: &str = "DE89370400440532013000";

async fn with_a_payment(keys: &str) -> Depot {
    let depot = Depot::new(&format!("retry: false, mask: {{json: [/iban]}}, {keys}")).await;
    let journey = Journey::read("orders", Route::new("events", "order.created"), None);
    let failure = Failure::new("Declined", &format!("{IBAN} is closed"));
    let record = journey.failure_record(
        ParkReason::Exhausted,
        Some(failure),
        "test",
        SystemTime::now(),
    );
    let properties = with_id(0).with_headers(journey.parked_headers(None, &record));
    let body = json!({"iban": IBAN, "sum": 0}).to_string();
    depot
        .publish_with("orders.parking", "order.created", body, properties)
        .await;
    depot
}

#[tokio::test]
async fn a_triage_rule_matches_the_message_and_tells_of_the_masked_one() {
    let rule = format!(
        "{{match: {{json: {{/iban: {IBAN}}}}}, escalate: {{program: [sh, -c, 'cat > told']}}}}"
    );
    let depot = with_a_payment(&format!("triage: [{rule}]")).await;
    depot.rehop("triage -f rehop.yaml -y").run().await.success();
    let told = std::fs::read_to_string(depot.folder().join("told")).unwrap();
    assert!(
        told.contains("rule 1") && told.contains("[masked] is closed"),
        "{told}"
    );
    assert!(!told.contains(IBAN), "{told}");
}

#[tokio::test]
async fn an_edit_sends_the_real_value_and_no_report_or_log_has_it() {
    let depot = with_a_payment("").await;
    let script = "tee seen >&2; exit 1";
    let consumer = depot
        .cli(&["consume", "orders", "-f", FILE, "--", "sh", "-c", script])
        .spawn();
    rehop_tests::until("the consumer", async || depot.consumers("orders").await > 0).await;
    let mask = Topology::load(depot.folder().join(FILE))
        .unwrap()
        .mask("orders");
    let lot = ParkingLot::new(depot.broker(), Lot::of("orders")).with_mask(mask);
    let mut filter = Filter::default();
    filter.search = Some("is closed".to_owned());
    let snapshot = lot.snapshot().await.unwrap();
    let edited = snapshot
        .editable_body(&filter)
        .unwrap()
        .unwrap()
        .replace(":0", ":5");
    assert_eq!(snapshot.check_edit(&filter, &edited).unwrap(), Ok(()));

    let log = AuditLog::new(depot.folder().join("audit.jsonl"));
    let replay = lot.replay(&snapshot.preview(&filter).unwrap(), &log);
    let report = replay
        .transform(Transform::edit(edited), Keep::Nothing)
        .run()
        .await
        .unwrap();
    let seen = std::fs::read_to_string(depot.folder().join("seen")).unwrap();
    assert_eq!(seen, json!({"iban": IBAN, "sum": 5}).to_string());
    assert_eq!(
        report.samples[0].error.as_deref(),
        Some(r#"Exit1: {"iban":"[masked]","sum":5}"#)
    );
    let logged = std::fs::read_to_string(log.path()).unwrap();
    assert!(
        !logged.contains(IBAN) && !logged.contains("is closed"),
        "{logged}"
    );
    consumer.terminate().await.success();
}
