//! Finds the pod of each executor, to be deleted with `kubectl`.

use anyhow::{Context, bail};
use serde_json::Value;

use super::call::Call;
use super::plain;
use super::provider::Place;
use ebbtide_local::system::Member;

pub(super) struct Pods {
    pub namespace: String,
    pub context: Option<String>,
    pub selector: String,
}

impl Pods {
    pub async fn locate(&self, members: &[Member]) -> anyhow::Result<Vec<Place>> {
        let list = self.kubectl(&["get", "pods"]).with("--selector", &self.selector);
        let list = list.with("--output", "json").json().await?;
        let pods = list["items"].as_array().context("`kubectl` gave no list of pods")?;
        Ok(members.iter().map(|member| self.place(member, pods)).collect())
    }

    fn place(&self, member: &Member, pods: &[Value]) -> Place {
        let host =
            member.address.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']));
        // A pod that has ended keeps its IP address in the list, though another may have it now.
        let running = pods.iter().filter(|pod| pod["status"]["phase"] == "Running");
        let mut names = running.filter_map(|pod| {
            let name = pod["metadata"]["name"].as_str()?;
            (pod["status"]["podIP"] == host || host.split('.').next() == Some(name)).then_some(name)
        });
        match (names.next(), names.next()) {
            (Some(name), None) => {
                let delete = self.kubectl(&["delete", "pod", plain(name)?, "--wait=false"]);
                Ok((format!("pod {name}"), delete))
            }
            (None, _) => bail!("no pod with {} has its address", self.selector),
            _ => bail!("several pods have its address"),
        }
    }

    fn kubectl(&self, words: &[&str]) -> Call {
        let call = Call::new("kubectl", words).with("--namespace", &self.namespace);
        self.context.iter().fold(call, |call, context| call.with("--context", context))
    }
}
