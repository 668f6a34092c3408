//! Standard error. A command that runs for long must not stop, or wait, because nobody reads it.

use std::{
    io::{self, Write},
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
        mpsc::{SyncSender, sync_channel},
    },
    time::{Duration, Instant},
};

use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

use crate::terminal::wants_colour;

/// Past this, what is written is dropped.
const MOST_BYTES: usize = 4 << 20;
const MOST_WRITES: usize = 16_384;
const FLUSH_TIME: Duration = Duration::from_secs(1);

static QUEUE: OnceLock<SyncSender<Vec<u8>>> = OnceLock::new();
static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);
static DROPPED_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Stderr;

pub(crate) fn init() {
    let levels = std::env::var("REHOP_LOG").ok();
    // A span's attributes would be most of each line, and cost time for each message.
    let shows_spans = levels.is_some();
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| Stderr)
        .with_ansi(wants_colour(&io::stderr()))
        .with_target(false);
    // rehop explains in its own words what lapin logs.
    let levels = EnvFilter::new(format!("lapin=off,{}", levels.as_deref().unwrap_or("info")));
    let spans = filter_fn(move |it| shows_spans || it.is_event());
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(levels)
        .with(spans)
        .try_init();
}

/// From here on a thread does the writing, and what it cannot keep up with is dropped.
pub(crate) fn never_wait() -> io::Result<()> {
    let (queue, writes) = sync_channel::<Vec<u8>>(MOST_WRITES);
    std::thread::Builder::new().spawn(move || {
        for bytes in writes {
            let _ = io::stderr().write_all(&bytes);
            if let dropped @ 1.. = DROPPED_BYTES.swap(0, Ordering::Relaxed) {
                let _ = writeln!(
                    io::stderr(),
                    "standard error was not read in time; {dropped} bytes of the log are missing"
                );
            }
            QUEUED_BYTES.fetch_sub(bytes.len(), Ordering::Relaxed);
        }
    })?;
    let _ = QUEUE.set(queue);
    Ok(())
}

/// It cannot fail.
pub(crate) fn write(bytes: &[u8]) {
    let Some(queue) = QUEUE.get() else {
        return drop(io::stderr().write_all(bytes));
    };
    let has_room = QUEUED_BYTES.fetch_add(bytes.len(), Ordering::Relaxed) < MOST_BYTES;
    if !has_room || queue.try_send(bytes.to_vec()).is_err() {
        QUEUED_BYTES.fetch_sub(bytes.len(), Ordering::Relaxed);
        DROPPED_BYTES.fetch_add(bytes.len(), Ordering::Relaxed);
    }
}

/// Before the process ends.
pub(crate) fn flush() {
    let started = Instant::now();
    while QUEUED_BYTES.load(Ordering::Relaxed) > 0 && started.elapsed() < FLUSH_TIME {
        std::thread::sleep(Duration::from_millis(2));
    }
}

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
