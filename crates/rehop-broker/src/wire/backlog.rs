//! Backpressure on the socket. A prefetch counts messages, whatever their size, and lapin keeps
//! all that it reads.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::SocketControl;

/// While this lives, its connection reads nothing once a channel's untaken messages pass a size.
///
/// Answers and heartbeats wait behind those messages, so keep taking while awaiting an answer.
#[derive(Debug)]
#[must_use]
pub struct ReadLimit(Arc<SocketControl>);

/// The messages that have arrived on the limited channel, and that nobody has taken.
#[derive(Debug, Default)]
pub(super) struct Backlog(Mutex<Option<Counts>>);

#[derive(Debug, Default)]
struct Counts {
    channel: u16,
    limit: u64,
    sizes: VecDeque<u64>,
    bytes: u64,
    /// The size of the message that is arriving, and how much of its body is still to come.
    arriving: (u64, u64),
}

impl ReadLimit {
    pub(crate) fn new(socket: Arc<SocketControl>, channel: u16, limit: u64) -> Self {
        *socket.backlog.counts() = Some(Counts {
            channel,
            limit,
            ..Counts::default()
        });
        Self(socket)
    }

    /// Makes room: one message of the channel has been taken from lapin.
    pub fn message_taken(&self) {
        let was_full = self.0.backlog.is_full();
        if let Some(counts) = self.0.backlog.counts().as_mut() {
            counts.bytes -= counts.sizes.pop_front().unwrap_or(0);
        }
        if was_full {
            self.0.reader.wake();
        }
    }
}

impl Drop for ReadLimit {
    fn drop(&mut self) {
        *self.0.backlog.counts() = None;
        self.0.reader.wake();
    }
}

impl Backlog {
    /// Only whole messages count, so that one of any size can always arrive.
    pub(super) fn is_full(&self) -> bool {
        (self.counts().as_ref()).is_some_and(|counts| counts.bytes > counts.limit)
    }

    /// Notes a content header, which gives the size of the body after its class and weight.
    pub(super) fn add_header(&self, channel: u16, frame: &[u8]) {
        let body = frame.get(4..).and_then(<[u8]>::first_chunk);
        let body = body.copied().map_or(0, u64::from_be_bytes);
        self.arrive(channel, |_| (body.saturating_add(frame.len() as u64), body));
    }

    pub(super) fn add_body(&self, channel: u16, frame: &[u8]) {
        self.arrive(channel, |(size, left)| {
            (size, left.saturating_sub(frame.len() as u64))
        });
    }

    fn arrive(&self, channel: u16, advance: impl FnOnce((u64, u64)) -> (u64, u64)) {
        if let Some(counts) = self.counts().as_mut().filter(|it| it.channel == channel) {
            counts.arriving = advance(counts.arriving);
            if let (size @ 1.., 0) = counts.arriving {
                counts.arriving = (0, 0);
                counts.sizes.push_back(size);
                counts.bytes += size;
            }
        }
    }

    fn counts(&self) -> MutexGuard<'_, Option<Counts>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_untaken_messages_of_the_channel_stop_the_reading() {
        let socket = Arc::new(SocketControl::default());
        let (backlog, limit) = (&socket.backlog, ReadLimit::new(socket.clone(), 1, 50));
        let header = [&[0; 4][..], &200_u64.to_be_bytes()].concat();
        for (channel, is_full) in [(2, false), (1, true)] {
            backlog.add_header(channel, &header);
            backlog.add_body(channel, &[0; 100]);
            assert!(!backlog.is_full());
            backlog.add_body(channel, &[0; 100]);
            assert_eq!(backlog.is_full(), is_full);
        }
        limit.message_taken();
        assert!(!backlog.is_full());
        backlog.add_header(1, &[0; 60]);
        assert!(backlog.is_full(), "headers count too");
        drop(limit);
        assert!(!backlog.is_full());
    }
}
