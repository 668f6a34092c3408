//! What a transform would do to the first messages of a replay.

use std::io::{self, Write};

use rehop_core::text::escape;
use rehop_parking::{Change, Filter, ParkingLot, Transform};
use serde::Serialize;
use similar::TextDiff;

use super::{explain, print::indent_json};
use crate::exit::Result;

const TRIED: u64 = 10;
/// A longer body is only said to differ.
const MAX_DIFFED_BYTES: usize = 256 << 10;

#[derive(Serialize)]
pub(super) struct Edit {
    id: String,
    /// Empty if the body stays as it is.
    diff: Option<String>,
    error: Option<String>,
}

/// Stops at the first failure, since a transform that hangs takes its whole time limit.
pub(super) async fn try_first(
    lot: &ParkingLot,
    filter: &Filter,
    transform: &Transform,
) -> Result<Vec<Edit>> {
    let mut filter = filter.clone();
    filter.limit = Some(filter.limit.map_or(TRIED, |limit| limit.min(TRIED)));
    let mut edits = Vec::new();
    for message in lot.list(&filter).await.map_err(explain)? {
        let message = message.map_err(explain)?;
        let id = message.id().into_owned();
        let Change { before, after, .. } = transform.try_on(message).await;
        edits.push(Edit {
            id,
            diff: after.as_ref().ok().map(|after| diff(&before, after)),
            error: after.err(),
        });
        if has_failure(&edits) {
            break;
        }
    }
    Ok(edits)
}

pub(super) fn has_failure(edits: &[Edit]) -> bool {
    edits.iter().any(|edit| edit.error.is_some())
}

pub(super) fn print(to: &mut dyn Write, edits: &[Edit]) -> io::Result<()> {
    for Edit { id, diff, error } in edits {
        let id = escape(id);
        match (diff.as_deref().unwrap_or_default(), error) {
            (_, Some(why)) => writeln!(
                to,
                "{id} would stay, since the transform fails: {}",
                escape(why)
            )?,
            ("", _) => writeln!(to, "{id} would go unchanged")?,
            (diff, _) => {
                writeln!(to, "{id} would change:")?;
                diff.lines()
                    .try_for_each(|line| writeln!(to, "  {}", escape(line)))?;
            }
        }
    }
    Ok(())
}

/// JSON is indented first, since it is mostly one line.
fn diff(before: &[u8], after: &[u8]) -> String {
    let text = |body| {
        str::from_utf8(body)
            .ok()
            .filter(|it| it.len() <= MAX_DIFFED_BYTES)
    };
    let sizes = format!("{} bytes become {} other bytes", before.len(), after.len());
    let lines = |text: &str| indent_json(text).unwrap_or_else(|| text.trim_end().to_owned()) + "\n";
    match text(before)
        .zip(text(after))
        .map(|(old, new)| (lines(old), lines(new)))
    {
        _ if before == after => String::new(),
        Some((old, new)) if old == new => format!("only its spacing: {sizes}"),
        Some((old, new)) => TextDiff::from_lines(&old, &new).unified_diff().to_string(),
        None => sizes,
    }
}
