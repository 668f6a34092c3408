//! Telling someone about parked messages: one call for each rule and round.

use rehop_broker::http::{Webhook, WebhookError};
use rehop_core::text::escape;
use rehop_model::Escalation;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{Place, Preview, hook};

const GROUPS_TOLD: usize = 20;

/// An error says what went wrong, and never holds the URL or the arguments, which may be secret.
pub(super) async fn notify(
    to: Option<&Escalation>,
    rule: &str,
    place: &Place,
    due: &Preview,
) -> Result<(), String> {
    // Only names from the topology file: chat tools read markup in this field.
    let text = format!(
        "{} message(s) in {} (vhost {}) need attention: {rule}",
        due.matched, place.lot, place.vhost
    );
    let payload = json!({
        "version": 1,
        "text": text,
        "where": place,
        "rule": rule,
        "count": due.matched,
        "groups": due.groups.iter().take(GROUPS_TOLD).collect::<Vec<_>>(),
        "messages": due.first,
    });
    match to {
        Some(Escalation::Webhook(url)) => post(url, &payload).await.map_err(|error| match error {
            WebhookError::Answered(status) => format!("the webhook answered {status}"),
            error => format!("the webhook failed: {error}"),
        }),
        Some(Escalation::Program(words)) => {
            let (program, arguments) = words.split_first().ok_or("no program is named")?;
            let mut command = Command::new(program);
            // Standard output is for the report.
            command.args(arguments).stdout(std::io::stderr());
            let ran = hook::run(&mut command, &payload).await;
            ran.map_err(|error| format!("the program {program:?} failed: {error}"))
        }
        _ => {
            tracing::warn!("{}", escape(&text));
            Ok(())
        }
    }
}

async fn post(url: &str, payload: &Value) -> Result<(), WebhookError> {
    Webhook::new(url)?.post(payload, hook::TIME_LIMIT).await
}
