//! What an answer says of the message.

use std::time::{Duration, SystemTime};

use hyper::{
    StatusCode,
    header::{AsHeaderName, CONTENT_TYPE, RETRY_AFTER},
    http::response::Parts,
};
use serde_json::Value;

use crate::external::{
    Reply,
    answer::{Named, failure},
};

/// `body` is the start of the answer's.
pub(super) fn judge(head: &Parts, body: &[u8]) -> Reply {
    let error = || {
        let class = header(head, "rehop-error-class").filter(|class| !class.is_empty());
        failure(
            &class.unwrap_or(format!("Http{}", head.status.as_u16())),
            &text(head, body),
        )
    };
    let named = match (header(head, "rehop-outcome"), head.status) {
        (Some(name), _) => match Named::parse(&name) {
            Some(named) => named,
            None => {
                return Reply::Outcome(Err(failure(
                    "BadOutcome",
                    "Rehop-Outcome comes once, and is one of ack, retry, park and discard",
                )));
            }
        },
        (None, status) if status.is_success() => Named::Ack,
        (None, StatusCode::UNPROCESSABLE_ENTITY) => Named::Park,
        (None, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) => {
            match retry_after(head) {
                Some(wait) => return Reply::Busy(wait, error()),
                None => Named::Retry,
            }
        }
        (None, _) => Named::Retry,
    };
    Reply::Outcome(named.outcome(error))
}

/// A header that is repeated reads as a list, as HTTP has it.
fn header(head: &Parts, name: impl AsHeaderName) -> Option<String> {
    let values = head.headers.get_all(name).into_iter();
    let texts = values.map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_owned());
    texts.reduce(|list, text| format!("{list}, {text}"))
}

fn retry_after(head: &Parts) -> Option<Duration> {
    let value = header(head, RETRY_AFTER)?;
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(
            httpdate::parse_http_date(&value)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        ),
    }
}

fn text(head: &Parts, body: &[u8]) -> String {
    let is_problem = header(head, CONTENT_TYPE).is_some_and(|it| {
        it.to_ascii_lowercase()
            .starts_with("application/problem+json")
    });
    let problem = is_problem
        .then(|| serde_json::from_slice::<Value>(body).ok())
        .flatten()
        .unwrap_or_default();
    let parts = Vec::from_iter(
        ["title", "detail"]
            .into_iter()
            .filter_map(|key| problem[key].as_str()),
    );
    let texts = [
        parts.join(": "),
        String::from_utf8_lossy(body).trim().to_owned(),
    ];
    texts
        .into_iter()
        .find(|text| !text.is_empty())
        .unwrap_or(format!("the service answered {}", head.status))
}

#[cfg(test)]
mod tests {
    use hyper::Response;
    use rehop_core::FailureKind::{Permanent, Transient};

    use super::*;
    use crate::handler_error::Kind;

    fn judged(status: u16, headers: &[(&str, &str)], body: &str) -> Reply {
        let response = headers
            .iter()
            .fold(Response::builder().status(status), |it, (name, value)| {
                it.header(*name, *value)
            });
        judge(&response.body(()).unwrap().into_parts().0, body.as_bytes())
    }

    #[test]
    fn the_status_decides_unless_a_header_does() {
        let (retry, park) = (Kind::Failure(Transient), Kind::Failure(Permanent));
        for (status, headers, expected) in [
            (204, &[][..], None),
            (302, &[("location", "/")], Some((retry, "Http302"))),
            (
                422,
                &[("rehop-error-class", "Stock")],
                Some((park, "Stock")),
            ),
            (429, &[], Some((retry, "Http429"))),
            (503, &[("retry-after", "soon")], Some((retry, "Http503"))),
            (500, &[("retry-after", "1")], Some((retry, "Http500"))),
            (200, &[("rehop-outcome", "Park")], Some((park, "Http200"))),
            (
                200,
                &[("rehop-outcome", "prak")],
                Some((retry, "BadOutcome")),
            ),
            (
                200,
                &[("rehop-outcome", "ack"), ("rehop-outcome", "park")],
                Some((retry, "BadOutcome")),
            ),
            (422, &[("rehop-outcome", "retry")], Some((retry, "Http422"))),
            (
                410,
                &[("rehop-outcome", "discard")],
                Some((Kind::Discard, "Http410")),
            ),
        ] {
            let Reply::Outcome(outcome) = judged(status, headers, "") else {
                panic!("{status}")
            };
            assert_eq!(
                outcome
                    .as_ref()
                    .err()
                    .map(|it| (it.kind(), &*it.failure.class)),
                expected
            );
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3601));
        for (value, minutes) in [
            ("120", 2),
            (&*in_an_hour, 60),
            ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ] {
            let Reply::Busy(wait, _) = judged(503, &[("retry-after", value)], "") else {
                panic!("{value}")
            };
            assert_eq!((wait.as_secs() + 30) / 60, minutes);
        }
    }

    #[test]
    fn the_text_is_the_problem_or_the_body() {
        let problem = [("content-type", "application/problem+json; charset=utf-8")];
        for (headers, body, expected) in [
            (
                &problem[..],
                r#"{"title": "No stock", "detail": "tea"}"#,
                "No stock: tea",
            ),
            (&problem, "{cut", "{cut"),
            (&[], " boom\n", "boom"),
            (&[], "", "the service answered 500 Internal Server Error"),
        ] {
            let Reply::Outcome(Err(error)) = judged(500, headers, body) else {
                panic!("{body}")
            };
            assert_eq!(error.failure.text, expected);
        }
    }
}
