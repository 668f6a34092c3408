//! Keeps the large bodies of prefetched messages out of memory.
//!
//! A prefetch counts messages, and cannot be taken back once they turn out to be large. Giving
//! them back counts toward their delivery limit, and a broker closes a connection that is not read
//! for 30 seconds. So all is read, what exceeds the budget goes to a temporary file, and lapin is
//! given a body of one byte in place of each large one.

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak,
        atomic::{AtomicUsize, Ordering},
    },
};

/// Smaller bodies go through lapin, where the prefetch bounds them.
const LARGE: u64 = 16 << 10;
/// A file is freed with its last body, so a new one is begun past this size.
const FILE_BYTES: u64 = 64 << 20;

/// A delivery's body, in memory or in a temporary file.
pub struct Body {
    /// The start of the body.
    extent: Option<Extent>,
    /// The rest: all of it within the budget, and otherwise what the file did not take.
    memory: Vec<u8>,
    _reservation: Option<Reservation>,
}

/// The bodies that have arrived, by channel and delivery tag.
#[derive(Debug, Default)]
pub(crate) struct Bodies {
    budget: OnceLock<usize>,
    reserved: Arc<AtomicUsize>,
    arrived: Mutex<HashMap<(u16, u64), Body>>,
}

/// Follows the frames of a connection, on lapin's thread, so a slow disk slows the reading.
#[derive(Debug, Default)]
pub(super) struct Spool {
    /// The delivery whose content header comes next.
    announced: Option<(u16, u64)>,
    arriving: Option<Arriving>,
    file: Weak<Mutex<File>>,
    file_bytes: u64,
    has_warned: bool,
}

/// What lapin is given in place of a body frame.
pub(super) enum StandIn {
    /// It shows that the connection is alive.
    Heartbeat,
    /// It completes the delivery.
    Placeholder,
}

#[derive(Debug)]
struct Arriving {
    delivery: (u16, u64),
    missing: u64,
    body: Body,
}

#[derive(Clone)]
struct Extent {
    file: Arc<Mutex<File>>,
    start: u64,
    bytes: usize,
}

struct Reservation {
    reserved: Arc<AtomicUsize>,
    bytes: usize,
}

impl Body {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.extent.as_ref().map_or(0, |extent| extent.bytes) + self.memory.len()
    }

    /// Whether loading it takes more memory.
    pub fn is_on_disk(&self) -> bool {
        self.extent.is_some()
    }

    /// The body itself, which no longer counts toward the budget.
    pub async fn load(self) -> io::Result<Vec<u8>> {
        let bytes = self.bytes();
        let Some(extent) = self.extent else {
            return Ok(self.memory);
        };
        let rest = self.memory;
        let mut body = vec![0; bytes];
        let reading = move || {
            let mut file = lock(&extent.file);
            file.seek(SeekFrom::Start(extent.start))?;
            file.read_exact(&mut body[..extent.bytes])?;
            body[extent.bytes..].copy_from_slice(&rest);
            Ok(body)
        };
        tokio::task::spawn_blocking(reading).await?
    }

    /// A copy of the body, which stays aside.
    pub async fn peek(&self) -> io::Result<Vec<u8>> {
        let (extent, memory) = (self.extent.clone(), self.memory.clone());
        Self {
            extent,
            memory,
            _reservation: None,
        }
        .load()
        .await
    }

    /// Memory takes what the file does not, so an error loses nothing.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let written = match &mut self.extent {
            Some(extent) if self.memory.is_empty() => match extent.append(bytes) {
                Ok(()) => return Ok(()),
                error => error,
            },
            _ => Ok(()),
        };
        self.memory.extend_from_slice(bytes);
        written
    }
}

impl Bodies {
    pub(crate) fn enable(&self, budget: usize) {
        let _ = self.budget.set(budget);
    }

    pub(crate) fn take(&self, channel: u16, delivery_tag: u64) -> Option<Body> {
        lock(&self.arrived).remove(&(channel, delivery_tag))
    }

    fn reserve(&self, bytes: u64) -> Option<Reservation> {
        let free = self
            .budget
            .get()?
            .checked_sub(self.reserved.load(Ordering::Relaxed))?;
        let bytes = usize::try_from(bytes).ok().filter(|bytes| *bytes <= free)?;
        self.reserved.fetch_add(bytes, Ordering::Relaxed);
        Some(Reservation {
            reserved: self.reserved.clone(),
            bytes,
        })
    }
}

