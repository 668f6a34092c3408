//! The examples in the docs.

use rehop_tests::{Cli, Vhost};
use rehop_topology::Topology;

use super::support::Depot;

const PAGES: [&str; 4] = [
    include_str!("../../../docs/privacy.md"),
    include_str!("../../../docs/error-queues.md"),
    include_str!("../../../docs/parking-lot.md"),
    include_str!("../../../docs/runbook.md"),
];

fn blocks(language: &str) -> Vec<&'static str> {
    let all = PAGES
        .iter()
        .flat_map(|page| page.split("```").skip(1).step_by(2));
    let found: Vec<_> = all
        .filter_map(|block| block.strip_prefix(language))
        .collect();
    assert!(!found.is_empty(), "no {language} block");
    found
}

#[tokio::test]
async fn the_examples_load_import_and_name_real_flags() {
    for yaml in blocks("yaml") {
        yaml.parse::<Topology>().unwrap();
    }
    let only_parse = "set -e; rehop() { \"$0\" \"$@\" --help; }";
    let script = format!("{only_parse}{}", blocks("sh").concat());
    Cli::program("sh")
        .args(["-c", &script])
        .arg(Cli::binary())
        .run()
        .await
        .success();

    let depot = Depot::new("").await;
    let import = depot
        .rehop("parked import orders -")
        .stdin(blocks("json").concat());
    import.run().await.success();
    assert_eq!(depot.listed("orders --header tries=2").await, ["o-1"]);
}

#[tokio::test]
async fn the_tutorial_ends_with_both_orders_shipped() {
    let page = include_str!("../../../docs/tutorial.md");
    // What comes before the first step installs rehop and names a broker.
    let (_, steps) = page.split_once("\n## 1. ").unwrap();
    let fenced = || steps.split("```").skip(1).step_by(2);
    let commands: String = fenced().filter_map(|it| it.strip_prefix("sh")).collect();
    let prelude = r#"set -e; ln -s "$0" rehop; PATH=$PWD:$PATH
        trap 'kill $consumer 2>&- || :' EXIT"#;
    let vhost = Vhost::new().await;
    // `timeout` ends the consumer in the background too.
    let finished = Cli::program("timeout")
        .args(["80", "sh", "-c", &format!("{prelude}{commands}")])
        .arg(Cli::binary())
        .current_dir(vhost.folder())
        .env("XDG_STATE_HOME", vhost.folder().join(".state"))
        .env("REHOP_URL", vhost.url())
        .env("REHOP_MANAGEMENT_URL", vhost.management_url())
        .run()
        .await;
    finished
        .success()
        .says("Exit1: no coffee in stock")
        .says("Replayed 1 of 1 message(s).")
        .says("0 of 0 parked message(s)");
    let shipped = std::fs::read_to_string(vhost.folder().join("shipped.txt")).unwrap();
    assert_eq!(shipped, "o-1\no-2\n");
}
