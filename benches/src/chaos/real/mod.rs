//! A real cluster, whose executors are interrupted through their provider's own tool.

mod aws;
mod call;
mod kubernetes;
mod plan;
mod provider;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use ebbtide_client::{Client, Credentials};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::args::Provider;
use super::args::RealArgs;
use super::fault::Kind;
use super::schedule::Blow;
use super::storm::Storm;
use call::Call;
use ebbtide_local::system::{Member, System};
use provider::Tool;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Real {
    url: String,
    credentials: Credentials,
    system: System,
    tool: Tool,
    include_on_demand: bool,
    patience: Duration,
    at_once: usize,
    /// What was there when the user was asked.
    planned: Survey,
    /// The machines that are being interrupted.
    taken: Mutex<HashSet<String>>,
}

/// The executors that are alive.
#[derive(Default)]
struct Survey {
    /// Those that may be interrupted, by the name of their machine or pod.
    machines: BTreeMap<String, Machine>,
    /// The address of each of the others, and why it is spared.
    spared: Vec<(String, String)>,
}

struct Machine {
    interruption: Call,
    executors: Vec<Member>,
}

impl Real {
    pub async fn connect(
        url: &str,
        provider: Provider,
        args: &RealArgs,
        at_once: usize,
    ) -> anyhow::Result<Self> {
        let mut real = Self {
            tool: Tool::new(provider, args)?,
            system: System(Client::login(url, &args.credentials).await?),
            url: url.to_owned(),
            credentials: args.credentials.clone(),
            include_on_demand: args.include_on_demand,
            patience: args.patience,
            at_once,
            planned: Survey::default(),
            taken: Mutex::default(),
        };
        real.planned = real.survey().await?;
        Ok(real)
    }

    pub fn describe(&self) -> String {
        format!("the cluster at {}", self.url)
    }

    pub async fn connect_again(&self) -> anyhow::Result<Client> {
        Ok(Client::login(&self.url, &self.credentials).await?)
    }

    pub async fn strike(&self, blow: Blow, storm: &Storm<'_>) -> anyhow::Result<()> {
        let claimed = self.until(storm, async || self.claim(blow).await).await;
        let claimed = claimed.context("cannot pick the next victim, for want of a replacement")?;
        let Some((name, Machine { interruption, executors })) = claimed else { return Ok(()) };
        let addresses = executors.iter().map(|it| it.address.clone()).collect();
        let detail = format!("{name}, through `{}`", interruption.program);
        let fault = storm.begin(Kind::Interruption, addresses, detail);

        let sent = self.tool.send(&interruption, storm.ending, self.patience).await;
        sent.with_context(|| format!("cannot interrupt {name}"))?;
        let is_victim = |member: &Member| executors.iter().any(|it| it.id == member.id);
        let gone = self.until(storm, async || {
            let members = self.system.members().await?;
            Ok(members.iter().all(|it| it.is_dead() || !is_victim(it)).then_some(()))
        });
        let gone = gone.await;
        storm.over(fault);
        gone.with_context(|| format!("{name} was interrupted, but its executor did not go"))?;
        self.taken.lock().remove(&name);
        Ok(())
    }

    /// Takes a victim, unless `at_once` machines are away already, for whatever reason.
    async fn claim(&self, blow: Blow) -> anyhow::Result<Option<(String, Machine)>> {
        let mut machines = self.survey().await?.machines;
        let mut taken = self.taken.lock();
        machines.retain(|name, _| !taken.contains(name));
        let away = self.planned.machines.len().saturating_sub(machines.len()).max(taken.len());
        let pick = blow.pick(machines.len()).filter(|_| away < self.at_once);
        let victim = pick.and_then(|index| machines.into_iter().nth(index));
        taken.extend(victim.iter().map(|(name, _)| name.clone()));
        Ok(victim)
    }

    async fn survey(&self) -> anyhow::Result<Survey> {
        let mut alive = self.system.members().await?;
        alive.retain(Member::is_alive);
        let (places, mut survey) = (self.tool.locate(&alive).await?, Survey::default());
        for (member, place) in alive.into_iter().zip(places) {
            match place {
                Ok((name, interruption)) => {
                    let new = Machine { interruption, executors: Vec::new() };
                    survey.machines.entry(name).or_insert(new).executors.push(member);
                }
                Err(why) => survey.spared.push((member.address, why.to_string())),
            }
        }
        // An interruption takes every executor of a machine.
        let on_demand = survey.machines.extract_if(.., |_, machine| {
            !self.include_on_demand && !machine.executors.iter().all(Member::is_spot)
        });
        let executors = on_demand.flat_map(|(_, machine)| machine.executors);
        survey.spared.extend(executors.map(|it| (it.address, "its machine is on-demand".into())));
        Ok(survey)
    }

    /// Asks until there is an answer. Gives nothing if the run ends first.
    async fn until<T>(
        &self,
        storm: &Storm<'_>,
        ask: impl AsyncFn() -> anyhow::Result<Option<T>>,
    ) -> anyhow::Result<Option<T>> {
        let deadline = Instant::now() + self.patience;
        while let Some(answer) = storm.ending.due.run_until_cancelled(ask()).await {
            if let Some(answer) = answer? {
                return Ok(Some(answer));
            }
            if Instant::now() >= deadline {
                bail!("waited {}", humantime::format_duration(self.patience));
            }
            storm.ending.pause(POLL_INTERVAL).await;
        }
        Ok(None)
    }
}

/// A name that the cluster gave. Tools take `-x` for a flag, and `@x` or `file://x` for a file.
fn plain(name: &str) -> anyhow::Result<&str> {
    let is_plain = name.starts_with(|it: char| it.is_alphanumeric() || it == '_')
        && name.chars().all(|it| it.is_alphanumeric() || "-_.()".contains(it));
    ensure!(is_plain, "{name:?} is not a plain name");
    Ok(name)
}
