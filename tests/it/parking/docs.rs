//! The examples in the docs.

use rehop_tests::Cli;
use rehop_topology::Topology;

use super::support::Depot;

const PAGES: [&str; 2] = [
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
    let only_parse = "set -e; EDITOR=true; rehop() { \"$0\" \"$@\" --help; }";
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
