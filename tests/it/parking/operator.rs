//! A user who may touch the lot, and not the work queue.

use rehop_tests::User;
use serde_json::json;

use super::support::{Depot, ids};

/// Has the permissions that rehop 0.1 documents.
pub(super) async fn operator(depot: &Depot) -> User {
    let configure = r"^(orders\.parked\..*|orders\.receipts)$";
    let write = r"^(orders\.return|orders\.parking|orders\.parked\..*)$";
    let read = r"^(orders\.parked.*|orders\.receipts)$";
    depot.user("management", configure, write, read).await
}

#[tokio::test]
async fn an_operator_looks_archives_imports_and_replays() {
    let depot = Depot::new("retry: {delays: [10ms]}").await;
    depot.park(0..100).await;
    let user = operator(&depot).await;
    let run = async |words| depot.rehop_as(&user, words).run().await.success();
    run("parked groups orders").await.says("100 of 100");
    run("parked discard orders -y --archive all.jsonl").await;
    run("parked import orders all.jsonl").await;
    run("replay orders -y --no-sample --rate 0 --outcome-timeout 1s --class Invalid").await;
    assert_eq!(depot.drained_ids("orders").await, ids((1..100).step_by(2)));

    let service = depot.serve(|_| false).await;
    let report = run("replay orders -y --rate 0 --json").await.json();
    assert_eq!(
        json!([report["succeeded"], report["evidence"]]),
        json!([50, "receipts"])
    );
    assert_eq!(service.ids(), ids((0..100).step_by(2)));
}
