//! A process of its own, in which nothing of rehop's has run yet.

#[test]
fn an_applications_own_http_client_has_a_tls_provider() {
    assert!(reqwest::Client::builder().build().is_ok());
}
