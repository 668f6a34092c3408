//! A request, before it is sent to a node.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;

use super::{ManagementError, Result};
use crate::http::CONNECT_LIMIT;

/// Listing tens of thousands of queues on a busy broker takes most of this.
const ANSWER_LIMIT: Duration = Duration::from_secs(60);

/// What a request takes, beyond the `management` tag and entry to the vhost.
#[derive(Clone, Copy)]
pub(super) enum Access {
    Read,
    Resource,
    Policymaker,
    Administrator,
}

#[derive(Clone)]
pub(super) struct Request {
    pub(super) action: String,
    pub(super) method: Method,
    pub(super) access: Access,
    path: Vec<String>,
    pub(super) vhost: Option<String>,
    pub(super) query: Vec<(&'static str, String)>,
    pub(super) body: Option<serde_json::Value>,
    pub(super) limit: Duration,
}

impl Request {
    pub(super) fn get(action: &str, path: &[&str]) -> Self {
        Self {
            action: action.to_owned(),
            method: Method::GET,
            access: Access::Read,
            path: path.iter().map(|&segment| segment.to_owned()).collect(),
            vhost: None,
            query: Vec::new(),
            body: None,
            limit: ANSWER_LIMIT,
        }
    }

    pub(super) fn in_vhost(mut self, vhost: &str) -> Self {
        self.vhost = Some(vhost.to_owned());
        self
    }

    pub(super) fn write(mut self, method: Method, access: Access) -> Self {
        (self.method, self.access) = (method, access);
        self
    }

    pub(super) fn query(mut self, key: &'static str, value: &str) -> Self {
        self.query.push((key, value.to_owned()));
        self
    }

    pub(super) fn without_statistics(self) -> Self {
        self.query("disable_stats", "true")
    }

    pub(super) fn body(mut self, body: serde_json::Value) -> Self {
        self.body = Some(body);
        self
    }

    /// A quick read on the side, for the same purpose.
    pub(super) fn probe(&self, path: &[&str]) -> Self {
        Self {
            limit: CONNECT_LIMIT,
            ..Self::get(&self.action, path)
        }
    }

    pub(super) fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    pub(super) fn url(&self, base: &str) -> Result<String> {
        let mut url = format!("{base}/api");
        for segment in &self.path {
            // However these are encoded, a URL with them names some other object.
            if matches!(segment.as_str(), "" | "." | "..") {
                return Err(ManagementError::UnaddressableName {
                    action: self.action.clone(),
                    name: segment.clone(),
                });
            }
            url.push('/');
            url.extend(utf8_percent_encode(segment, SEGMENT));
        }
        Ok(url)
    }
}

const SEGMENT: &percent_encoding::AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[cfg(test)]
mod tests {
    use super::*;

    fn url(name: &str) -> Result<String> {
        Request::get("read", &["queues", "/", name]).url("http://host")
    }

    #[test]
    fn a_name_is_one_segment_of_the_path() {
        assert_eq!(
            url("a/b %ö?#").unwrap(),
            "http://host/api/queues/%2F/a%2Fb%20%25%C3%B6%3F%23"
        );
    }

    #[test]
    fn a_name_that_would_address_another_object_is_refused() {
        for name in ["", ".", ".."] {
            let refused = matches!(url(name), Err(ManagementError::UnaddressableName { .. }));
            assert!(refused, "{name:?}");
        }
    }
}
