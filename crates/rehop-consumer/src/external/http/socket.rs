//! The bytes to and from a service, which may answer and close before it has read a request's body.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_rustls::client::TlsStream;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    fn tcp(&self) -> Option<&TcpStream>;
}

/// Hides a failed write from hyper, which would give up with that answer unread.
pub(super) struct Socket {
    stream: Box<dyn Stream>,
    has_failed_write: bool,
}

impl Socket {
    pub(super) fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream,
            has_failed_write: false,
        }
    }

    /// Whether bytes were sent to a socket that had been closed.
    pub(super) fn was_reset(&self) -> bool {
        self.has_failed_write
            || (self.stream.tcp()).is_some_and(|tcp| matches!(tcp.take_error(), Ok(Some(_))))
    }

    fn hide_failure<T>(
        &mut self,
        write: Poll<io::Result<T>>,
        all: impl FnOnce() -> T,
    ) -> Poll<io::Result<T>> {
        write.map(|outcome| {
            outcome.or_else(|_| {
                self.has_failed_write = true;
                Ok(all())
            })
        })
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.hide_failure(write, || slices.iter().map(|slice| slice.len()).sum())
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let write = Pin::new(&mut self.stream).poll_flush(context);
        self.hide_failure(write, || ())
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Stream for TcpStream {
    fn tcp(&self) -> Option<&TcpStream> {
        Some(self)
    }
}

impl Stream for TlsStream<TcpStream> {
    fn tcp(&self) -> Option<&TcpStream> {
        Some(self.get_ref().0)
    }
}

#[cfg(unix)]
impl Stream for tokio::net::UnixStream {
    fn tcp(&self) -> Option<&TcpStream> {
        None
    }
}
