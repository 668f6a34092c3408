//! The scans that the server keeps.

use super::*;

#[tokio::test]
async fn one_scan_answers_until_a_refresh_or_a_run() {
    let shop = Shop::open(FILE).await;
    park(&shop, 3).await;
    let server = shop.serve(&["--allow-writes", "--no-scan"]).await;
    let ask = async |query: &str| {
        server
            .get(&format!("api/messages?queue=payments&{query}"))
            .await
    };
    let first = ask("").await;
    park(&shop, 1).await;
    for (query, matched) in [
        ("", 4),
        ("search=negative", 1),
        ("json=/amount=20", 3),
        ("offset=2", 4),
    ] {
        let page = ask(&format!("kept=true&{query}")).await;
        assert_eq!(
            (&page["scanned_at"], &page["matched"]),
            (&first["scanned_at"], &json!(matched))
        );
    }
    until("a script to see the new ones", async || {
        ask("").await["depth"] == 6
    })
    .await;
    park(&shop, 0).await;
    assert_eq!(ask("kept=true&fresh=true").await["depth"], 7);

    server
        .run(
            "payments",
            json!({"class": "Invalid"}),
            json!({"action": "discard"}),
        )
        .await;
    for query in ["kept=true", ""] {
        assert_eq!(ask(query).await["depth"], 4);
    }
}

#[tokio::test]
async fn the_console_names_a_command_that_has_the_lot_and_scans_beside_it() {
    let shop = Shop::open(FILE).await;
    park(&shop, TIMEOUTS).await;
    let server = shop.serve(&["--no-scan"]).await;
    let replay = ["replay", "payments", "--no-sample", "--rate", "2", "--yes"];
    let log = shop.vhost.folder().join("laptop.jsonl");
    let _replay = shop.vhost.cli(&replay).env("REHOP_AUDIT_LOG", log).spawn();
    until("the replay's progress", async || {
        let work = server.get("console/work?queue=payments").await;
        (work["holder"].as_str())
            .is_some_and(|it| it.starts_with("a replay of") && it.contains("of 901 moved"))
    })
    .await;
    let depth = server.get("api/groups?queue=payments").await["depth"].as_u64();
    assert!(matches!(depth, Some(1..=900)), "{depth:?}");
    assert_eq!(server.get("api/audit").await[0]["action"], "replay");
}
