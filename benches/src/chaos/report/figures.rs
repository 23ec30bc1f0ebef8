//! Throughput, latency, work redone and cost.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::time;
use crate::chaos::clients::{Phase, Run};
use crate::chaos::phases::Record;
use ebbtide_local::system::Member;

/// How fast the queries of one phase were answered.
#[derive(Serialize)]
pub(super) struct Pace {
    pub from: f64,
    pub to: f64,
    pub queries: usize,
    /// Of right answers.
    pub per_second: f64,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Serialize)]
pub(super) struct Times {
    pub median_seconds: f64,
    pub p95_seconds: f64,
    pub slowest_seconds: f64,
}

#[derive(Serialize)]
pub(super) struct Latency {
    pub query: String,
    #[serde(skip)]
    index: usize,
    pub calm: Times,
    pub faulted: Option<Times>,
}

#[derive(Serialize)]
pub(super) struct Work {
    /// The time of the tasks that finished under faults, or that a fault cut short.
    pub task_seconds: f64,
    /// Task time that had to be spent again.
    pub redone_seconds: f64,
}

/// Of a thousand queries.
#[derive(Serialize)]
pub(super) struct Cost {
    pub on_demand: f64,
    pub spot: f64,
    pub saved_percent: f64,
}

impl Times {
    fn of<'a>(runs: impl Iterator<Item = &'a Run>) -> Option<Self> {
        let mut seconds: Vec<_> = runs.map(|run| run.seconds).collect();
        seconds.sort_by(f64::total_cmp);
        let slowest_seconds = *seconds.last()?;
        let rank = |percent: usize| seconds[(seconds.len() * percent).div_ceil(100) - 1];
        Some(Self { median_seconds: rank(50), p95_seconds: rank(95), slowest_seconds })
    }
}

impl Pace {
    pub fn of(runs: &[Run], phase: Phase) -> Option<Self> {
        let runs = || runs.iter().filter(|run| run.phase == phase);
        let from = runs().map(|run| run.at).reduce(f64::min)?;
        let to = runs().map(|run| run.at + run.seconds).reduce(f64::max)?;
        let per_second = runs().filter(|run| run.problem().is_none()).count() as f64 / (to - from);
        Some(Self { from, to, queries: runs().count(), per_second, times: Times::of(runs())? })
    }
}

impl Latency {
    /// In the workload's order.
    pub fn of_each_query(runs: &[Run]) -> Vec<Self> {
        let mut by_query = BTreeMap::<_, Vec<_>>::new();
        runs.iter().for_each(|run| by_query.entry(run.index).or_default().push(run));
        let latency = |(index, runs): (usize, Vec<&Run>)| {
            let times = |phase| Times::of(runs.iter().copied().filter(|run| run.phase == phase));
            let (calm, faulted) = (times(Phase::Calm)?, times(Phase::Faulted));
            Some(Self { query: runs[0].query.clone(), index, calm, faulted })
        };
        by_query.into_iter().filter_map(latency).collect()
    }
}

/// A query under faults, beside its median time when calm.
#[derive(Serialize)]
pub(super) struct Slowed {
    pub query: String,
    pub seconds: f64,
    pub calm_seconds: f64,
}

impl Slowed {
    /// The run that is furthest over `factor` times its calm time.
    pub fn worst<'a>(
        runs: impl Iterator<Item = &'a Run>,
        latency: &[Latency],
        factor: f64,
    ) -> Option<Self> {
        let runs = runs.filter(|run| run.phase == Phase::Faulted).filter_map(|run| {
            Some((run, latency.iter().find(|it| it.index == run.index)?.calm.median_seconds))
        });
        let over = |(run, calm): &(&Run, f64)| run.seconds - factor * calm;
        let (run, calm_seconds) = runs.max_by(|a, b| over(a).total_cmp(&over(b)))?;
        Some(Self { query: run.query.clone(), seconds: run.seconds, calm_seconds })
    }
}

impl fmt::Display for Slowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {} (calm {})", self.query, time(self.seconds), time(self.calm_seconds))
    }
}

impl Work {
    pub fn of(record: &Record, faulted: Option<&Pace>) -> Self {
        let events =
            record.events.iter().filter(|it| faulted.is_some_and(|pace| it.at >= pace.from));
        let cut_short = events.clone().filter(|event| event.kind == "task_retry");
        let task_seconds = cut_short.fold(record.busy_seconds, |sum, it| sum + it.lost_seconds);
        Self { task_seconds, redone_seconds: events.fold(0.0, |sum, it| sum + it.lost_seconds) }
    }

    pub fn redone_percent(&self) -> f64 {
        if self.task_seconds > 0.0 { 100.0 * self.redone_seconds / self.task_seconds } else { 0.0 }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} of task time", time(self.redone_seconds), time(self.task_seconds))
    }
}

impl Cost {
    /// The whole fleet is paid for throughout, also while a machine is being replaced.
    pub fn new(
        fleet: &[Member],
        (spot, on_demand): (f64, f64),
        (calm, faulted): (&Pace, &Pace),
    ) -> Self {
        let of_thousand = |hourly: f64, pace: &Pace| hourly / 3600.0 / pace.per_second * 1000.0;
        let mixed = fleet.iter().map(|it| if it.is_spot() { spot } else { on_demand }).sum();
        let on_demand = of_thousand(on_demand * fleet.len() as f64, calm);
        let spot = of_thousand(mixed, faulted);
        Self { on_demand, spot, saved_percent: 100.0 * (1.0 - spot / on_demand) }
    }

    /// Such as `61% less`.
    pub fn difference(&self) -> String {
        let word = if self.saved_percent < 0.0 { "more" } else { "less" };
        format!("{:.0}% {word}", self.saved_percent.abs())
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Three digits of the smaller, in whatever currency.
        let places = (2.0 - self.spot.min(self.on_demand).log10().floor()).clamp(2.0, 9.0) as usize;
        let Self { spot, on_demand, .. } = self;
        write!(
            f,
            "1,000 queries cost {spot:.places$} on spot, and {on_demand:.places$} calm on demand"
        )
    }
}
