//! The exchange with a query's coordinator: it says what it wants, and is told what has changed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use ebbtide_proto::event::Kind;
use ebbtide_proto::to_executor::Body;
use ebbtide_proto::{Event, QueryId, StageChanged, StageId, Wants};

use super::Scheduler;
use super::stage::Stage;

/// A coordinator that has been sent this many tasks' states for losses hears no more until the next tick. So
/// when hundreds of executors die together, it gets a large stage twice, not hundreds of times.
const STATES_PER_TICK: usize = 4096;

impl Scheduler {
    pub(super) fn apply_wants(&mut self, id: QueryId, wants: Wants) {
        let Some(query) = self.queries.get_mut(&id) else { return };
        let mut new = Vec::new();
        for spec in wants.new_stages {
            query.stages.entry(spec.fingerprint).or_insert_with(|| {
                query.totals.tasks += spec.tasks.len() as u64;
                new.push(spec.fingerprint);
                Stage::new(spec)
            });
        }
        let running = wants.stages.iter().filter(|it| !it.run.is_empty());
        query.active = running.map(|it| it.fingerprint).collect();
        let mut listed: BTreeMap<_, _> =
            wants.stages.into_iter().map(|it| (it.fingerprint, it)).collect();
        let stages: Vec<_> = query.stages.keys().map(|&stage| query.stage_id(stage)).collect();
        for fingerprint in new {
            self.inherit_deaths(StageId { query: id, fingerprint }, |it| !listed.contains_key(it));
            self.relay_inputs(StageId { query: id, fingerprint });
        }
        for stage in stages {
            match listed.remove(&stage.fingerprint) {
                Some(wanted) => self.run_only(stage, &wanted.run, wanted.needed),
                None => {
                    self.run_only(stage, &[], false);
                    self.free(stage);
                }
            }
        }
    }

    /// Queues the tasks `run` of a stage, attaching to those under way, and stops all others.
    pub(super) fn run_only(&mut self, id: StageId, run: &[u32], needed: bool) {
        let Some(stage) = self.queries.stage_mut(id) else { return };
        stage.needed = needed;
        let run = if stage.is_void { &[] } else { run };
        let (mut again, mut lost) = (0, Duration::ZERO);
        for &index in run {
            if stage.want(index) && stage.task(index).record.is_some() {
                (again, lost) = (again + 1, lost + stage.task(index).cost());
            }
        }
        if again > 0 {
            let event = Event::new(Kind::Recompute, format!("{again} lost outputs are made again"));
            self.out
                .event(event.of(id.query).in_stage(stage.spec.number).counting(again).losing(lost));
        }
        if stage.is_idle() {
            return;
        }
        let mut stops: Vec<_> = stage.tasks.iter().map(|task| task.wanted).collect();
        for &index in run {
            if let Some(stop) = stops.get_mut(index as usize) {
                *stop = false;
            }
        }
        for (_, index) in stops.into_iter().zip(0..).filter(|&(stop, _)| stop) {
            self.stop_task(id, index);
        }
        // The coordinator may be waiting to hear of the tasks that did finish.
        if let Some(stage) = self.queries.stage_mut(id) {
            stage.changed |= stage.is_idle();
        }
    }

    fn free(&mut self, id: StageId) {
        let Some(stage) = self.queries.stage_mut(id) else { return };
        if stage.holders.is_empty() {
            return;
        }
        stage.relays.clear();
        for index in 0..stage.tasks.len() as u32 {
            if let Some(member) = stage.task(index).holder.and_then(|it| self.members.get_mut(&it))
            {
                member.holds.remove(&(id, index));
            }
            stage.set_holder(index, None);
        }
        for holder in std::mem::take(&mut stage.holders) {
            self.out.executor(holder, Body::Free(id));
        }
    }

    /// Tells the coordinator what has changed, and executors which stages are over.
    pub(super) fn report_stages(&mut self, id: QueryId) {
        let Some(query) = self.queries.get_mut(&id) else { return };
        if query.told >= STATES_PER_TICK || !query.stages.values().any(|stage| stage.changed) {
            return;
        }
        let (attempt, coordinator) = (query.attempt, query.coordinator());
        // After a loss the coordinator must know which readers are done, and know it first, or it
        // reruns outputs that nobody needs.
        let loss = query.stages.values().any(|stage| stage.changed && stage.has_lost_output());
        let news = query.stages.iter_mut().filter(|(_, it)| it.changed || (loss && it.advanced));
        let mut news: Vec<_> = news.collect();
        news.sort_by_key(|(_, stage)| Reverse(stage.spec.number));
        for (&fingerprint, stage) in news {
            (stage.changed, stage.advanced) = (false, false);
            if let Some(coordinator) = coordinator {
                query.told += if loss { stage.tasks.len() } else { 0 };
                let changed = StageChanged { attempt, state: stage.state() };
                self.out.executor(coordinator, Body::StageChanged(changed));
            }
            if stage.is_idle() {
                for &executor in std::mem::take(&mut stage.sent).keys() {
                    self.out.executor(executor, Body::Retire(StageId { query: id, fingerprint }));
                }
            }
        }
    }
}
