//! The course of a run: reference answers, the calm run, the faults, and the search for leaks.

use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, stream};

use super::clients::{Clients, Phase, Run};
use super::clock::{Clock, Ending};
use super::fault::Fault;
use super::leaks::{self, Leaks};
use super::observer::{Event, Life, Observer};
use super::schedule::Schedule;
use super::storm::Storm;
use super::target::Target;
use super::workload::Query;
use ebbtide_local::system::{Member, System};

/// All that happened.
pub(super) struct Record {
    pub runs: Vec<Run>,
    pub faults: Vec<Fault>,
    /// Why a fault could not be injected, or cleaned up after.
    pub mishaps: Vec<String>,
    pub lives: Vec<Life>,
    pub events: Vec<Event>,
    /// The executors that were alive at the start.
    pub fleet: Vec<Member>,
    /// The time of the tasks that finished under faults.
    pub busy_seconds: f64,
    pub leaks: Leaks,
    pub is_local: bool,
    pub was_interrupted: bool,
}

pub(super) async fn run(
    target: &Target,
    queries: Vec<Query>,
    clients: usize,
    schedule: &Schedule,
    ending: &Ending,
) -> anyhow::Result<Record> {
    let (clock, system, round) = (Clock::start(), System(target.connect().await?), queries.len());
    let connections = try_join_all((0..clients).map(|_| target.connect())).await?;
    let mut clients = Clients::new(connections, queries, schedule.timeout, clock, ending.clone());
    let mut observer = Observer::start(system.clone(), clock).await?;
    let fleet = system.members().await?.into_iter().filter(Member::is_alive).collect();

    say!("{:>7.1} s  calm run", clock.now());
    clients.learn().await;
    if clients.is_sound() {
        // Whole rounds only, so that its throughput is of the same mix as the faulted run's.
        let until = clock.now() + schedule.calm.as_secs_f64();
        let goes_on =
            |&(sent, _): &(usize, usize)| sent == 0 || sent % round != 0 || clock.now() < until;
        let indexes =
            schedule.queries(round).enumerate().take_while(goes_on).map(|(_, index)| index);
        observer.during(clients.run(Phase::Calm, indexes)).await;
    }

    let storm = Storm { clock, ending, faults: Default::default() };
    let (busy_before, mut mishaps) = (observer.busy_seconds(), Vec::new());
    let is_sound = clients.is_sound();
    if is_sound {
        if let Some(local) = target.local() {
            local.count_descriptors().await;
        }
        let load = async {
            let indexes = schedule.queries(round).take(schedule.count.unwrap_or(usize::MAX));
            clients.run(Phase::Faulted, indexes).await;
            ending.due.cancel();
        };
        let limit = async {
            ending.pause(schedule.duration.unwrap_or(Duration::MAX)).await;
            ending.due.cancel();
        };
        let all = async { tokio::join!(load, limit, inject(target, schedule, &storm)) };
        (_, _, mishaps) = observer.during(all).await;
    }

    let runs = clients.into_runs();
    let search =
        ending.interrupted.run_until_cancelled(leaks::find(&system, &runs, target.local()));
    let leaks = observer.during(search).await.unwrap_or(Leaks::Unknown("the run was interrupted"));
    let busy_seconds = if is_sound { observer.busy_seconds() - busy_before } else { 0.0 };
    let (lives, events) = observer.finish();
    Ok(Record {
        runs,
        faults: storm.faults.into_inner(),
        mishaps,
        lives,
        events,
        fleet,
        busy_seconds,
        leaks,
        is_local: target.local().is_some(),
        was_interrupted: ending.interrupted.is_cancelled(),
    })
}

/// Strikes until the schedule or the run ends. The first mishap ends the run.
async fn inject(target: &Target, schedule: &Schedule, storm: &Storm<'_>) -> Vec<String> {
    let ending = storm.ending;
    // A pause starts only once there is room for the blow after it.
    let blows = stream::iter(schedule.blows())
        .take_while(|blow| ending.pause(blow.after))
        .map(|blow| target.strike(blow, storm))
        .buffer_unordered(schedule.at_once);
    let mishaps = blows.filter_map(async |struck| {
        let error = struck.err()?;
        ending.due.cancel();
        Some(format!("{error:#}"))
    });
    let mishaps = mishaps.collect().await;
    ending.due.cancel();
    mishaps
}
