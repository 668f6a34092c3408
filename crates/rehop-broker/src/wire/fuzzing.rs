//! The way in for the targets in `fuzz/`. No other build has it.

use std::{io::Read, num::NonZeroUsize};

use super::{Inbox, SocketControl};

/// What lapin is given when the broker's bytes arrive at most `chunk` at a time.
pub fn receive(mut bytes: &[u8], chunk: NonZeroUsize) -> Vec<u8> {
    let (mut inbox, socket) = (Inbox::default(), SocketControl::default());
    let (mut output, mut buffer) = (Vec::new(), [0; 512]);
    while let Ok(read @ 1..) = Read::take(&mut bytes, chunk.get() as u64).read(inbox.room()) {
        inbox.fill(read, &socket);
        while let count @ 1.. = inbox.take(&mut buffer) {
            output.extend_from_slice(&buffer[..count]);
        }
    }
    output
}
