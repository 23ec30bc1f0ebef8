//! A cluster of real processes, and the means to watch and disturb it.

pub(crate) mod gates;
pub(crate) mod tables;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use datafusion::prelude::SessionContext;
use ebbtide_benches::answers::{self, Order};
use ebbtide_benches::tpch;
use ebbtide_client::{Client, Error};
use ebbtide_local::{Cluster, Process, Spec};
use nix::sys::signal::Signal;
use tempfile::TempDir;
use tokio::task::JoinHandle;

use gates::Gates;

/// The binary under test: the one just built, unless `EBBTIDE_BINARY` names an installed one.
pub(crate) static BINARY: LazyLock<String> = LazyLock::new(|| {
    std::env::var("EBBTIDE_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_ebbtide").into())
});
pub(crate) const SCALE: f64 = 0.02;
/// Gives every stage several tasks, even on tiny tables.
pub(crate) const MANY_TASKS: &str = "--split-bytes 16KiB --small-query-bytes 0";
/// Only a hang takes this long.
const HANG: Duration = Duration::from_secs(60);

pub(crate) fn tpch() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("tpch-{SCALE}"));
        tpch::data::generate(&folder, SCALE).unwrap();
        folder
    });
    &FOLDER
}

pub(crate) async fn bounded<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(HANG, work).await.unwrap_or_else(|_| panic!("hung waiting for {what}"))
}

pub(crate) async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    bounded(what, wait).await;
}

/// A loopback address that no other test uses, so that a port on it can be given up and taken again.
pub(crate) fn own_host(number: u8) -> String {
    if cfg!(target_os = "linux") { format!("127.0.{number}.1") } else { "127.0.0.1".into() }
}

/// Each role's flags, split at spaces.
pub(crate) struct Setup<'a> {
    pub data: &'a Path,
    pub executors: usize,
    pub scheduler: &'a str,
    pub planner: &'a str,
    pub executor: &'a str,
}

impl Default for Setup<'_> {
    fn default() -> Self {
        // A loaded test machine must not pass for a dead executor.
        Self {
            data: tpch(),
            executors: 3,
            scheduler: "--dead-after 60s",
            planner: MANY_TASKS,
            executor: "",
        }
    }
}

pub(crate) struct Rig {
    pub cluster: Cluster,
    pub client: Client,
    pub gates: Gates,
    data: PathBuf,
    reference: tokio::sync::OnceCell<SessionContext>,
    logs: TempDir,
}

/// A query that has been sent.
pub(crate) struct Running {
    pub id: String,
    pub sql: String,
    pub answer: JoinHandle<Result<Vec<RecordBatch>, Error>>,
}

impl Rig {
    pub async fn start(setup: Setup<'_>) -> Self {
        let (gates, logs) = (Gates::open().await, TempDir::new().unwrap());
        let split = |flags: &str| flags.split_whitespace().map(String::from).collect();
        let spec = Spec {
            data: Some(setup.data.display().to_string()),
            executors: setup.executors,
            scheduler_args: split(setup.scheduler),
            planner_args: split(setup.planner),
            executor_args: split(&format!(
                "--cores 1 --fault-gates {} {}",
                gates.address, setup.executor
            )),
            logs: Some(logs.path().into()),
            ..Spec::new(BINARY.as_str())
        };
        let cluster = Cluster::start(spec).await.unwrap();
        let client = cluster.client().await.unwrap();
        Self {
            cluster,
            client,
            gates,
            data: setup.data.into(),
            reference: Default::default(),
            logs,
        }
    }

    pub async fn query(&self, sql: &str) -> Result<Vec<RecordBatch>, Error> {
        bounded(sql, self.client.query(sql)).await
    }

    pub async fn send(&self, sql: &str) -> Running {
        let query = self.client.plan(sql).await.unwrap();
        let id = query.id().into();
        Running {
            id,
            sql: sql.into(),
            answer: tokio::spawn(futures::TryStreamExt::try_collect(query.batches())),
        }
    }

    pub async fn expected(&self, sql: &str) -> Vec<RecordBatch> {
        let reference = self
            .reference
            .get_or_init(async || answers::reference(&self.data).await.unwrap())
            .await;
        answers::expected(reference, sql)
            .await
            .unwrap_or_else(|error| panic!("DataFusion fails {sql}: {error:#}"))
    }

    /// What is wrong with the cluster's answer, if it is not single-process DataFusion's.
    pub async fn disagreement(&self, sql: &str, order: Order<'_>) -> Option<String> {
        let problem = match self.query(sql).await {
            Ok(actual) => {
                answers::compare(&self.expected(sql).await, &actual, order).err()?.to_string()
            }
            Err(error) => error.to_string(),
        };
        Some(format!("{sql}\n    {problem}"))
    }

    /// Waits for a query, and asserts that its rows are single-process DataFusion's.
    pub async fn assert_right(&self, running: &mut Running) {
        let actual = bounded(&running.sql, &mut running.answer).await.unwrap().unwrap();
        answers::compare(&self.expected(&running.sql).await, &actual, Order::Any).unwrap();
    }

    /// The first column of an answer, as text.
    pub async fn column(&self, sql: &str) -> Vec<String> {
        let batches = self.query(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        let cells = |batch: &RecordBatch| {
            (0..batch.num_rows())
                .map(|row| array_value_to_string(batch.column(0), row).unwrap())
                .collect::<Vec<_>>()
        };
        batches.iter().flat_map(cells).collect()
    }

    pub async fn value(&self, sql: &str) -> String {
        let [value] =
            self.column(sql).await.try_into().unwrap_or_else(|all| panic!("{sql} gave {all:?}"));
        value
    }

    /// Waits until a query of the system tables gives `true`.
    pub async fn until(&self, sql: &str) {
        eventually(sql, async || self.column(sql).await == ["true"]).await;
    }

    /// Waits until the planner, which hears of things after the executors do, lists a query so.
    pub async fn until_query(&self, running: &Running, condition: &str) {
        self.until(&format!("select {condition} from system.queries where id = '{}'", running.id))
            .await;
    }

    /// Waits until no executor has anything left of any query.
    pub async fn until_clean(&self) {
        let held = "queries + tasks + outputs + reserved_bytes + spilled_bytes";
        self.until(&format!("select bool_and(coalesce({held} = 0, false)) from system.usage"))
            .await;
    }

    /// The newest executor process at an address.
    pub fn executor(&mut self, address: &str) -> &mut Process {
        self.cluster
            .executors
            .iter_mut()
            .rfind(|it| it.address() == address)
            .expect("a known executor")
    }

    pub fn signal(&mut self, address: &str, signal: Signal) {
        self.executor(address).signal(signal).unwrap();
    }

    pub fn signal_all(&self, signal: Signal) {
        self.cluster.executors.iter().for_each(|executor| executor.signal(signal).unwrap());
    }

    /// Starts an executor, and returns its address.
    pub async fn add_executor(&mut self, flags: &str) -> String {
        let flags: Vec<_> = flags.split_whitespace().collect();
        self.cluster.add_executor(&flags).await.unwrap().address().into()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for log in std::fs::read_dir(self.logs.path()).into_iter().flatten().flatten() {
            if std::thread::panicking() {
                let text = std::fs::read_to_string(log.path()).unwrap_or_default();
                eprintln!("--- {}\n{text}", log.file_name().display());
            }
        }
    }
}
