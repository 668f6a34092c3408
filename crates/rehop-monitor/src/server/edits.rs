//! The editor for one message. It takes a text, and never a command.

use std::{
    hash::RandomState,
    sync::{Arc, LazyLock},
};

use axum::http::StatusCode;
use rehop_parking::Filter;
use serde_json::{Value, json};

use super::{
    App,
    problem::{Problem, Result},
    scans::Freshness,
    target::Target,
};

const MAX_EDITED_BYTES: usize = 256 << 10;
/// JSON can take six bytes for one.
pub(super) const MAX_REQUEST_BYTES: usize = 8 * MAX_EDITED_BYTES;

static VERSION_KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

impl App {
    /// The body as an editor shows it, with a marker for each masked value.
    pub(super) async fn editable_body(
        self: &Arc<Self>,
        target: &Target,
        id: &str,
        wanted: Freshness,
    ) -> Result<Value> {
        let filter = only(id);
        let scan = self.scan_with(target, &filter, wanted).await?;
        let reading = self.scans.read(&scan, move |snapshot| {
            let body = snapshot.editable_body(&filter)?;
            // What stands in the way of any edit is said before someone has made one.
            check_size(body.as_deref().unwrap_or_default())?;
            snapshot
                .check_edit(&filter, body.as_deref().unwrap_or_default())?
                .map_err(refusal)?;
            let body = body.ok_or_else(|| refusal("its body is not text"))?;
            Ok((body, snapshot.version(&filter, &*VERSION_KEY)?))
        });
        let (body, version) = reading.await?;
        self.record_view(target, id).await?;
        Ok(json!({ "body": body, "version": version, "scanned_at": scan.snapshot.taken_at() }))
    }

    /// A preview whose replay sends this text in place of the body.
    pub(super) async fn preview_edit(
        self: &Arc<Self>,
        target: Target,
        id: &str,
        text: String,
        version: Option<String>,
        wanted: Freshness,
    ) -> Result<Value> {
        check_size(&text)?;
        self.runs.check_idle(&target)?;
        let filter = only(id);
        let scan = self.scan_with(&target, &filter, wanted).await?;
        let reading = self.scans.read(&scan, move |snapshot| {
            // Markers are numbered by their places, so in another body they stand for other values.
            if snapshot.version(&filter, &*VERSION_KEY)? != version {
                let why =
                    "the message is not the one that was opened with this `version`; open it again";
                return Err(Problem::new(StatusCode::CONFLICT, why));
            }
            snapshot.check_edit(&filter, &text)?.map_err(refusal)?;
            Ok((snapshot.preview(&filter)?, text))
        });
        let (preview, text) = reading.await?;
        self.previews.offer(target, &scan, preview, Some(text))
    }
}

fn only(id: &str) -> Filter {
    let mut filter = Filter::default();
    filter.ids.insert(id.to_owned());
    filter
}

fn check_size(text: &str) -> Result<()> {
    match text.len() {
        ..=MAX_EDITED_BYTES => Ok(()),
        _ => Err(refusal(
            "the editor takes bodies of up to 256 KiB; use `rehop replay --transform`",
        )),
    }
}

fn refusal(why: &str) -> Problem {
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, why)
}
