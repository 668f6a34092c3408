//! A bound on open connections, so that idle clients cannot take every file descriptor.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    task::{Context, Poll, Waker},
    time::Instant,
};

use axum::serve::Listener;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
};

const MOST_CONNECTIONS: usize = 64;

/// A connection past the bound takes the place of the one that has been idle longest.
#[derive(Debug)]
pub struct BoundedListener {
    listener: TcpListener,
    open: Vec<Weak<Mutex<Slot>>>,
}

#[derive(Debug)]
pub struct Connection(Arc<Mutex<Slot>>);

#[derive(Debug)]
struct Slot {
    /// `None` once it has had to make room.
    stream: Option<TcpStream>,
    /// It has sent something since it last got something.
    awaits_answer: bool,
    last_active: Instant,
    waker: Option<Waker>,
}

impl BoundedListener {
    /// With at most 64 connections.
    pub fn new(listener: TcpListener) -> Self {
        Self {
            listener,
            open: Vec::new(),
        }
    }

    fn make_room(&mut self) {
        self.open.retain(|slot| {
            slot.upgrade()
                .is_some_and(|slot| lock(&slot).stream.is_some())
        });
        let open = self
            .open
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|_| self.open.len() >= MOST_CONNECTIONS);
        let idleness = |slot: &Arc<Mutex<Slot>>| {
            let slot = lock(slot);
            (slot.awaits_answer, slot.last_active)
        };
        if let Some(idlest) = open.min_by_key(idleness) {
            let mut idlest = lock(&idlest);
            idlest.stream = None;
            idlest.waker.take().into_iter().for_each(Waker::wake);
        }
    }
}

impl Listener for BoundedListener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let (stream, address) = Listener::accept(&mut self.listener).await;
        self.make_room();
        let slot = Arc::new(Mutex::new(Slot {
            stream: Some(stream),
            awaits_answer: false,
            last_active: Instant::now(),
            waker: None,
        }));
        self.open.push(Arc::downgrade(&slot));
        (Connection(slot), address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

impl Connection {
    /// `is_read` says which way the bytes go, if any do.
    fn poll<T>(
        &self,
        context: &mut Context<'_>,
        is_read: Option<bool>,
        poll: impl FnOnce(Pin<&mut TcpStream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let mut slot = lock(&self.0);
        let stream = slot
            .stream
            .as_mut()
            .ok_or(io::Error::from(io::ErrorKind::ConnectionAborted))?;
        let polled = poll(Pin::new(stream), context);
        match (&polled, is_read) {
            (Poll::Pending, _) => slot.waker = Some(context.waker().clone()),
            (_, Some(is_read)) => {
                (slot.awaits_answer, slot.last_active) = (is_read, Instant::now())
            }
            _ => {}
        }
        polled
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll(context, Some(true), |stream, context| {
            stream.poll_read(context, buffer)
        })
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll(context, Some(false), |stream, context| {
            stream.poll_write(context, bytes)
        })
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(context, None, AsyncWrite::poll_flush)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(context, None, AsyncWrite::poll_shutdown)
    }
}

fn lock(slot: &Mutex<Slot>) -> MutexGuard<'_, Slot> {
    slot.lock().unwrap_or_else(PoisonError::into_inner)
}
