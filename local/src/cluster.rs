//! A scheduler, a planner and executors as child processes.

use std::time::Duration;

use anyhow::{Context, anyhow};
use ebbtide_client::Client;
use tempfile::TempDir;
use tokio::time::timeout;

use crate::system::System;
use crate::{Process, Spec};

const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A running cluster. Dropping it kills its processes.
#[derive(Debug)]
pub struct Cluster {
    // The scheduler is dropped last, so that nobody lives to complain of losing it.
    pub planner: Process,
    pub executors: Vec<Process>,
    pub scheduler: Process,
    spec: Spec,
    executors_started: usize,
    _warehouse: Option<TempDir>,
}

impl Cluster {
    /// Returns once the planner sees every executor as alive.
    pub async fn start(mut spec: Spec) -> anyhow::Result<Self> {
        let mut warehouse = None;
        if spec.warehouse.is_none() {
            let folder = TempDir::with_prefix("ebbtide-warehouse-");
            let folder = warehouse.insert(folder.context("cannot make a temporary warehouse")?);
            spec.warehouse = Some(folder.path().display().to_string());
        }
        let scheduler = spec.start_scheduler(&[]).await?;
        let planner = spec.start_planner(scheduler.address(), &[]).await?;

        let mut cluster = Self {
            planner,
            executors: Vec::new(),
            scheduler,
            spec,
            executors_started: 0,
            _warehouse: warehouse,
        };
        for _ in 0..cluster.spec.executors {
            cluster.add_executor(&[]).await?;
        }
        cluster.wait_for_alive(cluster.spec.executors).await?;
        Ok(cluster)
    }

    /// The planner's `grpc://HOST:PORT`.
    pub fn url(&self) -> String {
        format!("grpc://{}", self.planner.address())
    }

    pub async fn client(&self) -> anyhow::Result<Client> {
        Ok(Client::login(self.url(), &self.spec.credentials).await?)
    }

    /// Starts one more executor, which may not have registered yet when this returns.
    /// A flag in `extra_args` replaces the spec's flag of that name.
    pub async fn add_executor(&mut self, extra_args: &[&str]) -> anyhow::Result<&mut Process> {
        self.executors_started += 1;
        let (scheduler, number) = (self.scheduler.address(), self.executors_started);
        let executor = self.spec.start_executor(scheduler, number, extra_args).await?;
        Ok(self.executors.push_mut(executor))
    }

    /// Kills the scheduler, and starts another at the same address.
    pub async fn restart_scheduler(&mut self) -> anyhow::Result<()> {
        self.scheduler.kill().await?;
        self.scheduler = self.spec.start_scheduler(&["--listen", self.scheduler.address()]).await?;
        Ok(())
    }

    /// Kills the planner, and starts another at the same address, with the same warehouse.
    pub async fn restart_planner(&mut self) -> anyhow::Result<()> {
        self.planner.kill().await?;
        let listen = ["--listen", self.planner.address()];
        self.planner = self.spec.start_planner(self.scheduler.address(), &listen).await?;
        Ok(())
    }

    /// Waits, for a minute at most, until exactly `count` executors are `alive`.
    pub async fn wait_for_alive(&self, count: usize) -> anyhow::Result<()> {
        let system = System(self.client().await?);
        let mut last_seen = "the planner did not answer".to_owned();
        let reached = timeout(PATIENCE, async {
            loop {
                last_seen = match system
                    .members()
                    .await
                    .map(|all| all.iter().filter(|it| it.is_alive()).count())
                {
                    Ok(alive) if alive == count => return,
                    Ok(alive) => format!("there are {alive}"),
                    // The planner may be between two schedulers.
                    Err(error) => format!("{error:#}"),
                };
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        })
        .await;
        reached.map_err(|_| anyhow!("waited {PATIENCE:?} for {count} live executors: {last_seen}"))
    }
}
