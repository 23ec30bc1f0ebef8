//! Copies the cluster's own account of the run while it lasts, as the planner forgets old events.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use ebbtide_local::system::{Member, System};

const INTERVAL: Duration = Duration::from_secs(1);

/// A row of `system.events`.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Event {
    /// By the planner's clock.
    #[serde(skip_serializing)]
    millis: i64,
    #[serde(default)]
    pub at: f64,
    pub kind: String,
    pub query: Option<String>,
    pub executor: Option<String>,
    pub tasks: Option<u64>,
    pub lost_seconds: f64,
    pub detail: String,
}

/// One registration of an executor.
#[derive(Clone, Serialize)]
pub(super) struct Life {
    pub id: String,
    pub address: String,
    pub instance: Option<String>,
    pub joined: f64,
    pub warned: Option<f64>,
    pub ended: Option<f64>,
    /// Absent if it ended because the scheduler did.
    pub reason: Option<String>,
    #[serde(skip)]
    busy_seconds: f64,
}

pub(super) struct Observer {
    system: System,
    clock: Clock,
    /// What the planner's clock showed, in seconds, when the run's showed zero.
    origin: f64,
    long_dead: HashSet<String>,
    lives: HashMap<String, Life>,
    events: Vec<Event>,
}

impl Observer {
    pub async fn start(system: System, clock: Clock) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Now {
            nanos: i64,
        }
        let members = system.members().await?;
        let before = clock.now();
        let sql = "select cast(now() as bigint) as nanos, count(*) as n from system.executors";
        let now: Now = system.rows(sql).await?.pop().context("the planner has no time")?;
        let origin = now.nanos as f64 / 1e9 - before.midpoint(clock.now());
        let long_dead = members.iter().filter(|it| it.is_dead()).map(|it| it.id.clone()).collect();
        let (lives, events) = Default::default();
        let mut observer = Self { system, clock, origin, long_dead, lives, events };
        observer.note(members, 0.0);
        Ok(observer)
    }

    /// Keeps looking while `work` runs, and once after it.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let watch = async {
            loop {
                tokio::time::sleep(INTERVAL).await;
                self.look().await;
            }
        };
        let done = tokio::select! {
            done = work => done,
            never = watch => never,
        };
        self.look().await;
        done
    }

    /// The time of all the tasks that executors have finished.
    pub fn busy_seconds(&self) -> f64 {
        self.lives.values().map(|life| life.busy_seconds).sum()
    }

    /// The executors in the order in which they joined, and the events.
    pub fn finish(mut self) -> (Vec<Life>, Vec<Event>) {
        // A look only bounds when something happened. An event says when.
        for event in self.events.iter().filter(|event| event.query.is_none()) {
            let Some(life) = event.executor.as_ref().and_then(|id| self.lives.get_mut(id)) else {
                continue;
            };
            match event.kind.as_str() {
                "joined" => life.joined = event.at,
                "notice" => life.warned = life.warned.or(Some(event.at)),
                "drained" | "dead" => life.ended = Some(event.at),
                _ => {}
            }
        }
        let mut lives: Vec<_> = self.lives.into_values().collect();
        for life in &mut lives {
            life.joined = life.warned.or(life.ended).map_or(life.joined, |it| it.min(life.joined));
        }
        lives.sort_by(|a, b| a.joined.total_cmp(&b.joined).then(a.address.cmp(&b.address)));
        // No event ends the lives that a scheduler took with it, but the next at that address does.
        let mut next_joined = HashMap::new();
        for life in lives.iter_mut().rev() {
            if let Some(next) = next_joined.insert(life.address.clone(), life.joined) {
                life.ended = life.ended.map(|ended| ended.min(next));
            }
        }
        (lives, self.events)
    }

    /// A planner that does not answer shows as failed queries, so here it is only logged.
    async fn look(&mut self) {
        if let Err(error) = self.try_look().await {
            tracing::warn!("cannot read the system tables: {error:#}");
        }
    }

    async fn try_look(&mut self) -> anyhow::Result<()> {
        let members = self.system.members().await?;
        self.note(members, self.clock.now());

        // The last millisecond may have had more to come, so it is read again.
        let since = self.events.last().map_or((self.origin * 1e3) as i64, |event| event.millis);
        let columns = r#"cast("time" as bigint) as millis, kind, "query", executor, tasks, lost_seconds, detail"#;
        let sql =
            format!("select * from (select {columns} from system.events) where millis >= {since}");
        let mut new: Vec<Event> = self.system.rows(&sql).await?;
        new.sort_by_key(|event| event.millis);
        new.iter_mut().for_each(|event| event.at = event.millis as f64 / 1e3 - self.origin);
        self.events.truncate(self.events.partition_point(|event| event.millis < since));
        self.events.append(&mut new);
        Ok(())
    }

    fn note(&mut self, members: Vec<Member>, now: f64) {
        let living: HashSet<_> =
            members.iter().filter(|it| !it.is_dead()).map(|it| it.id.clone()).collect();
        for member in members.into_iter().filter(|it| !self.long_dead.contains(&it.id)) {
            let life = self.lives.entry(member.id.clone()).or_insert(Life {
                id: member.id,
                address: member.address,
                instance: None,
                joined: now,
                warned: None,
                ended: None,
                reason: None,
                busy_seconds: 0.0,
            });
            (life.instance, life.reason) = (member.instance, member.reason);
            life.busy_seconds = member.busy_seconds;
        }
        for life in self.lives.values_mut() {
            life.ended = life.ended.or(Some(now)).filter(|_| !living.contains(&life.id));
        }
    }
}
