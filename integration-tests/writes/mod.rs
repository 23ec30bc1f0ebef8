//! The catalog, and writes.

mod catalog;
mod copy;
mod faults;
mod format;
mod kills;
mod planners;
mod tables;

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use ebbtide_client::{Client, Error};
use ebbtide_local::{Log, Process};
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tonic::Code;

use crate::support::{BINARY, MANY_TASKS, Rig, Setup, bounded};

/// For tests that wait for a sweep.
const SHORT_LEASE: &str = "--lease 600ms";
/// Several tasks' worth of rows, which [`FINGERPRINT`] tells from any that differ.
const ORDERS: &str =
    "select o_orderkey as k, o_orderstatus as status, o_comment as note from orders";
const FINGERPRINT: &str = "count(*), count(distinct k), sum(k), sum(length(note))";

/// A cluster with a warehouse and an allowed folder that the test can look into.
struct Site {
    rig: Rig,
    folder: TempDir,
    flags: String,
}

impl Site {
    async fn start(executors: usize, flags: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), executors, flags).await
    }

    async fn start_in(folder: TempDir, executors: usize, flags: &str) -> Self {
        std::fs::create_dir_all(folder.path().join("out")).unwrap();
        let root = folder.path().display();
        let flags = format!("{MANY_TASKS} --warehouse {root}/warehouse --allow {root}/out {flags}");
        let rig = Rig::start(Setup { executors, planner: &flags, ..Setup::default() }).await;
        Self { rig, folder, flags }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A quoted path in the allowed folder.
    fn out(&self, name: &str) -> String {
        format!("'{}/out/{name}'", self.folder.path().display())
    }

    fn stored_files(&self) -> Vec<String> {
        files_below(&self.path("warehouse/files"))
    }

    async fn run(&self, script: &str) {
        for sql in script.split(';') {
            self.rows(sql).await;
        }
    }

    async fn rows(&self, sql: &str) -> Vec<String> {
        rows(&self.client, sql).await
    }

    async fn refuses(&self, sql: &str, code: Code, words: &str) {
        assert_refused(self.query(sql).await, code, words);
    }

    async fn assert_has_orders(&self, table: &str) {
        let expected = self.rows(&format!("select {FINGERPRINT} from ({ORDERS})")).await;
        assert_eq!(self.rows(&format!("select {FINGERPRINT} from {table}")).await, expected);
    }

    async fn restart_planner(&mut self) {
        self.rig.cluster.restart_planner().await.unwrap();
        self.rig.client = self.cluster.client().await.unwrap();
    }

    async fn another_planner(&self) -> anyhow::Result<(Process, Client)> {
        let scheduler = self.cluster.scheduler.address();
        let flags = format!("--listen 127.0.0.1:0 --scheduler {scheduler} {}", self.flags);
        let flags: Vec<_> = flags.split_whitespace().map(String::from).collect();
        let log = Log::File(self.path("another-planner.log"));
        let planner = Process::start(Path::new(&*BINARY), "planner", &flags, log).await?;
        let client = Client::connect(planner.address()).await?;
        Ok((planner, client))
    }
}

impl Deref for Site {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.rig
    }
}

type Outcome = Result<Vec<RecordBatch>, Error>;

/// A write runs when it is planned, so it is not `Rig::send` that starts one.
fn begin(client: &Client, sql: &str) -> JoinHandle<Outcome> {
    let (client, sql) = (client.clone(), sql.to_owned());
    tokio::spawn(async move { bounded(&sql, client.query(&sql)).await })
}

/// Each row with its cells between bars. A null is empty.
async fn rows(client: &Client, sql: &str) -> Vec<String> {
    let batches = bounded(sql, client.query(sql)).await.unwrap_or_else(|it| panic!("{sql}: {it}"));
    let row = |batch: &RecordBatch, row| {
        let cells = batch.columns().iter().map(|it| array_value_to_string(it, row).unwrap());
        cells.collect::<Vec<_>>().join("|")
    };
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(|it| row(batch, it))).collect()
}

#[track_caller]
fn assert_refused(outcome: Outcome, code: Code, words: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("no refusal that says {words:?}"));
    assert!(error.to_string().contains(words), "{error} does not say {words:?}");
    assert_eq!(error.code(), code, "{error}");
}

/// Sorted, with an empty folder as its name and a slash.
fn files_below(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap();
        match (entry.path().is_dir(), files_below(&entry.path())) {
            (false, _) => names.push(name),
            (true, below) if below.is_empty() => names.push(format!("{name}/")),
            (true, below) => names.extend(below.iter().map(|it| format!("{name}/{it}"))),
        }
    }
    names.sort();
    names
}
