//! Archives, as files that people have edited, cut or saved in another encoding.
#![no_main]

use rehop_broker::lapin::types::is_sendable_short_string;
use rehop_core::Route;
use rehop_fuzz::{messages::WORK_QUEUE, wire::sendable};
use rehop_parking::{
    ArchiveFault, Error, Lot, ParkedMessage,
    fuzzing::{read_archive, route, write_archive},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let lot = Lot::of(WORK_QUEUE);
    let (messages, end) = read_archive(bytes, &lot);
    if let Err(Error::Archive(ArchiveFault::Invalid { line, .. })) = end {
        let lines = bytes.split(|byte| *byte == b'\n').count();
        assert!((1..=lines as u64).contains(&line));
    }
    if messages.is_empty() {
        return;
    }

    let expected: Vec<_> = messages.iter().map(content).collect();
    let written = write_archive(&messages).expect("what was read can be written");
    let text = str::from_utf8(&written).expect("an archive is UTF-8");
    let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16());
    // In UTF-16 a replacement character cannot be told from damage, and is refused.
    let utf16 = (!text.contains('\u{fffd}')).then(|| utf16.flat_map(u16::to_le_bytes).collect());
    for saved in [Some(Vec::from(text)), utf16].into_iter().flatten() {
        let (read, end) = read_archive(&saved, &lot);
        end.expect("what was written can be read");
        assert_eq!(Vec::from_iter(read.iter().map(content)), expected);

        // A cut anywhere before the last line break leaves whole messages, and is noticed.
        let cut = bytes.iter().map(|byte| usize::from(*byte)).sum::<usize>();
        let (read, end) = read_archive(&saved[..2 + cut % (saved.len() - 4)], &lot);
        let is_cut = matches!(end, Err(Error::Archive(ArchiveFault::Truncated { .. })));
        assert!(is_cut, "{end:?}");
        assert!(expected.starts_with(&Vec::from_iter(read.iter().map(content))));
    }
});

/// All that an archive keeps of a message, which must be one that can be published.
fn content(message: &ParkedMessage) -> (Route, Vec<u8>, Vec<u8>) {
    let route = route(message).clone();
    assert!(is_sendable_short_string(&route.routing_key));
    let mut properties = message.properties().clone();
    sendable(&properties);
    if let Some(table) = properties.headers() {
        let mut kept = table.inner().clone();
        kept.retain(|name, _| !matches!(name.as_str(), "x-delivery-count" | "x-acquired-count"));
        properties = properties.with_headers(kept.into());
    }
    (route, sendable(&properties), message.body().to_vec())
}
