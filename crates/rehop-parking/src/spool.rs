//! Messages set aside while the lot is held, so that memory does not grow with its depth.

use std::{
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    num::NonZeroU32,
};

use lapin::protocol::basic::{gen_properties, parse_properties};
use rehop_core::Route;
use tempfile::SpooledTempFile;

use crate::{Error, error::Result, message::RawMessage};

/// Past this the messages move to a file that has no name, and so ends with the process.
const IN_MEMORY: usize = 16 << 20;
/// Messages are written, and mostly read, one after another, so this much moves in one call.
const CHUNK: usize = 128 << 10;
const PARTS: usize = 4;

#[derive(Debug)]
pub(crate) struct Spool {
    file: BufReader<SpooledTempFile>,
    /// The length of the file, which `tail` follows.
    written: u64,
    tail: Vec<u8>,
    /// Where the next read would start, unless a write or a failure has moved that.
    position: Option<u64>,
}

/// Where a message is in its spool.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slot {
    start: u64,
    lengths: [u32; PARTS],
}

/// Where some bytes are, of which there is at least one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    start: u64,
    length: NonZeroU32,
}

impl Slot {
    /// The size of the message with its properties.
    pub(crate) fn bytes(&self) -> u64 {
        self.lengths.into_iter().map(u64::from).sum()
    }
}

impl Default for Spool {
    fn default() -> Self {
        Self {
            file: BufReader::with_capacity(CHUNK, tempfile::spooled_tempfile(IN_MEMORY)),
            written: 0,
            tail: Vec::new(),
            position: None,
        }
    }
}

impl Spool {
    pub(crate) fn put(&mut self, message: &RawMessage) -> Result<Slot> {
        self.write(message).map_err(failed)
    }

    pub(crate) fn get(&mut self, slot: Slot) -> Result<RawMessage> {
        self.read(slot).map_err(failed)
    }

    pub(crate) fn put_bytes(&mut self, bytes: &[u8]) -> Result<Extent> {
        let start = self.append(&[bytes]).map_err(failed)?;
        Ok(Extent {
            start,
            length: NonZeroU32::new(bytes.len() as u32).ok_or(Error::CutShort)?,
        })
    }

    pub(crate) fn get_bytes(&mut self, extent: Extent, into: &mut Vec<u8>) -> Result<()> {
        into.resize(extent.length.get() as usize, 0);
        self.read_at(extent.start, into).map_err(failed)
    }

    fn write(&mut self, message: &RawMessage) -> io::Result<Slot> {
        let properties = gen_properties(&message.properties)(Vec::new().into());
        let (properties, _) = properties.map_err(io::Error::other)?.into_inner();
        let parts = [
            message.route.exchange.as_bytes(),
            message.route.routing_key.as_bytes(),
            &properties,
            &message.body,
        ];
        Ok(Slot {
            start: self.append(&parts)?,
            lengths: parts.map(|part| part.len() as u32),
        })
    }

    /// Gives where they start.
    fn append(&mut self, parts: &[&[u8]]) -> io::Result<u64> {
        let start = self.written + self.tail.len() as u64;
        parts
            .iter()
            .for_each(|part| self.tail.extend_from_slice(part));
        if self.tail.len() >= CHUNK {
            self.write_tail()?;
        }
        Ok(start)
    }

    fn read_at(&mut self, start: u64, into: &mut [u8]) -> io::Result<()> {
        if start >= self.written {
            self.write_tail()?;
        }
        match self.position.take() {
            // This keeps what is buffered, where a reader only skips some messages.
            Some(at) => self
                .file
                .seek_relative(start.cast_signed() - at.cast_signed())?,
            None => drop(self.file.seek(SeekFrom::Start(start))?),
        }
        self.file.read_exact(into)?;
        self.position = Some(start + into.len() as u64);
        Ok(())
    }

    fn write_tail(&mut self) -> io::Result<()> {
        self.position = None;
        self.file.seek(SeekFrom::Start(self.written))?;
        self.file.get_mut().write_all(&self.tail)?;
        self.written += self.tail.len() as u64;
        self.tail = Vec::new();
        Ok(())
    }

    fn read(&mut self, slot: Slot) -> io::Result<RawMessage> {
        let [exchange, key, properties, body] = slot.lengths.map(|length| length as usize);
        let head = exchange + key + properties;
        let mut bytes = vec![0; head + body];
        self.read_at(slot.start, &mut bytes)?;
        let text = |part| String::from_utf8_lossy(part).into_owned();
        let route = Route::new(text(&bytes[..exchange]), text(&bytes[exchange..][..key]));
        let (_, properties) = parse_properties(&bytes[exchange + key..head])
            .map_err(|_| io::Error::from(io::ErrorKind::InvalidData))?;
        bytes.drain(..head);
        Ok(RawMessage {
            route,
            properties,
            body: bytes,
        })
    }
}

fn failed(error: io::Error) -> Error {
    Error::file("use a temporary file (TMPDIR) in", std::env::temp_dir())(error)
}

#[cfg(test)]
mod tests {
    use lapin::BasicProperties;
    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_message_comes_back_whatever_is_put_and_got_between(
            steps in vec((prop_oneof![0..9usize, 0..CHUNK, Just(IN_MEMORY / 4)], vec(any::<Index>(), 0..2)), 1..20),
        ) {
            let (mut spool, mut kept) = (Spool::default(), Vec::new());
            for (length, gets) in steps {
                let message = RawMessage {
                    route: Route::new("exchange", kept.len().to_string()),
                    properties: BasicProperties::default().with_priority(3),
                    body: vec![kept.len() as u8; length],
                };
                kept.push((spool.put(&message).unwrap(), message));
                for (slot, message) in gets.iter().map(|index| index.get(&kept)) {
                    prop_assert!(spool.get(*slot).unwrap() == *message);
                }
            }
            for (slot, message) in kept {
                prop_assert!(spool.get(slot).unwrap() == message);
            }
        }
    }
}
