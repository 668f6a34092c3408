//! The console's files. They hold no data, so they need no token.

use axum::{Router, http::header::CONTENT_TYPE, routing::get};

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        [$($((concat!("/console/", $name), $kind, include_str!(concat!("../../console/", $name))),)*)*]
    };
}

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = (
        "/",
        "text/html; charset=utf-8",
        include_str!("../../console/index.html"),
    );
    let parts = files! {
        "image/svg+xml": "logo.svg";
        "text/css; charset=utf-8": "base.css" "parts.css";
        "text/javascript; charset=utf-8":
            "theme.js" "main.js" "api.js" "dom.js" "format.js" "widgets.js" "chart.js" "ladder.js"
            "actions.js" "scanner.js" "diff.js" "pages/edit.js"
            "discovery.js" "pages/overview.js" "pages/queue.js" "pages/messages.js"
            "pages/message.js" "pages/run.js" "pages/activity.js" "pages/unlock.js";
    };
    parts
        .into_iter()
        .chain([page])
        .fold(Router::new(), |routes, (path, kind, text)| {
            routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
        })
}
