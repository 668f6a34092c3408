//! Tells the log and the webhook when alerts start and end.

use std::{collections::HashSet, sync::Arc, time::Duration};

use rehop_broker::{Backoff, http::Webhook};
use rehop_core::text::escape;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use crate::{Alert, Status};

const TIME_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const MAX_WAITING: usize = 1_000;
const LINES: usize = 20;

/// Runs until it is dropped.
pub(super) async fn run(mut updates: watch::Receiver<Arc<Status>>, webhook: Option<Webhook>) {
    let (outbox, mut waiting) = mpsc::channel(MAX_WAITING);
    let noticing = async move {
        let mut before: Option<Arc<Status>> = None;
        while updates.changed().await.is_ok() {
            let now = Arc::clone(&updates.borrow_and_update());
            log_outages(before.as_deref(), &now);
            if let Some(news) = news(before.as_deref(), &now)
                && outbox.try_send(news).is_err()
            {
                tracing::error!("{MAX_WAITING} posts wait for the webhook, so this one is dropped");
            }
            before = Some(now);
        }
    };
    let posting = async {
        while let Some(news) = waiting.recv().await {
            if let Some(webhook) = &webhook {
                deliver(webhook, &news).await;
            }
        }
    };
    tokio::join!(noticing, posting);
}

fn log_outages(before: Option<&Status>, now: &Status) {
    let earlier = before.iter().flat_map(|before| &before.vhosts);
    let were_out: HashSet<_> = earlier
        .filter(|it| it.error.is_some())
        .map(|it| &it.name)
        .collect();
    for vhost in &now.vhosts {
        let was_out = were_out.contains(&vhost.name);
        match &vhost.error {
            Some(error) if !was_out => tracing::warn!("{}; trying on", escape(error)),
            None if was_out => tracing::info!("vhost {} can be read again", escape(&vhost.name)),
            _ => {}
        }
    }
}

fn news(before: Option<&Status>, now: &Status) -> Option<Value> {
    let (started, ended) = (only_in(Some(now), before), only_in(before, Some(now)));
    let lines: Vec<String> = (started.iter().map(|alert| format!("firing: {alert}")))
        .chain(ended.iter().map(|alert| format!("ended: {alert}")))
        .inspect(|line| tracing::info!("alert {line}"))
        .collect();
    let mut text = lines[..lines.len().min(LINES)].join("\n");
    if lines.len() > LINES {
        text += &format!("\nand {} more", lines.len() - LINES);
    }
    let news = json!({
        "version": 1,
        "at": now.at,
        "broker": now.broker,
        "text": text,
        "started": started,
        "ended": ended,
    });
    (!lines.is_empty()).then_some(news)
}

fn only_in<'a>(this: Option<&'a Status>, other: Option<&Status>) -> Vec<&'a Alert> {
    let known: HashSet<_> = other
        .into_iter()
        .flat_map(Status::firing)
        .map(Alert::key)
        .collect();
    this.into_iter()
        .flat_map(Status::firing)
        .filter(|alert| !known.contains(&alert.key()))
        .collect()
}

/// Tries until the receiver takes it or refuses it for good, so that posts stay in order.
async fn deliver(webhook: &Webhook, news: &Value) {
    let mut pauses = Backoff::new(Duration::from_secs(1), LONGEST_PAUSE);
    while let Err(why) = webhook.post(news, TIME_LIMIT).await {
        if !why.is_transient() {
            return tracing::error!("the webhook refused a post: {why}");
        }
        let pause = pauses.next_pause();
        tracing::warn!("cannot post to the webhook: {why}; trying again in {pause:.1?}");
        tokio::time::sleep(pause).await;
    }
}
