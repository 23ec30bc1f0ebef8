//! The settings of every gRPC connection.

use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::net::{TcpListener, TcpStream};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};

/// The largest message between roles. Plans over very many files come closest.
pub const MAX_MESSAGE_BYTES: usize = 512 << 20;
/// How many messages may wait for a slow peer before its stream counts as broken.
pub const OUTBOX_MESSAGES: usize = 1 << 16;
/// How long a silent scheduler or planner is waited for before its stream counts as broken.
pub const CONTROL_PATIENCE: Duration = Duration::from_secs(15);

const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 256 << 20;
const FRAME_BYTES: u32 = 1 << 20;
const PING_INTERVAL: Duration = Duration::from_secs(1);
/// Accepting fails when the process is out of files, and would at once fail again.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum NetError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: std::io::Error },
    #[error("'{0}' is not an address of the form HOST:PORT")]
    Address(String),
}

/// A bound port that nobody serves yet.
pub struct Listener {
    socket: std::net::TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    pub async fn bind(address: &str) -> Result<Self, NetError> {
        let bind = async {
            let socket = TcpListener::bind(address).await?.into_std()?;
            Ok(Self { address: socket.local_addr()?, socket })
        };
        bind.await.map_err(|cause| NetError::Listen { address: address.into(), cause })
    }

    /// Accepts connections on the current runtime.
    pub fn incoming(self) -> std::io::Result<BoxStream<'static, TcpStream>> {
        let accepted =
            TcpIncoming::from(TcpListener::from_std(self.socket)?).with_nodelay(Some(true));
        let or_pause = move |accepted: std::io::Result<TcpStream>| async move {
            if let Err(cause) = &accepted {
                tracing::warn!("cannot accept a connection at {}: {cause}", self.address);
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            accepted.ok()
        };
        Ok(accepted.filter_map(or_pause).boxed())
    }
}

/// A server that drops a client which has not answered a ping for `patience`.
pub(crate) fn server(patience: Duration) -> Server {
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .http2_keepalive_interval(Some(patience / 3))
        .http2_keepalive_timeout(Some(patience))
}

/// An endpoint that gives up on a server which has not answered for `patience`.
pub fn endpoint(address: &str, patience: Duration) -> Result<Endpoint, NetError> {
    endpoint_of("http", address, patience)
}

pub(crate) fn endpoint_of(
    scheme: &str,
    address: &str,
    patience: Duration,
) -> Result<Endpoint, NetError> {
    let endpoint = Endpoint::from_shared(format!("{scheme}://{address}")).ok();
    let endpoint = endpoint.filter(|it| it.uri().port().is_some() && it.uri().path() == "/");
    Ok(endpoint
        .ok_or_else(|| NetError::Address(address.into()))?
        .tcp_nodelay(true)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .connect_timeout(patience)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(patience))
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error)
}
