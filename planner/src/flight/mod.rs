//! Flight SQL, as clients speak it.

mod actions;
mod connection;
mod gate;
mod metadata;
mod prepared;
mod progress;
mod service;
mod session_options;
mod statements;
mod uploads;
mod wire;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ebbtide_proto::net::Listener;
use futures::StreamExt;

use crate::Cluster;
use crate::issued::Issued;
use crate::session::Sessions;
use crate::sql::Compiler;
use connection::Connection;
use gate::Gate;
use statements::Ticketed;

/// How long a client that answers no ping keeps its queries.
const CLIENT_PATIENCE: Duration = Duration::from_secs(60);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);

/// What all calls share.
struct Service {
    cluster: Arc<Cluster>,
    compiler: Arc<Compiler>,
    sessions: Sessions,
    tickets: Arc<Issued<Ticketed>>,
    prepared: Issued<prepared::Prepared>,
    polled: Issued<progress::Polled>,
}

pub async fn serve(
    listener: Listener,
    cluster: Arc<Cluster>,
    compiler: Arc<Compiler>,
) -> std::io::Result<()> {
    let server = cluster.settings.trust.server(CLIENT_PATIENCE)?;
    let departure = cluster.departure.clone();
    let connect = move |socket| std::io::Result::Ok(Connection::new(socket, departure.clone()));
    let incoming = cluster.departure.door(listener.incoming()?.map(connect));
    let idle = cluster.departure.idle();
    let service = Arc::new(Service {
        cluster,
        compiler,
        sessions: Sessions::default(),
        tickets: Arc::new(Issued::new(statements::LIFETIME, statements::MAX_BYTES)),
        prepared: Issued::new(prepared::LIFETIME, prepared::MAX_BYTES),
        polled: Issued::new(progress::LIFETIME, progress::MAX_BYTES),
    });
    tokio::select! {
        served = server.serve_with_incoming_shutdown(Gate::new(service.clone()), incoming, idle) => {
            served.map_err(std::io::Error::other)
        }
        never = service.expire() => match never {},
    }
}

impl Service {
    async fn expire(&self) -> Infallible {
        let mut rounds = tokio::time::interval(EXPIRY_INTERVAL);
        loop {
            rounds.tick().await;
            self.sessions.expire();
            self.tickets.expire();
            // A query that was cancelled from elsewhere would hold up a drain.
            self.tickets.retain(|it| !matches!(it, Ticketed::Query(query) if query.has_ended()));
            self.prepared.expire();
            self.polled.expire();
        }
    }
}
