//! The planner: speaks Flight SQL, owns the catalog, pins plans, and retries queries.

mod admission;
mod answer;
mod attempts;
mod catalog;
mod departure;
mod flight;
mod history;
mod issued;
mod link;
mod logins;
mod members;
mod metrics;
mod pools;
mod session;
mod sql;
mod syntax;
mod tracked;
mod tuning;
mod warehouse;
mod web;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::DataFusionError;
use ebbtide_engine::exchange::{BadWorkDir, Fetcher, Store};
use ebbtide_engine::table::Files;
use ebbtide_engine::write::Folder;
use ebbtide_proto::dialer::SchedulerDialer;
use ebbtide_proto::health;
use ebbtide_proto::net::{Listener, NetError};
use ebbtide_proto::peers::Peers;
use ebbtide_proto::trust::Trust;
use ebbtide_recovery::retry::Bounds;
use futures::FutureExt;
use futures::future::try_join;
use tokio::runtime::Handle;

use admission::Admission;
use departure::Departure;
use history::History;
use link::Link;
pub use logins::Logins;
use members::Members;
use pools::Pools;

pub struct Settings {
    pub scheduler: String,
    /// A folder or URL whose files and folders are read-only tables.
    pub data: Option<String>,
    /// A folder or URL for the catalog and its tables.
    pub warehouse: String,
    /// How long the files of a write or a query are kept after its planner falls silent.
    pub lease: Duration,
    /// The other places that SQL may read and write.
    pub allow: Vec<String>,
    pub logins: Logins,
    pub trust: Trust,
    /// For results that clients have yet to read.
    pub memory: u64,
    pub work_dir: PathBuf,
    pub max_result_bytes: u64,
    pub max_result_disk: u64,
    pub max_running: usize,
    pub max_queued: usize,
    pub statement_timeout: Option<Duration>,
    pub executor_wait: Duration,
    pub recovery_time: Duration,
    /// How long a drain may take.
    pub grace: Duration,
    pub split_bytes: u64,
    pub broadcast_bytes: u64,
    pub small_query_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Net(#[from] NetError),
    #[error("{}", ebbtide_engine::error::query_error(.0))]
    Catalog(DataFusionError),
    #[error(transparent)]
    WorkDir(#[from] BadWorkDir),
    #[error("the scheduler refused this planner: {0}")]
    Refused(String),
    #[error("cannot serve")]
    Serve(#[from] std::io::Error),
}

/// What queries need of the cluster.
struct Cluster {
    settings: Settings,
    admission: Admission,
    link: Link,
    members: Members,
    history: History,
    fetcher: Fetcher,
    store: Arc<Store>,
    places: Arc<catalog::Places>,
    pools: Pools,
    departure: Departure,
}

impl Cluster {
    fn bounds(&self) -> Bounds {
        Bounds {
            executor_wait: self.settings.executor_wait,
            recovery_time: self.settings.recovery_time,
        }
    }
}

/// A planner that is ready to serve.
pub struct Planner {
    cluster: Arc<Cluster>,
    compiler: Arc<sql::Compiler>,
    dialer: SchedulerDialer,
}

impl Planner {
    /// Checks the settings, and that the data is there.
    pub async fn new(settings: Settings) -> Result<Self, Error> {
        let dialer = SchedulerDialer::new(&settings.scheduler, &settings.trust)?;
        let files = Arc::new(Files::default());
        let places = Arc::new(catalog::Places::new(&settings).map_err(Error::Catalog)?);
        let data =
            catalog::DataFolder::open(settings.data.as_deref(), places.clone(), files.clone());
        let data = data.await.map_err(Error::Catalog)?;
        let store = Store::new(settings.memory, 1, &settings.work_dir)?;
        store.limit_disk(settings.max_result_disk);
        let warehouse = Folder::at(&places.warehouse, &files).map_err(Error::Catalog)?;
        let cluster = Arc::new(Cluster {
            store,
            admission: Admission::new(settings.max_running, settings.max_queued),
            link: Link::default(),
            members: Members::default(),
            history: History::default(),
            fetcher: Fetcher {
                peers: Peers::new(Handle::current(), settings.trust.clone()),
                files,
            },
            places,
            pools: Pools::open(warehouse).await,
            departure: Departure::default(),
            settings,
        });
        let compiler =
            Arc::new(sql::Compiler::new(cluster.clone(), data).await.map_err(Error::Catalog)?);
        Ok(Self { cluster, compiler, dialer })
    }

    /// Serves until `stop`, and then drains.
    pub async fn serve(
        self,
        listener: Listener,
        http: Option<Listener>,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let Self { cluster, compiler, dialer } = self;
        tokio::spawn(async { ebbtide_engine::session::warm_up() });
        let page =
            http.as_ref().map(|it| web::routes(cluster.clone(), compiler.clone(), it.address));
        let routes = page.unwrap_or_default().merge(health::routes(cluster.clone()));
        let servers = try_join(
            flight::serve(listener, cluster.clone(), compiler),
            health::serve(
                http,
                cluster.settings.trust.acceptor(),
                routes,
                cluster.departure.idle(),
            ),
        );
        tokio::select! {
            why = link::maintain(&cluster, dialer) => return Err(Error::Refused(why)),
            never = cluster.keep_pools() => match never {},
            served = servers => served.map(drop)?,
            () = stop.then(|()| cluster.departure.run_out(cluster.settings.grace)) => {}
        }
        cluster.save_pools().await;
        Ok(())
    }
}
