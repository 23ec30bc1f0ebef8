//! Accepts HTTP connections, with TLS if there is a certificate.

use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use crate::net::Listener;

/// Handshakes run side by side, so that a stalled one delays no probe.
const HANDSHAKES: usize = 256;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);

type Connection = Either<TcpStream, TlsStream<TcpStream>>;

pub struct Connections {
    address: SocketAddr,
    opened: BoxStream<'static, Option<Connection>>,
}

impl Connections {
    pub fn new(listener: Listener, tls: Option<TlsAcceptor>) -> std::io::Result<Self> {
        let address = listener.address;
        let opening = listener.incoming()?.map(move |accepted| open(accepted, tls.clone()));
        Ok(Self { address, opened: opening.buffer_unordered(HANDSHAKES).boxed() })
    }
}

async fn open(stream: TcpStream, tls: Option<TlsAcceptor>) -> Option<Connection> {
    let Some(tls) = tls else { return Some(Either::Left(stream)) };
    timeout(HANDSHAKE_PATIENCE, tls.accept(stream)).await.ok()?.ok().map(Either::Right)
}

impl axum::serve::Listener for Connections {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        loop {
            if let Some(connection) = self.opened.next().await.flatten() {
                return (connection, self.address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        Ok(self.address)
    }
}
