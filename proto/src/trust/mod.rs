//! What roles prove to each other: a shared secret, and TLS.

mod secret;
mod tls;

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use futures::StreamExt;
use tokio_rustls::TlsAcceptor;
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint, Server};
use tower::Service;

use crate::net::{self, Listener, NetError};
use secret::Guarded;
pub use secret::{Secret, Signed};
pub use tls::{Authority, Identity};

/// The default is open, and in plain text.
#[derive(Clone, Default)]
pub struct Trust {
    pub secret: Option<Secret>,
    /// With it, this role serves TLS.
    pub identity: Option<Identity>,
    /// With it, this role calls the others over TLS.
    pub authority: Option<Authority>,
}

#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("cannot use {flag} {}: {cause}", path.display())]
    File { flag: &'static str, path: PathBuf, cause: String },
    #[error("--tls-name '{0}' is not a host name or an IP address")]
    Name(String),
    #[error("executors call each other, so with TLS each needs --tls-cert, --tls-key and --tls-ca")]
    HalfTls,
}

impl Trust {
    /// An executor must serve what it would itself call.
    pub fn check_executor(&self) -> Result<(), TrustError> {
        let is_whole = self.identity.is_some() == self.authority.is_some();
        is_whole.then_some(()).ok_or(TrustError::HalfTls)
    }

    /// An endpoint of another role, which gives up after `patience` without an answer.
    pub fn endpoint(&self, address: &str, patience: Duration) -> Result<Endpoint, NetError> {
        let Some(authority) = &self.authority else { return net::endpoint(address, patience) };
        let endpoint = net::endpoint_of("https", address, patience)?;
        let config = authority.config(endpoint.uri()).timeout(patience);
        endpoint.tls_config(config).map_err(|_| NetError::Address(address.into()))
    }

    pub fn sign(&self, channel: Channel) -> Signed {
        Signed::new(channel, self.secret)
    }

    /// For a server of HTTP/1, if this role serves TLS.
    pub fn acceptor(&self) -> Option<TlsAcceptor> {
        self.identity.as_ref().map(Identity::acceptor)
    }

    /// A gRPC server that drops a client which has not answered a ping for `patience`.
    pub fn server(&self, patience: Duration) -> std::io::Result<Server> {
        let server = net::server(patience);
        let Some(identity) = &self.identity else { return Ok(server) };
        server.tls_config(identity.config()).map_err(std::io::Error::other)
    }

    /// Serves other roles until `stop`, and then until their calls have ended.
    pub async fn serve<S>(
        &self,
        listener: Listener,
        patience: Duration,
        service: S,
        stop: impl Future<Output = ()>,
    ) -> std::io::Result<()>
    where
        S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible>,
        S: Clone + Send + Sync + 'static,
        S::Future: Send + 'static,
    {
        let (server, service) = (self.server(patience)?, Guarded::new(service, self.secret));
        let incoming = listener.incoming()?.map(std::io::Result::Ok);
        let served = server.serve_with_incoming_shutdown(service, incoming, stop);
        served.await.map_err(std::io::Error::other)
    }
}
