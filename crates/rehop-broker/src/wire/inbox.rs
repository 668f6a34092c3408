//! What the broker sends, checked frame by frame before lapin sees it.

use std::sync::atomic::Ordering;

use lapin::types::parsing::parse_field_table;
use rehop_core::headers;

use super::{
    FRAME_HEAD, Peer, Purpose, ServerInfo, SocketControl, WIDE_FRAME, sanitize,
    spool::{Spool, StandIn},
};

const METHOD: u8 = 1;
const CONTENT_HEADER: u8 = 2;
const BODY: u8 = 3;
const HEARTBEAT: u8 = 8;
const FRAME_END: u8 = 0xce;
const READ_SIZE: usize = 64 * 1024;

#[derive(Debug, Default)]
pub(super) struct Inbox {
    /// `..taken` has gone to lapin, `taken..checked` is ready for it, and `checked..filled` is the
    /// start of a frame.
    bytes: Vec<u8>,
    taken: usize,
    checked: usize,
    filled: usize,
    /// The peer does not speak AMQP, which is for lapin to report.
    is_foreign: bool,
    unreadable_key: Option<Vec<u8>>,
    spool: Spool,
}

impl Inbox {
    /// Copies out what is ready.
    pub(super) fn take(&mut self, buffer: &mut [u8]) -> usize {
        let count = buffer.len().min(self.checked - self.taken);
        buffer[..count].copy_from_slice(&self.bytes[self.taken..][..count]);
        self.taken += count;
        count
    }

    /// Room to read into.
    pub(super) fn room(&mut self) -> &mut [u8] {
        if self.taken > 0 {
            self.bytes.copy_within(self.taken..self.filled, 0);
            (self.checked, self.filled, self.taken) =
                (self.checked - self.taken, self.filled - self.taken, 0);
        }
        if self.bytes.len() < self.filled + READ_SIZE / 2 {
            self.bytes.resize(self.filled + READ_SIZE, 0);
        }
        &mut self.bytes[self.filled..]
    }

    /// Checks the frames that the bytes just read into [`room`](Self::room) complete.
    pub(super) fn fill(&mut self, read: usize, socket: &SocketControl) {
        self.filled += read;
        while !self.is_foreign
            && let Some(&[kind, high, low, a, b, c, d]) =
                self.bytes[self.checked..self.filled].first_chunk()
        {
            let mut size = u32::from_be_bytes([a, b, c, d]) as usize;
            self.is_foreign = !matches!(kind, METHOD | CONTENT_HEADER | BODY | HEARTBEAT)
                || size > WIDE_FRAME as usize;
            let start = self.checked + FRAME_HEAD;
            if self.is_foreign && socket.server.get().is_none() {
                recognize([kind, high, low], socket);
            }
            if self.is_foreign || start + size >= self.filled {
                break;
            }
            let payload = &mut self.bytes[start..start + size];
            let channel = u16::from_be_bytes([high, low]);
            if kind == BODY {
                socket.backlog.add_body(channel, payload);
                if let Some(stand_in) = self.spool.body(channel, payload, &socket.bodies) {
                    let frame: &[u8] = match stand_in {
                        StandIn::Heartbeat => &[HEARTBEAT, 0, 0, 0, 0, 0, 0, FRAME_END],
                        StandIn::Placeholder => &[BODY, high, low, 0, 0, 0, 1, 0, FRAME_END],
                    };
                    size = self.shrink_frame(size, frame);
                }
            } else if kind == METHOD {
                self.spool.method(channel, payload, &socket.bodies);
                inspect_method(channel, payload, socket);
                self.unreadable_key = sanitize::routing_key(payload);
            } else if kind == CONTENT_HEADER {
                socket.backlog.add_header(channel, payload);
                self.spool.header(channel, payload, &socket.bodies);
                let key = self.unreadable_key.take();
                if let Some(sanitized) = sanitize::content_header(payload, key.as_deref()) {
                    tracing::warn!(
                        "a message has properties that are not UTF-8 or are nested too deeply; they are in its {} header",
                        headers::UNREADABLE
                    );
                    socket.has_sanitized.store(true, Ordering::Release);
                    self.filled = self.filled - size + sanitized.len();
                    let replaced = start..start + std::mem::replace(&mut size, sanitized.len());
                    self.bytes[start - 4..start].copy_from_slice(&(size as u32).to_be_bytes());
                    self.bytes.splice(replaced, sanitized);
                }
            }
            self.checked = start + size + 1;
        }
        if self.is_foreign {
            self.checked = self.filled;
        }
    }

    /// Puts a frame that is no longer in place of the next one, and gives its payload's size.
    fn shrink_frame(&mut self, size: usize, frame: &[u8]) -> usize {
        let end = self.checked + FRAME_HEAD + size + 1;
        let new_end = self.checked + frame.len();
        self.bytes[self.checked..new_end].copy_from_slice(frame);
        self.bytes.copy_within(end..self.filled, new_end);
        self.filled -= end - new_end;
        frame.len() - FRAME_HEAD - 1
    }
}

fn recognize(first_bytes: [u8; 3], socket: &SocketControl) {
    let _ = socket.peer.set(match &first_bytes {
        // An alert.
        [21, 3, _] => Peer::Tls,
        b"HTT" => Peer::Http,
        _ => return,
    });
}

