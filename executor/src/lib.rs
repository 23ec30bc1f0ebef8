//! The executor: runs tasks, holds their outputs, coordinates queries, and drains on a notice.
//!
//! It has three runtimes, so that a busy CPU delays neither a heartbeat nor a fetch: the caller's
//! for the scheduler's stream, one for the network and for coordinating, and one for query work.

pub mod cloud;
mod coordinator;
mod copies;
mod flight;
mod gates;
mod inputs;
mod lifecycle;
mod metrics;
mod outbox;
mod query;
mod session;
mod tasks;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use ebbtide_engine::exchange::{BadWorkDir, Fetcher, Spool, Store};
use ebbtide_engine::session::STACK_BYTES;
use ebbtide_engine::table::Files;
use ebbtide_engine::task::Engine;
use ebbtide_proto::health;
use ebbtide_proto::net::{Listener, NetError};
use ebbtide_proto::peers::Peers;
use ebbtide_proto::trust::Trust;
use ebbtide_proto::{ExecutorId, QueryId};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::watch;

use gates::Gates;
use query::Query;

pub struct Settings {
    pub scheduler: String,
    pub trust: Trust,
    /// Where others reach it, if not where it listens.
    pub advertise: Option<String>,
    pub cores: usize,
    pub memory: u64,
    pub work_dir: PathBuf,
    /// If not given, the cloud says, or else it is spot.
    pub on_demand: Option<bool>,
    /// If not given, the cloud says.
    pub pool: Option<String>,
    /// How long a SIGTERM is assumed to leave.
    pub grace: Duration,
    pub spool: Option<String>,
    pub cloud: Option<cloud::Cloud>,
    pub metadata_url: Option<url::Url>,
    pub fault_gates: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Net(#[from] NetError),
    #[error(transparent)]
    Cloud(#[from] cloud::WatchError),
    #[error("others cannot reach an executor at {0}: say where they can with --advertise")]
    Unreachable(String),
    #[error(transparent)]
    WorkDir(#[from] BadWorkDir),
    #[error("cannot use the spool {0}: {1}")]
    Spool(String, String),
    #[error("the scheduler refused this executor: {0}")]
    Refused(String),
    #[error("cannot start")]
    Start(#[from] std::io::Error),
}

/// What lasts as long as the process.
struct Node {
    address: String,
    trust: Trust,
    /// Set while it is registered.
    id: Mutex<Option<ExecutorId>>,
    queries: DashMap<QueryId, Arc<Query>>,
    engine: Engine,
    fetcher: Fetcher,
    spool: Option<Spool>,
    open_fetches: watch::Sender<usize>,
    status: metrics::Status,
    gates: Gates,
    work: Handle,
    network: Handle,
}

/// An executor that is ready to run.
pub struct Executor {
    node: Arc<Node>,
    listener: Listener,
    lifecycle: lifecycle::Lifecycle,
    _runtimes: [Detached; 2],
}

impl Executor {
    /// Checks the settings, and starts to listen for SIGTERM.
    pub fn new(listener: Listener, settings: Settings) -> Result<Self, Error> {
        let address = match &settings.advertise {
            Some(address) => {
                ebbtide_proto::net::endpoint(address, Duration::ZERO).map(|_| address.clone())?
            }
            None if listener.address.ip().is_unspecified() => {
                return Err(Error::Unreachable(listener.address.to_string()));
            }
            None => listener.address.to_string(),
        };
        let files = Arc::new(Files::default());
        let store = Store::new(settings.memory, settings.cores, &settings.work_dir)?;
        let spool = settings.spool.as_ref().map(|place| {
            Spool::open(place, &files, true)
                .map_err(|cause| Error::Spool(place.clone(), cause.message().into()))
        });
        let spool = spool.transpose()?;
        let work = Detached::new("work", settings.cores)?;
        let network = Detached::new("network", (settings.cores / 4).max(2))?;
        let node = Node {
            gates: Gates::new(settings.fault_gates.clone(), &address),
            address,
            trust: settings.trust.clone(),
            id: Mutex::new(None),
            queries: DashMap::new(),
            fetcher: Fetcher {
                peers: Peers::new(network.handle(), settings.trust.clone()),
                files: files.clone(),
            },
            engine: Engine { store, files },
            spool,
            open_fetches: watch::Sender::new(0),
            status: metrics::Status::default(),
            work: work.handle(),
            network: network.handle(),
        };
        let lifecycle = lifecycle::Lifecycle::new(settings)?;
        Ok(Self { node: Arc::new(node), listener, lifecycle, _runtimes: [work, network] })
    }

    /// Returns once the executor has had a notice and drained.
    pub async fn run(self, http: Option<Listener>) -> Result<(), Error> {
        let Self { node, listener, lifecycle, _runtimes } = self;
        node.work.spawn(async { ebbtide_engine::session::warm_up() });
        copies::sweep_abandoned(&node);
        let server = flight::Server::start(&node, listener);
        let health =
            health::serve(http, None, health::routes(node.clone()), std::future::pending());
        let ended = tokio::select! {
            ended = lifecycle.run(&node) => ended,
            failed = health => failed.map_err(Error::Start),
        };
        server.stop().await;
        ended
    }
}

/// A runtime that can be dropped inside another, and does not wait for its tasks.
struct Detached(Option<Runtime>);

impl Detached {
    fn new(name: &str, threads: usize) -> std::io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads).thread_name(name).thread_stack_size(STACK_BYTES);
        Ok(Self(Some(builder.enable_all().build()?)))
    }

    fn handle(&self) -> Handle {
        self.0.as_ref().expect("taken only when dropped").handle().clone()
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
