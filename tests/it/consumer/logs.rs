//! The log of a process that uses the library, where lapin's threads log too.

use rehop_tests::{Cli, Vhost, persistent, until};

/// lapin removes a closed channel in a task that nobody can await. If the connection's close
/// overtakes that task, it removes the channel again.
const REMOVED_TWICE: &str = "lapin::channels: Connection error error=invalid channel: ";

#[tokio::test]
async fn only_a_parked_message_logs_an_error_and_it_does_so_in_its_span() {
    for keys in ["", "type: classic,"] {
        let vhost = Vhost::new().await;
        let service = Cli::program(env!("CARGO_BIN_EXE_logging-service"))
            .env("REHOP_URL", vhost.url())
            .arg(format!(
                "queues: {{orders: {{{keys} retry: {{delays: [10ms]}}}}}}"
            ))
            .spawn();
        service.wait_for("consuming").await;
        for id in ["flaky", "bad"] {
            vhost
                .publish_with("", "orders", id, persistent().with_message_id(id.into()))
                .await;
        }
        until("the last attempt", async || {
            service.stdout().contains(" parked ")
        })
        .await;
        let log = service.terminate().await.success().stdout;
        let lines = |level| {
            let is_wanted = |line: &&str| line.contains(level) && !line.contains(REMOVED_TWICE);
            Vec::from_iter(log.lines().filter(is_wanted))
        };
        let (errors, failures) = (lines("ERROR "), lines("attempt failed"));
        assert!(
            errors.len() == 1 && errors[0].contains("parked") && failures.len() == 3,
            "{log}"
        );
        for line in [errors, failures].concat() {
            assert!(
                line.contains("messaging.message.id=") && line.contains("error=out of stock"),
                "{line}"
            );
        }
    }
}
