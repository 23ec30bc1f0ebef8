//! Looks for what the run's queries have left behind.

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::clients::Run;
use super::local::Local;
use ebbtide_local::system::System;

/// How long cleaning up may take.
const PATIENCE: Duration = Duration::from_secs(20);
const INTERVAL: Duration = Duration::from_millis(100);

pub(super) enum Leaks {
    /// What was found, which may be nothing.
    Found(Vec<String>),
    Unknown(&'static str),
}

/// A row of `system.usage`.
#[derive(Deserialize)]
struct Usage {
    executor: String,
    /// Absent if the executor did not answer.
    held: Option<u64>,
    summary: Option<String>,
}

pub(super) async fn find(system: &System, runs: &[Run], local: Option<&Local>) -> Leaks {
    let ours: HashSet<_> = runs.iter().filter_map(|run| run.id.as_deref()).collect();
    let deadline = Instant::now() + PATIENCE;
    loop {
        let leaks = look(system, &ours, local).await;
        let leaks = leaks.unwrap_or_else(|error| Leaks::Found(vec![format!("{error:#}")]));
        if matches!(&leaks, Leaks::Found(found) if found.is_empty()) || Instant::now() > deadline {
            return leaks;
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn look(
    system: &System,
    ours: &HashSet<&str>,
    local: Option<&Local>,
) -> anyhow::Result<Leaks> {
    let sql = "select executor,
        queries + tasks + outputs + reserved_bytes + spilled_bytes as held,
        queries || ' queries, ' || tasks || ' tasks, ' || outputs || ' outputs and '
            || (reserved_bytes + spilled_bytes) || ' bytes' as summary
        from system.usage";
    let usage: Vec<Usage> = system.rows(sql).await?;
    let sql = "select id as value from system.queries where state in ('queued', 'running')";
    let (unended, others): (Vec<_>, Vec<_>) =
        system.values(sql).await?.into_iter().partition(|id| ours.contains(id.as_str()));
    let mut found: Vec<_> = unended.iter().map(|id| format!("query {id} has not ended")).collect();
    if found.is_empty() && !others.is_empty() {
        return Ok(Leaks::Unknown("other queries are running on the cluster"));
    }
    for Usage { executor, summary, .. } in usage.into_iter().filter(|it| it.held != Some(0)) {
        let holds = summary.map_or("does not answer".into(), |summary| format!("holds {summary}"));
        found.push(format!("executor {executor} {holds}"));
    }
    if let Some(local) = local {
        found.extend(local.leaks().await);
    }
    Ok(Leaks::Found(found))
}
