//! An executor, with the metadata service of the machine that it stands for.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use nix::sys::signal::Signal;
use tokio::time::{sleep, timeout};

use crate::chaos::clock::Ending;
use crate::metadata::{Cloud, Service};
use ebbtide_local::system::System;
use ebbtide_local::{Process, Spec};

pub(super) const PATIENCE: Duration = Duration::from_secs(60);
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Machine {
    /// Its place in the cluster, which its replacement takes.
    pub slot: usize,
    /// As its log file is called.
    pub name: String,
    pub process: Process,
    pub metadata: Option<Service>,
}

impl Machine {
    pub async fn start(
        spec: &Spec,
        scheduler: &str,
        slot: usize,
        number: usize,
        cloud: Option<Cloud>,
    ) -> anyhow::Result<Self> {
        let (mut flags, mut metadata) = (Vec::new(), None);
        if let Some(cloud) = cloud {
            let url = metadata.insert(Service::start(cloud).await?).url();
            flags = vec![format!("--cloud={}", cloud.name()), format!("--metadata-url={url}")];
        }
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let process = spec.start_executor(scheduler, number, &flags).await?;
        Ok(Self { slot, name: format!("executor-{number}"), process, metadata })
    }

    pub fn cloud(&self) -> Option<Cloud> {
        self.metadata.as_ref().map(Service::cloud)
    }

    pub fn ip(&self) -> anyhow::Result<Ipv4Addr> {
        Ok(self.process.host.as_ref().context("the executor has no network of its own")?.ip)
    }

    /// Waits until the planner lists it as alive.
    pub async fn registered(&mut self, system: &System) -> anyhow::Result<()> {
        let (name, address) = (&self.name, self.process.address().to_owned());
        let listed = async {
            let sql = "select address as value from system.executors where state = 'alive'";
            while !system.values(sql).await?.contains(&address) {
                sleep(POLL_INTERVAL).await;
            }
            anyhow::Ok(())
        };
        tokio::select! {
            listed = timeout(PATIENCE, listed) => {
                listed.with_context(|| format!("{name} had not registered after {PATIENCE:?}"))?
            }
            status = self.process.wait() => bail!("{name} ended by itself, with {status}"),
        }
    }

    /// Gives notice through the metadata service, or with SIGTERM if there is none.
    pub fn warn(&self, lead: Duration) -> anyhow::Result<()> {
        match &self.metadata {
            Some(metadata) => metadata.reclaim(lead),
            None => self.process.signal(Signal::SIGTERM)?,
        }
        Ok(())
    }

    /// Takes the machine away after `lead`, unless the executor has left by then.
    pub async fn take(&mut self, lead: Duration, ending: &Ending) -> anyhow::Result<()> {
        let left = ending.interrupted.run_until_cancelled(timeout(lead, self.process.wait())).await;
        if let Some(Ok(status)) = left {
            ensure!(status.success(), "{} ended by itself, with {status}", self.name);
            return Ok(());
        }
        self.kill().await
    }

    pub async fn kill(&mut self) -> anyhow::Result<()> {
        self.process.kill().await
    }
}
