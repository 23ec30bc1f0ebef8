//! What a cluster is made of, and how each of its roles is started.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use ebbtide_client::Credentials;

use crate::flags::overridden;
use crate::network::Network;
use crate::{Log, Process};
use crate::{machine, tool};

const ANY_PORT: &str = "127.0.0.1:0";

/// What to start. A flag in a role's arguments replaces the launcher's own flag of that name.
#[derive(Clone)]
pub struct Spec {
    pub binary: PathBuf,
    /// The planner's `--data`.
    pub data: Option<String>,
    /// The planner's `--warehouse`. Without it, a temporary one goes with the cluster.
    pub warehouse: Option<String>,
    /// The planner's `--listen`.
    pub listen: String,
    pub executors: usize,
    pub scheduler_args: Vec<String>,
    pub planner_args: Vec<String>,
    pub executor_args: Vec<String>,
    /// Variables for every role. Secrets go here, as anyone can read a command line.
    pub env: Vec<(String, String)>,
    /// What the launcher's own clients log in with.
    pub credentials: Credentials,
    /// Puts each role on a host of its own there, instead of on the loopback interface.
    pub network: Option<Arc<Network>>,
    /// A folder for one log file per process. Without it they log to this process's stderr.
    pub logs: Option<PathBuf>,
}

impl Spec {
    /// Two executors and no data, on free ports of the loopback interface.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self {
            binary: binary.into(),
            data: None,
            warehouse: None,
            listen: ANY_PORT.to_owned(),
            executors: 2,
            scheduler_args: Vec::new(),
            planner_args: Vec::new(),
            executor_args: Vec::new(),
            env: Vec::new(),
            credentials: Credentials::default(),
            network: None,
            logs: None,
        }
    }

    /// Gives each of `executors` an equal share of the machine, where its flags say nothing else.
    pub fn share_machine(&mut self, executors: usize) {
        let memory = machine::memory() / executors as u64;
        let shares =
            [format!("--cores={}", machine::cores_each(executors)), format!("--memory={memory}")];
        self.executor_args = overridden(&shares, &self.executor_args);
    }

    pub(crate) async fn start_scheduler(&self, overrides: &[&str]) -> anyhow::Result<Process> {
        let args = overridden(&["--listen", ANY_PORT], &self.scheduler_args);
        self.start("scheduler", "scheduler", overridden(&args, overrides)).await
    }

    pub async fn start_executor(
        &self,
        scheduler: &str,
        number: usize,
        overrides: &[&str],
    ) -> anyhow::Result<Process> {
        let args =
            overridden(&["--scheduler", scheduler, "--listen", ANY_PORT], &self.executor_args);
        self.start("executor", &format!("executor-{number}"), overridden(&args, overrides)).await
    }

    pub(crate) async fn start_planner(
        &self,
        scheduler: &str,
        overrides: &[&str],
    ) -> anyhow::Result<Process> {
        let mut args = vec!["--scheduler", scheduler, "--listen", &self.listen];
        args.extend(self.data.iter().flat_map(|data| ["--data", data]));
        args.extend(self.warehouse.iter().flat_map(|warehouse| ["--warehouse", warehouse]));
        let args = overridden(&overridden(&args, &self.planner_args), overrides);
        self.start("planner", "planner", args).await
    }

    async fn start(
        &self,
        role: &str,
        name: &str,
        mut args: Vec<String>,
    ) -> anyhow::Result<Process> {
        let log = match &self.logs {
            Some(folder) => Log::File(folder.join(format!("{name}.log"))),
            None => Log::Inherit,
        };
        let (mut command, mut host) = (tool::command(&self.binary), None);
        if let Some(network) = &self.network {
            let host = host.insert(network.host(name, role == "executor").await?);
            command = host.command(&self.binary);
            for listen in args.iter_mut().filter(|arg| *arg == ANY_PORT) {
                *listen = format!("{}:0", host.ip);
            }
        }
        command.envs(self.env.clone());
        let mut process = Process::spawn(command, role, &args, log).await?;
        process.host = host;
        Ok(process)
    }
}

/// Leaves out the secrets.
impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spec").field("binary", &self.binary).finish_non_exhaustive()
    }
}
