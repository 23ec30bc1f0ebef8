//! A client's socket, with a name that no other will have. Its address may be given out again.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tonic::transport::server::Connected;
use uuid::Uuid;

use crate::departure::Departure;

/// Every request has its connection's among its extensions.
#[derive(Clone, Copy)]
pub struct ConnectionId(pub Uuid);

pub struct Connection {
    socket: TcpStream,
    id: ConnectionId,
    /// Until the client's first byte, for which a draining server would wait.
    while_silent: Option<Departure>,
}

impl Connection {
    pub fn new(socket: TcpStream, departure: Departure) -> Self {
        Self { socket, id: ConnectionId(Uuid::new_v4()), while_silent: Some(departure) }
    }

    fn socket(self: Pin<&mut Self>) -> Pin<&mut TcpStream> {
        Pin::new(&mut self.get_mut().socket)
    }
}

impl Connected for Connection {
    type ConnectInfo = ConnectionId;

    fn connect_info(&self) -> ConnectionId {
        self.id
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.as_mut().socket().poll_read(context, buffer);
        self.while_silent.take_if(|_| read.is_ready());
        // The server polls every connection when it begins to shut down, so this needs no waker.
        match self.while_silent.as_ref().is_some_and(Departure::is_refusing) {
            true => Poll::Ready(Ok(())),
            false => read,
        }
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.socket().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.socket().poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_shutdown(context)
    }
}