fn inspect_method(channel: u16, method: &mut [u8], socket: &SocketControl) {
    match method {
        // connection.start: the protocol's version, then the server's properties.
        [0, 10, 0, 10, _, _, properties @ ..] => {
            if let Ok((_, properties)) = parse_field_table(&*properties) {
                if headers::text(&properties, "product") == Some("LavinMQ") {
                    let _ = socket.peer.set(Peer::LavinMq);
                    socket.cut();
                }
                let _ = socket.server.set(ServerInfo {
                    version: headers::text(&properties, "version")
                        .and_then(|text| text.parse().ok()),
                    cluster_name: headers::text(&properties, "cluster_name").map(str::to_owned),
                });
            }
        }
        // channel.close: the broker has refused something.
        [0, 20, 0, 40, close @ ..] => {
            socket.refused_channels.fetch_add(1, Ordering::Release);
            socket.refusals.take(channel, close);
        }
        // basic.return
        [0, 60, 0, 50, ..] => drop(socket.returns.fetch_add(1, Ordering::Release)),
        // connection.close-ok
        [0, 10, 0, 51] => socket.is_closed.store(true, Ordering::Release),
        // connection.tune: the most channels, the largest frame, the heartbeat.
        [0, 10, 0, 30, _, _, a, b, c, d, _, _] if socket.purpose == Purpose::Consuming => {
            let _ = socket
                .broker_frame_max
                .set(u32::from_be_bytes([*a, *b, *c, *d]));
            [*a, *b, *c, *d] = WIDE_FRAME.to_be_bytes();
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
        [
            &[kind, 0, 1][..],
            &(payload.len() as u32).to_be_bytes(),
            payload,
            &[0xce],
        ]
        .concat()
    }

    fn pass_through(input: &[u8], chunk: usize) -> Vec<u8> {
        pass_to(&SocketControl::default(), input, chunk)
    }

    fn pass_to(socket: &SocketControl, input: &[u8], chunk: usize) -> Vec<u8> {
        let (mut inbox, mut output, mut buffer) = (Inbox::default(), Vec::new(), [0; 5]);
        for bytes in input.chunks(chunk) {
            inbox.room()[..bytes.len()].copy_from_slice(bytes);
            inbox.fill(bytes.len(), socket);
            while let count @ 1.. = inbox.take(&mut buffer) {
                output.extend_from_slice(&buffer[..count]);
            }
        }
        output
    }

    #[test]
    fn frames_come_out_the_same_however_they_are_cut() {
        let header = [&[0; 12][..], &[4, 0], b"\x01\xff"].concat();
        let around = |header: &[u8]| {
            [
                frame(HEARTBEAT, b""),
                frame(CONTENT_HEADER, header),
                frame(BODY, b"\xff body"),
            ]
            .concat()
        };
        let expected = around(&sanitize::content_header(&header, None).unwrap()).repeat(2);
        for chunk in 1..100 {
            assert_eq!(
                pass_through(&around(&header).repeat(2), chunk),
                expected,
                "{chunk}"
            );
        }
    }

    #[tokio::test]
    async fn a_large_body_is_kept_aside_whole_in_memory_or_on_disk() {
        let delivery = |tag: u64, size: u64, bodies: &[Vec<u8>]| {
            let method = [&[0, 60, 0, 60, 1, b'c'][..], &tag.to_be_bytes(), &[0; 3]].concat();
            let header = [&[0, 60, 0, 0][..], &size.to_be_bytes(), &[0; 2]].concat();
            [
                frame(METHOD, &method),
                frame(CONTENT_HEADER, &header),
                bodies.concat(),
            ]
            .concat()
        };
        let body = |tag: u64| Vec::from_iter((0..30_000).map(|at| (at * tag % 251) as u8));
        let (mut input, mut expected) = (Vec::new(), Vec::new());
        for tag in 1..=3 {
            let frames = Vec::from_iter(body(tag).chunks(29_999).map(|part| frame(BODY, part)));
            input.extend(delivery(tag, 30_000, &frames));
            let heartbeat = vec![HEARTBEAT, 0, 0, 0, 0, 0, 0, FRAME_END];
            expected.extend(delivery(tag, 1, &[heartbeat, frame(BODY, &[0])]));
        }
        let small = delivery(4, 2, &[frame(BODY, b"hi")]);
        input.extend(&small);
        expected.extend(&small);

        for chunk in [1, 777, 32_000] {
            let socket = SocketControl::default();
            socket.bodies.enable(40_000);
            assert_eq!(pass_to(&socket, &input, chunk), expected);
            for tag in 1..=3 {
                let kept = socket.bodies.take(1, tag).unwrap();
                assert_eq!(kept.is_on_disk(), tag > 1);
                assert_eq!(kept.load().await.unwrap(), body(tag));
            }
            assert!(socket.bodies.take(1, 4).is_none());
        }
    }

    #[test]
    fn what_is_not_amqp_passes_unchanged() {
        let reply = b"HTTP/1.1 400 Bad Request\r\n\r\n";
        assert_eq!(pass_through(reply, 3), reply);
    }
}