impl Spool {
    pub(super) fn method(&mut self, channel: u16, method: &[u8], bodies: &Bodies) {
        if bodies.budget.get().is_none() {
            return;
        }
        self.announced = None;
        match method {
            // basic.deliver: the consumer's tag, then the delivery's.
            [0, 60, 0, 60, length, rest @ ..] => {
                let tag = rest
                    .get(usize::from(*length)..)
                    .and_then(<[u8]>::first_chunk);
                self.announced = tag.map(|tag| (channel, u64::from_be_bytes(*tag)));
            }
            // channel.open-ok: the number is used again, and tags start afresh.
            [0, 20, 0, 11, ..] => lock(&bodies.arrived).retain(|&(of, _), _| of != channel),
            _ => {}
        }
    }

    /// Makes the header of a large delivery announce the placeholder.
    pub(super) fn header(&mut self, channel: u16, header: &mut [u8], bodies: &Bodies) {
        let Some(delivery) = self.announced.take().filter(|&(on, _)| on == channel) else {
            return;
        };
        let Some(size) = header.get_mut(4..).and_then(<[u8]>::first_chunk_mut) else {
            return;
        };
        let missing = u64::from_be_bytes(*size);
        if missing < LARGE || self.arriving.is_some() {
            return;
        }
        *size = 1u64.to_be_bytes();
        let reservation = bodies.reserve(missing);
        let extent = match reservation {
            Some(_) => None,
            None => self
                .allot(missing)
                .inspect_err(|error| self.warn(error))
                .ok(),
        };
        let body = Body {
            extent,
            memory: Vec::with_capacity(reservation.as_ref().map_or(0, |it| it.bytes)),
            _reservation: reservation,
        };
        self.arriving = Some(Arriving {
            delivery,
            missing,
            body,
        });
    }

    /// Takes the frame if it is part of a large body.
    pub(super) fn body(&mut self, channel: u16, part: &[u8], bodies: &Bodies) -> Option<StandIn> {
        let mut arriving = self.arriving.take_if(|it| it.delivery.0 == channel)?;
        if let Err(error) = arriving.body.append(part) {
            self.warn(&error);
        }
        arriving.missing = arriving.missing.saturating_sub(part.len() as u64);
        if arriving.missing > 0 {
            self.arriving = Some(arriving);
            return Some(StandIn::Heartbeat);
        }
        lock(&bodies.arrived).insert(arriving.delivery, arriving.body);
        Some(StandIn::Placeholder)
    }

    fn allot(&mut self, bytes: u64) -> io::Result<Extent> {
        let file = match self.file.upgrade().filter(|_| self.file_bytes < FILE_BYTES) {
            Some(file) => file,
            None => {
                let file = Arc::new(Mutex::new(tempfile::tempfile()?));
                (self.file, self.file_bytes) = (Arc::downgrade(&file), 0);
                file
            }
        };
        let start = self.file_bytes;
        self.file_bytes = start.saturating_add(bytes);
        Ok(Extent {
            file,
            start,
            bytes: 0,
        })
    }

    fn warn(&mut self, error: &io::Error) {
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                folder = %std::env::temp_dir().display(),
                %error,
                "cannot write a temporary file, so large messages wait in memory; set TMPDIR, or lower the prefetch"
            );
        }
    }
}

impl Extent {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(self.start + self.bytes as u64))?;
        file.write_all(bytes)?;
        self.bytes += bytes.len();
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.reserved.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// Leaves out the content.
impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Body({} bytes)", self.bytes())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_that_stops_taking_a_body_loses_none_of_it() {
        let mut written = tempfile::NamedTempFile::new().unwrap();
        written.write_all(b"one ").unwrap();
        let read_only = Arc::new(Mutex::new(File::open(written.path()).unwrap()));
        let mut body = Body {
            extent: Some(Extent {
                file: read_only,
                start: 0,
                bytes: 4,
            }),
            memory: Vec::new(),
            _reservation: None,
        };
        assert!(body.append(b"two ").is_err());
        body.append(b"three").unwrap();
        assert_eq!(body.load().await.unwrap(), b"one two three");
    }
}
