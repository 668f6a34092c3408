//! Compressed bodies.
#![no_main]

use rehop_broker::lapin::BasicProperties;
use rehop_core::Route;
use rehop_parking::{Body, Filter, Lot, fuzzing};

const MAX_INFLATED_BYTES: usize = 16 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // With this name, whatever no first bytes give away is tried as bare deflate.
    let properties = BasicProperties::default().with_content_encoding("deflate".into());
    let message = fuzzing::message(
        Route::new("", ""),
        properties,
        bytes.into(),
        &Lot::of("orders"),
    );
    match message.details().decoded.map(|decoded| decoded.body) {
        Some(Body::Text(text)) => {
            assert!(text.len() <= MAX_INFLATED_BYTES);
            let mut filter = Filter::default();
            filter.body = text.chars().next_back().map(String::from);
            assert!(filter.matches(&message));
        }
        Some(Body::Base64(text)) => assert!(text.len() <= MAX_INFLATED_BYTES.div_ceil(3) * 4),
        None => {}
    }
    assert_eq!(message.body(), bytes);
});
