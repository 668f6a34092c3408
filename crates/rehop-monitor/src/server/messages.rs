//! Groups, pages and single messages, from a scan.

use std::sync::Arc;

use rehop_core::text::truncate;
use rehop_parking::{Body, Filter, ParkedMessage};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    App,
    problem::{Problem, Result},
    scans::{Freshness, Scan},
    target::Target,
};

const PAGE: usize = 50;
const SHOWN_BODY_BYTES: usize = 64 << 10;
const SHOWN_GROUPS: usize = 500;

impl App {
    pub(super) async fn groups(
        self: &Arc<Self>,
        target: &Target,
        filter: Filter,
        wanted: Freshness,
    ) -> Result<Value> {
        let scan = self.scan(target, wanted).await?;
        let reading = self.scans.read(&scan, move |snapshot| {
            let mut found = snapshot.groups(&filter)?;
            found.groups.truncate(SHOWN_GROUPS);
            let shown: u64 = found.groups.iter().map(|group| group.count).sum();
            Ok(json!({
                "scanned_at": snapshot.taken_at(),
                "depth": found.depth,
                "matched": found.matched,
                "groups": found.groups,
                "ungrouped": found.matched - shown,
            }))
        });
        reading.await
    }

    pub(super) async fn messages(
        self: &Arc<Self>,
        target: &Target,
        filter: Filter,
        offset: u64,
        wanted: Freshness,
    ) -> Result<Value> {
        let scan = self.scan(target, wanted).await?;
        let reading = self.scans.read(&scan, move |snapshot| {
            let first = usize::try_from(offset).unwrap_or(usize::MAX);
            let (matched, messages) = snapshot.summaries(&filter, first, PAGE)?;
            Ok(json!({
                "scanned_at": snapshot.taken_at(),
                "depth": snapshot.depth(),
                "matched": matched,
                "group_title": filter.group.and_then(|group| snapshot.title(group)),
                "offset": offset,
                "messages": messages,
            }))
        });
        reading.await
    }

    pub(super) async fn message(
        self: &Arc<Self>,
        target: &Target,
        filter: Filter,
        id: &str,
        wanted: Freshness,
    ) -> Result<Value> {
        let scan = self.scan_with(target, &filter, wanted).await?;
        let reading = self.scans.read(&scan, move |snapshot| {
            let page = snapshot.page(&filter, 0, 1)?;
            page.messages.first().map(details).ok_or_else(absent)
        });
        let mut details = reading.await?;
        self.record_view(target, id).await?;
        details["scanned_at"] = json!(scan.snapshot.taken_at());
        if details["stays_because"].is_string() || details["queue"].is_null() {
            details["replay_command"] = target.replay_command(id).into();
        }
        Ok(details)
    }

    /// A scan that has a matching message. One that an earlier scan lacks may have come since.
    pub(super) async fn scan_with(
        self: &Arc<Self>,
        target: &Target,
        filter: &Filter,
        wanted: Freshness,
    ) -> Result<Arc<Scan>> {
        let asked = Instant::now();
        for wanted in [wanted, Freshness::New] {
            let (scan, filter) = (self.scan(target, wanted).await?, filter.clone());
            let counting = self
                .scans
                .read(&scan, move |it| Ok(it.page(&filter, 0, 0)?.matched));
            if counting.await? > 0 {
                return Ok(scan);
            }
            if scan.began_after(asked) {
                break;
            }
        }
        Err(absent())
    }
}

fn absent() -> Problem {
    Problem::not_found("that message is not there now; it may have been replayed or discarded")
}

fn details(message: &ParkedMessage) -> Value {
    let mut details = message.details();
    let is_cut = cut(&mut details.body);
    let is_decoded_cut = (details.decoded.as_mut()).map(|decoded| cut(&mut decoded.body));
    let mut details = json!(details);
    details["body_truncated"] = is_cut.into();
    if let Some(is_cut) = is_decoded_cut {
        details["decoded"]["body_truncated"] = is_cut.into();
    }
    details
}

/// Leaves what a page shows, and says whether there was more.
fn cut(body: &mut Body) -> bool {
    match body {
        Body::Text(text) | Body::Base64(text) if text.len() <= SHOWN_BODY_BYTES => return false,
        Body::Text(text) => *text = truncate(text, SHOWN_BODY_BYTES).into_owned(),
        Body::Base64(text) => text.truncate(SHOWN_BODY_BYTES),
    }
    true
}
