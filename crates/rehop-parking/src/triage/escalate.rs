//! Telling someone about parked messages: one call for each rule and round.

use std::{process::Stdio, time::Duration};

use rehop_broker::Chain;
use rehop_core::text::escape;
use rehop_model::Escalation;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use crate::{Place, Preview};

const LIMIT: Duration = Duration::from_secs(30);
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
    let telling = async {
        match to {
            Some(Escalation::Webhook(url)) => post(url, &payload).await,
            Some(Escalation::Program(words)) => run(words, &payload).await,
            _ => {
                tracing::warn!("{}", escape(&text));
                Ok(())
            }
        }
    };
    let late = |_| format!("the escalation did not finish within {} s", LIMIT.as_secs());
    timeout(LIMIT, telling).await.map_err(late)?
}

async fn post(url: &str, payload: &Value) -> Result<(), String> {
    // reqwest takes the process's provider, and panics where there is none.
    #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
    if rustls::crypto::CryptoProvider::get_default().is_none() {
        let _already_installed = rustls::crypto::ring::default_provider().install_default();
    }
    let posting = async {
        let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if url.starts_with("http:") {
            // A system without root certificates can still post in the clear.
            client = client.tls_certs_only([]);
        }
        client.build()?.post(url).json(payload).send().await
    };
    match posting.await.map(|answer| answer.status()) {
        Ok(status) if status.is_success() => Ok(()),
        Ok(status) => Err(format!("the webhook answered {status}")),
        Err(error) => Err(format!(
            "the webhook failed: {}",
            Chain(&error.without_url())
        )),
    }
}

async fn run(words: &[String], payload: &Value) -> Result<(), String> {
    let (program, arguments) = words.split_first().ok_or("no program is named")?;
    let failed = |error| format!("cannot run {program:?}: {error}");
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(std::io::stderr())
        .kill_on_drop(true)
        .spawn()
        .map_err(failed)?;
    if let Some(mut input) = child.stdin.take() {
        // A program need not read its input; its exit status decides.
        let _ = input.write_all(format!("{payload}\n").as_bytes()).await;
    }
    match child.wait().await.map_err(failed)? {
        status if status.success() => Ok(()),
        status => Err(format!("{program:?} ended with {status}")),
    }
}
