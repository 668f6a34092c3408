//! The byte stream under lapin. Owning it gives what lapin does not: the broker's greeting, a way
//! to cut a connection that is frozen or blocked, and messages that lapin alone could not read.

mod backlog;
#[cfg(fuzzing)]
pub mod fuzzing;
mod inbox;
mod refusals;
mod runtime;
mod sanitize;
mod spool;

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering},
    },
    task::{Context, Poll, ready},
};

use async_rs::{Runtime, Tokio, traits::Reactor};
use futures::{AsyncRead, AsyncWrite, task::AtomicWaker};
use lapin::{
    AsyncTcpStream, ConnectionProperties,
    tcp::{AMQPUriTcpExt, OwnedTLSConfig},
    uri::AMQPUri,
};
use rehop_core::BrokerVersion;

use backlog::Backlog;
pub use backlog::ReadLimit;
use inbox::Inbox;
use refusals::Refusals;
use spool::Bodies;
pub use spool::Body;

/// A frame's type, channel and size.
const FRAME_HEAD: usize = 7;
/// The frame size that lapin is told of on a connection for consuming. The broker adds `x-death`
/// to headers that already fill a frame, and sends the result though it is over the agreed size.
const WIDE_FRAME: u32 = 16 << 20;
/// The start of a `connection.tune-ok` frame, which two bytes of channels and the size follow.
const TUNE_OK: [u8; 11] = [1, 0, 0, 0, 0, 0, 12, 0, 10, 0, 31];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    #[default]
    Any,
    Consuming,
}

/// What is at the port, where its first bytes show that it is not RabbitMQ's AMQP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Peer {
    Tls,
    Http,
    LavinMq,
}

/// What a broker says of itself when a connection opens.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerInfo {
    /// Its version, unless it hides it.
    pub version: Option<BrokerVersion>,
    /// The name of its cluster, unless it hides it.
    pub cluster_name: Option<String>,
}

/// The connection's handle on its stream, which lapin's own thread drives.
#[derive(Debug, Default)]
pub(crate) struct SocketControl {
    pub(crate) server: OnceLock<ServerInfo>,
    pub(crate) peer: OnceLock<Peer>,
    pub(crate) bodies: Bodies,
    pub(crate) purpose: Purpose,
    /// What the broker offered, where lapin was told [`WIDE_FRAME`].
    broker_frame_max: OnceLock<u32>,
    is_cut: AtomicBool,
    /// The broker has agreed to close. lapin would log the end of the stream, or a cut, as an error.
    is_closed: AtomicBool,
    pub(crate) refusals: Refusals,
    backlog: Backlog,
    pub(crate) has_sanitized: AtomicBool,
    /// How many channels the broker has closed.
    pub(crate) refused_channels: AtomicU16,
    /// How many messages the broker has returned. Each counts before lapin sees it.
    pub(crate) returns: AtomicU64,
    reader: AtomicWaker,
}

struct Wire {
    stream: AsyncTcpStream<<Tokio as Reactor>::TcpStream>,
    socket: Arc<SocketControl>,
    inbox: Inbox,
    has_tuned: bool,
}

pub(crate) async fn connect(
    node: AMQPUri,
    tls: OwnedTLSConfig,
    properties: ConnectionProperties,
    socket: Arc<SocketControl>,
) -> Result<lapin::Connection, lapin::Error> {
    let tokio = Runtime::tokio_current();
    let dial = async move |node: AMQPUri, _| {
        let stream = node.connect_with_config_async(tls.as_ref(), &tokio).await?;
        Ok(AsyncTcpStream::Plain(Wire {
            stream,
            socket: socket.clone(),
            inbox: Inbox::default(),
            has_tuned: false,
        }))
    };
    lapin::Connection::connector(node, runtime::current(), dial, properties).await
}

impl SocketControl {
    pub(crate) fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            ..Self::default()
        }
    }

    pub(crate) fn cut(&self) {
        if !self.is_closed.load(Ordering::Acquire) {
            self.is_cut.store(true, Ordering::Release);
            self.reader.wake();
        }
    }

    fn check(&self) -> io::Result<()> {
        match self.is_cut.load(Ordering::Acquire) {
            true => Err(io::Error::new(
                io::ErrorKind::ConnectionAborted,
                "the connection was given up",
            )),
            false => Ok(()),
        }
    }
}

impl Wire {
    /// lapin agrees to the frame size that it was told; the broker must hear its own.
    fn with_brokers_frame_max(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let frame_max = self
            .socket
            .broker_frame_max
            .get()
            .filter(|_| !self.has_tuned)?;
        let at = bytes
            .windows(TUNE_OK.len())
            .position(|start| start == TUNE_OK)?
            + TUNE_OK.len()
            + 2;
        let mut bytes = bytes.to_vec();
        bytes
            .get_mut(at..at + 4)?
            .copy_from_slice(&frame_max.to_be_bytes());
        Some(bytes)
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.socket.reader.register(cx.waker());
        self.socket.check()?;
        let Self {
            stream,
            inbox,
            socket,
            ..
        } = &mut *self;
        loop {
            let taken = inbox.take(buffer);
            if taken > 0 || buffer.is_empty() {
                return Poll::Ready(Ok(taken));
            }
            if socket.backlog.is_full() || socket.is_closed.load(Ordering::Acquire) {
                return Poll::Pending;
            }
            match ready!(Pin::new(&mut *stream).poll_read(cx, inbox.room()))? {
                0 => return Poll::Ready(Ok(0)),
                read => inbox.fill(read, socket),
            }
        }
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.socket.check()?;
        if let Some(bytes) = self.with_brokers_frame_max(bytes) {
            let written = ready!(Pin::new(&mut self.stream).poll_write(cx, &bytes));
            self.has_tuned = true;
            return Poll::Ready(written);
        }
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.socket.check()?;
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.check()?;
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.socket.check().is_err() {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.stream).poll_close(cx)
    }
}
