//! A cluster of the run's own: its executors, their replacements, and what they hold at the end.

mod machine;
mod strike;
mod victims;

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use ebbtide_client::Client;
use futures::future::try_join_all;
use parking_lot::Mutex;
use tempfile::TempDir;
use uuid::Uuid;

use super::args::{Args, LocalArgs};
use crate::metadata::Cloud;
use crate::tpch::data;
use ebbtide_local::flags::overridden;
use ebbtide_local::network::Network;
use ebbtide_local::system::System;
use ebbtide_local::{Cluster, Spec};
use machine::Machine;

pub(super) struct Local {
    /// The executors that no fault has hold of. They are dropped first, and the scheduler last.
    idle: Mutex<Vec<Machine>>,
    cluster: tokio::sync::Mutex<Cluster>,
    spec: Spec,
    scheduler: String,
    system: System,
    executors: usize,
    clouds: Vec<Cloud>,
    hold: Duration,
    loss: f64,
    replace_after: Duration,
    started: Cell<usize>,
    notices: Cell<usize>,
    calm_descriptors: Cell<[usize; 3]>,
    spool: TempDir,
}

/// What to start, with its data made and, for network faults, its network.
pub(super) async fn spec(args: &Args, report: &Path) -> anyhow::Result<Spec> {
    let (flags, workload) = (&args.local, &args.workload);
    let split = |flags: &Option<String>| {
        let flags = flags.as_deref().unwrap_or_default();
        shlex::split(flags).with_context(|| format!("a quote is left open in `{flags}`"))
    };
    let mut spec = Spec {
        executors: 0,
        scheduler_args: split(&flags.scheduler_flags)?,
        planner_args: split(&flags.planner_flags)?,
        executor_args: split(&flags.executor_flags)?,
        logs: Some(report.join("logs")),
        ..Spec::new(std::env::current_exe()?)
    };
    if flags.in_namespace {
        spec.network = Some(Arc::new(Network::open().await?));
        // Roles that listen beyond loopback insist on these.
        let (secret, password) = (Uuid::new_v4().to_string(), Uuid::new_v4().to_string());
        spec.credentials.password = Some(password.clone());
        spec.env = vec![("EBBTIDE_SECRET".into(), secret), ("EBBTIDE_PASSWORD".into(), password)];
    }
    let folder = workload.data.clone().unwrap_or_else(|| data::default_dir(workload.scale));
    if workload.file.is_empty() || workload.data.is_none() {
        data::provide(folder.clone(), workload.scale).await?;
    }
    spec.data = Some(folder.display().to_string());
    Ok(spec)
}

impl Local {
    pub async fn start(mut spec: Spec, flags: &LocalArgs) -> anyhow::Result<Self> {
        let (executors, spool) =
            (flags.executors.get().into(), TempDir::with_prefix("ebbtide-spool-")?);
        let spooling = [format!("--spool={}", spool.path().display())];
        spec.executor_args = overridden(&spooling, &spec.executor_args);
        spec.share_machine(executors);
        let cluster = Cluster::start(spec.clone()).await?;
        let local = Self {
            idle: Mutex::default(),
            scheduler: cluster.scheduler.address().to_owned(),
            system: System(cluster.client().await?),
            cluster: cluster.into(),
            executors,
            clouds: if spec.network.is_some() { Vec::new() } else { flags.clouds.clone() },
            spec,
            hold: flags.hold,
            loss: flags.loss,
            replace_after: flags.replace_after,
            started: Cell::new(0),
            notices: Cell::new(0),
            calm_descriptors: Cell::new([usize::MAX; 3]),
            spool,
        };
        try_join_all((0..executors).map(|slot| local.fill(slot))).await?;
        Ok(local)
    }

    pub fn describe(&self) -> String {
        let executors = super::counted(self.executors, "local executor", "local executors");
        let apart = self.spec.network.as_ref().map(|_| ", each role in its own network namespace");
        executors + apart.unwrap_or_default()
    }

    pub async fn connect(&self) -> anyhow::Result<Client> {
        self.cluster.lock().await.client().await
    }

    /// Notes how many descriptors the roles have open after the calm run.
    pub async fn count_descriptors(&self) {
        self.calm_descriptors.set(self.descriptors().await);
    }

    /// What is left in the spool, and the descriptors that the faults have added.
    pub async fn leaks(&self) -> Vec<String> {
        let spooled = self.spool.path().read_dir().into_iter().flatten().flatten();
        let spooled = spooled.filter_map(|it| Uuid::try_parse(it.file_name().to_str()?).ok());
        let mut found: Vec<_> =
            spooled.map(|id| format!("the spool has a folder for query {id}")).collect();
        // Connections are made on first use, and so may be newer than the calm run.
        let slack = 2 * self.executors + 2;
        let counts = self.calm_descriptors.get().into_iter().zip(self.descriptors().await);
        for (role, (calm, now)) in
            ["the planner", "the scheduler", "an executor"].iter().zip(counts)
        {
            if now > calm.saturating_add(slack) {
                found.push(format!("{role} has {now} descriptors open, and had {calm} when calm"));
            }
        }
        found
    }

    /// Of the planner, the scheduler, and the executor with the most. Only Linux tells.
    async fn descriptors(&self) -> [usize; 3] {
        let open =
            |pid: u32| std::fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count);
        let cluster = self.cluster.lock().await;
        let executors = self.idle.lock().iter().map(|machine| open(machine.process.pid())).max();
        [open(cluster.planner.pid()), open(cluster.scheduler.pid()), executors.unwrap_or(0)]
    }

    fn cloud_of(&self, slot: usize) -> Option<Cloud> {
        slot.checked_rem(self.clouds.len()).map(|turn| self.clouds[turn])
    }

    /// Starts an executor for an empty slot.
    async fn fill(&self, slot: usize) -> anyhow::Result<()> {
        self.started.update(|started| started + 1);
        let (number, cloud) = (self.started.get(), self.cloud_of(slot));
        self.admit(Machine::start(&self.spec, &self.scheduler, slot, number, cloud).await?).await
    }

    /// Offers an executor to the next fault, once the cluster counts on it.
    async fn admit(&self, mut machine: Machine) -> anyhow::Result<()> {
        machine.registered(&self.system).await?;
        let mut idle = self.idle.lock();
        idle.push(machine);
        idle.sort_by_key(|machine| machine.slot);
        Ok(())
    }
}
