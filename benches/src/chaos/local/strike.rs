//! How each kind of fault is done to a local cluster.

use std::time::Duration;

use anyhow::{Context, bail};
use futures::future::try_join_all;
use humantime::format_duration;
use nix::sys::signal::Signal;
use tokio::time::timeout;

use super::Local;
use super::machine::{Machine, PATIENCE, POLL_INTERVAL};
use crate::chaos::fault::Kind;
use crate::chaos::schedule::Blow;
use crate::chaos::storm::Storm;
use ebbtide_local::network::Packets;

impl Local {
    pub async fn strike(&self, blow: Blow, storm: &Storm<'_>) -> anyhow::Result<()> {
        let Some(mut victims) = self.claim(blow, storm).await? else { return Ok(()) };
        let addresses = victims.iter().map(|it| it.process.address().to_owned()).collect();
        let fault = storm.begin(blow.kind, addresses, self.detail(blow, &victims));
        let signal = |signal| victims.iter().try_for_each(|it| it.process.signal(signal));
        match blow.kind {
            Kind::Notice | Kind::Pool | Kind::Sigterm => {
                match blow.kind {
                    Kind::Sigterm => signal(Signal::SIGTERM)?,
                    _ => victims.iter().try_for_each(|victim| victim.warn(blow.lead))?,
                }
                try_join_all(victims.iter_mut().map(|it| it.take(blow.lead, storm.ending))).await?;
            }
            Kind::Kill | Kind::Coordinator => victims[0].kill().await?,
            Kind::Freeze => {
                signal(Signal::SIGSTOP)?;
                storm.ending.pause(self.hold).await;
                signal(Signal::SIGCONT)?;
            }
            Kind::Scheduler => self.restart_scheduler(storm).await?,
            kind => {
                let network = self.spec.network.as_ref().context("the cluster has no network")?;
                let cut = network.cut(&self.packets(kind, &victims)?).await?;
                if kind == Kind::Vanish {
                    victims[0].kill().await?;
                }
                storm.ending.pause(self.hold).await;
                let dropped = cut.heal().await?;
                storm.faults.lock()[fault].dropped_packets = Some(dropped);
            }
        }
        storm.over(fault);

        let survives = blow.kind.lasts() && blow.kind != Kind::Vanish;
        let restore = async |victim: Machine| {
            if survives {
                return self.admit(victim).await;
            }
            storm.ending.pause(self.replace_after).await;
            self.fill(victim.slot).await
        };
        let restored = try_join_all(victims.into_iter().map(&restore));
        storm.ending.interrupted.run_until_cancelled(restored).await.transpose().map(drop)
    }

    /// It is over once the executors have registered with the new scheduler.
    async fn restart_scheduler(&self, storm: &Storm<'_>) -> anyhow::Result<()> {
        let before = self.system.values("select id as value from system.executors").await?;
        self.cluster.lock().await.restart_scheduler().await?;
        let rejoined = async {
            while storm.ending.pause(POLL_INTERVAL).await {
                let mut new = self.system.members().await?;
                new.retain(|member| member.is_alive() && !before.contains(&member.id));
                let is_back =
                    |it: &Machine| new.iter().any(|new| new.address == it.process.address());
                if self.idle.lock().iter().all(is_back) {
                    break;
                }
            }
            anyhow::Ok(())
        };
        timeout(PATIENCE, rejoined).await.context("an executor did not find the new scheduler")?
    }

    fn packets(&self, kind: Kind, victims: &[Machine]) -> anyhow::Result<Vec<Packets>> {
        let ips = victims.iter().map(Machine::ip).collect::<anyhow::Result<Vec<_>>>()?;
        Ok(match (kind, ips.as_slice()) {
            (Kind::Vanish, &[ip]) => vec![Packets::To(ip), Packets::From(ip)],
            (Kind::CutIn, &[ip]) => vec![Packets::To(ip)],
            (Kind::CutOut, &[ip]) => vec![Packets::From(ip)],
            (Kind::CutPeer, &[a, b]) => vec![Packets::FromTo(a, b), Packets::FromTo(b, a)],
            (Kind::Partition, _) => vec![Packets::AmongExecutors],
            (Kind::Loss, _) => vec![Packets::Percent(self.loss)],
            _ => bail!("`{kind}` is not a network fault"),
        })
    }

    fn detail(&self, blow: Blow, victims: &[Machine]) -> String {
        let names = victims.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(" and ");
        let time = |time: Duration| format_duration(time).to_string();
        let (lead, hold) = (time(blow.lead), time(self.hold));
        match (blow.kind, victims.first().and_then(Machine::cloud)) {
            (Kind::Notice | Kind::Pool, Some(cloud)) => {
                format!("{names}, through {} metadata, {lead} ahead", cloud.name())
            }
            (Kind::Sigterm | Kind::Pool, _) => format!("{names}, by SIGTERM, {lead} ahead"),
            (Kind::Scheduler, _) => "killed, and started again".into(),
            (Kind::Partition, _) => format!("every executor, for {hold}"),
            (Kind::Loss, _) => format!("{}% on every link, for {hold}", self.loss),
            (kind, _) if kind.lasts() => format!("{names}, for {hold}"),
            _ => names,
        }
    }
}
