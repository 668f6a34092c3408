//! The example for GitHub Actions.

use super::{in_repository, tool};

#[tokio::test]
async fn the_workflow_passes_actionlint() {
    let home = tempfile::tempdir().unwrap();
    let lint = tool("actionlint", home.path()).arg(in_repository("deploy/github-actions.yml"));
    lint.run().await.success();
}
