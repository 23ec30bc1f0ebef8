//! How each provider's tool names an executor's machine, and interrupts it.

use std::time::Duration;

use anyhow::{Context, bail};

use super::aws::Fis;
use super::call::Call;
use super::kubernetes::Pods;
use super::plain;
use crate::chaos::args::{Provider, RealArgs};
use crate::chaos::clock::Ending;
use ebbtide_local::system::Member;

pub(super) enum Tool {
    Aws(Fis),
    Azure { subscription: String },
    Gcp { project: String },
    Kubernetes(Pods),
}

/// The name of an executor's machine or pod and the call that interrupts it, or why there is none.
pub(super) type Place = anyhow::Result<(String, Call)>;

impl Tool {
    pub fn new(provider: Provider, args: &RealArgs) -> anyhow::Result<Self> {
        let given = |value: &Option<String>, flag: &str| {
            let value = value.clone().filter(|value| !value.is_empty());
            value.with_context(|| format!("this provider needs {flag}"))
        };
        Ok(match provider {
            Provider::Aws => Self::Aws(Fis::new(&given(&args.fis_role, "--fis-role")?)?),
            Provider::Azure => {
                Self::Azure { subscription: given(&args.subscription, "--subscription")? }
            }
            Provider::Gcp => Self::Gcp { project: given(&args.project, "--project")? },
            Provider::Kubernetes => Self::Kubernetes(Pods {
                namespace: given(&args.namespace, "--namespace")?,
                context: args.context.clone(),
                selector: args.selector.clone(),
            }),
        })
    }

    /// A place for each of `members`.
    pub async fn locate(&self, members: &[Member]) -> anyhow::Result<Vec<Place>> {
        let each = |call: &dyn Fn(&Member, &[&str]) -> anyhow::Result<Call>| {
            let place = |member: &Member| -> Place {
                let instance =
                    member.instance.as_ref().context("it was started without --cloud")?;
                let parts = instance.split('/').map(plain).collect::<anyhow::Result<Vec<_>>>()?;
                Ok((instance.clone(), call(member, &parts)?))
            };
            members.iter().map(place).collect::<Vec<_>>()
        };
        Ok(match self {
            Self::Aws(fis) => {
                each(&|member, instance| fis.template(instance, member.pool.as_deref()))
            }
            Self::Azure { subscription } => each(&|_, instance| eviction(instance, subscription)),
            Self::Gcp { project } => each(&|_, instance| maintenance(instance, project)),
            Self::Kubernetes(pods) => pods.locate(members).await?,
        })
    }

    pub async fn send(
        &self,
        interruption: &Call,
        ending: &Ending,
        patience: Duration,
    ) -> anyhow::Result<()> {
        match self {
            Self::Aws(_) => super::aws::experiment(interruption, ending, patience).await,
            _ => interruption.run().await.map(drop),
        }
    }

    /// What an interruption does, for the user who must agree to it.
    pub fn consequence(&self) -> &'static str {
        match self {
            Self::Aws(_) => {
                "Each template is started as an experiment, and then deleted. The instance goes two minutes later, with all that runs on it."
            }
            Self::Azure { .. } => "Each VM is evicted, with all that runs on it.",
            Self::Gcp { .. } => "Each spot VM is preempted, with all that runs on it.",
            Self::Kubernetes(_) => "Each pod gets SIGTERM, and is killed after its grace period.",
        }
    }
}

fn eviction(instance: &[&str], subscription: &str) -> anyhow::Result<Call> {
    let evict = |kind, group: &str, name: &str| {
        let call =
            Call::new("az", &[kind, "simulate-eviction"]).with("--subscription", subscription);
        call.with("--resource-group", group).with("--name", name)
    };
    match *instance {
        [group, name] => Ok(evict("vm", group, name)),
        [group, scale_set, number] => {
            Ok(evict("vmss", group, scale_set).with("--instance-id", number))
        }
        _ => bail!("{} is not an Azure VM", instance.join("/")),
    }
}

fn maintenance(instance: &[&str], project: &str) -> anyhow::Result<Call> {
    let [zone, name] = *instance else { bail!("{} is not a GCP VM", instance.join("/")) };
    let words = ["compute", "instances", "simulate-maintenance-event", name, "--async", "--quiet"];
    Ok(Call::new("gcloud", &words).with("--zone", zone).with("--project", project))
}
