//! The example for GitHub Actions.

use rehop_tests::Vhost;

use super::{in_repository, pod::text, tool};

const WORKFLOW: &str = include_str!("../../../deploy/github-actions.yml");

#[tokio::test]
async fn the_workflow_passes_actionlint() {
    let home = tempfile::tempdir().unwrap();
    let lint = tool("actionlint", home.path()).arg(in_repository("deploy/github-actions.yml"));
    lint.run().await.success();
}

#[tokio::test]
async fn a_user_who_can_change_nothing_plans_what_the_deployer_then_applies() {
    let calls = WORKFLOW.split("$REHOP ").skip(1);
    let calls = calls.map(|rest| rest.split(['|', '\n']).next().unwrap());
    let [check, identify, show, apply, drift] = Vec::from_iter(calls)[..] else {
        panic!("the workflow has other commands");
    };
    let vhost = Vhost::new().await;
    std::fs::create_dir(vhost.folder().join("topology")).unwrap();
    vhost.write("topology/shop.yaml", "queues: {orders: {type: classic}}");
    let reader = vhost.user("management", "^$", "^$", "^$").await;
    let as_deployer = |call: &str| vhost.cli(&Vec::from_iter(call.split_whitespace()));
    let as_reader = |call: &str| {
        let rehop = as_deployer(call).env("REHOP_URL", &reader.url);
        rehop.env("REHOP_MANAGEMENT_URL", &reader.management_url)
    };

    as_reader(check).run().await.success();
    let plan = as_reader(identify).run().await.success().json();
    let id = text(&plan["id"]);
    as_reader(show).run().await.success().says(id);
    let apply = apply.replace("\"$PLAN\"", id);
    as_reader(&apply).run().await.exits(1);
    as_reader(drift).run().await.exits(3);
    as_deployer(&apply).run().await.success();
    as_reader(drift).run().await.success();
}
