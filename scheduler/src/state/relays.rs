//! Spreads a large broadcast in two steps, so that its makers do not serve the whole cluster.
//!
//! A few relays each copy all of it, and the readers are shared out among them. A relay is only a
//! shortcut: whatever goes wrong with one, its readers go back to the makers.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use ebbtide_proto::event::Kind;
use ebbtide_proto::to_executor::Body;
use ebbtide_proto::{
    Attempt, CopyEnded, CopyOutputs, Directory, Event, ExecutorId, Holder, Locations, StageId,
    locations,
};
use prost::Message;

use super::Scheduler;
use super::stage::Stage;

/// The extra step must spare the busiest sender this much, about a second of its network.
const WORTHWHILE_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Relays {
    all: Vec<Relay>,
    /// How many readers have been given one.
    turns: usize,
}

struct Relay {
    /// Tells it from an earlier relay on the same executor.
    serial: u64,
    executor: ExecutorId,
    /// The copies that it has yet to finish.
    copies: BTreeSet<u64>,
    /// Encoded, with every output at the relay.
    directory: Bytes,
}

impl Relays {
    pub fn are_filling(&self) -> bool {
        self.all.iter().any(|relay| !relay.copies.is_empty())
    }

    pub fn clear(&mut self) {
        self.all.clear();
    }

    /// Returns whether the executor was one.
    pub fn remove(&mut self, executor: ExecutorId) -> bool {
        self.all.extract_if(.., |relay| relay.executor == executor).count() > 0
    }

    /// The serial and directory of a reader's relay: the one that it has, or itself, or the next.
    pub fn choose(&mut self, reader: ExecutorId, has: Option<u64>) -> Option<(u64, &Bytes)> {
        if self.all.is_empty() || self.are_filling() {
            return None;
        }
        let own = self.all.iter().find(|it| Some(it.serial) == has || it.executor == reader);
        self.turns += usize::from(own.is_none());
        let relay = own.unwrap_or(&self.all[self.turns % self.all.len()]);
        Some((relay.serial, &relay.directory))
    }
}

impl Scheduler {
    /// Sets up relays for the inputs that every task of a new stage reads whole.
    pub(super) fn relay_inputs(&mut self, id: StageId) {
        let Some(stage) = self.queries.stage(id) else { return };
        let inputs = stage.spec.inputs.iter().zip(0..).filter_map(|(&fingerprint, index)| {
            let input_id = StageId { fingerprint, ..id };
            let input = self.queries.stage(input_id)?;
            let mut reads = stage.spec.tasks.iter().map(|task| &task.reads);
            let is_read_whole = reads.all(|reads| {
                let whole = (index, 0, input.tasks.len() as u32);
                reads.iter().any(|read| (read.input, read.first, read.end) == whole)
            });
            (is_read_whole && !input.spec.is_shuffled).then_some(input_id)
        });
        let readers = self.alive().min(stage.tasks.len());
        for input in inputs.collect::<Vec<_>>() {
            self.start_relays(input, readers);
        }
    }

    fn start_relays(&mut self, id: StageId, readers: usize) {
        let Some(query) = self.queries.get_mut(&id.query) else { return };
        let Some(stage) = query.stages.get_mut(&id.fingerprint) else { return };
        let Some(makers) = makers(stage).filter(|_| stage.relays.all.is_empty()) else { return };
        let count = readers.isqrt().max(1);
        let busiest = makers.values().map(|(_, bytes)| *bytes).max().unwrap_or(0);
        let direct = busiest * readers as u64;
        let relayed = busiest * count as u64 + stage.stats.bytes * (readers / count) as u64;
        if direct.saturating_sub(relayed) < WORTHWHILE_BYTES {
            return;
        }
        let fit = self.members.values().filter(|it| {
            it.takes_tasks() && !query.shunned.contains(&it.id()) && !makers.contains_key(&it.id())
        });
        let mut fit: Vec<_> = fit.collect();
        fit.sort_by_key(|it| (it.rebalance, it.holds.len()));
        // Fewer relays would each serve more than the makers do.
        for member in fit.get(..count).unwrap_or_default() {
            let (executor, mut copies) = (member.id(), BTreeSet::new());
            for (maker, (outputs, _)) in &makers {
                self.serial += 1;
                let from = self.members.get(maker).map(|it| it.holder.clone());
                let (serial, outputs) = (self.serial, outputs.clone());
                let order = CopyOutputs { serial, stage: id, outputs, from, witnesses: Vec::new() };
                self.out.executor(executor, Body::Copy(order));
                self.relay_copies.insert(serial, (id, executor));
                copies.insert(serial);
            }
            let directory = all_at(id, stage, member.holder.clone());
            stage.relays.all.push(Relay { serial: self.serial, executor, copies, directory });
            stage.holders.insert(executor);
            query.participants.insert(executor);
        }
    }

    pub(super) fn relay_copy_ended(&mut self, ended: &CopyEnded) {
        let Some((id, relay)) = self.relay_copies.remove(&ended.serial) else { return };
        let Some(stage) = self.queries.stage_mut(id) else { return };
        let has_failed = ended.error.is_some();
        stage.relays.all.retain_mut(|relay| !(relay.copies.remove(&ended.serial) && has_failed));
        if let Some(error) = &ended.error {
            let event = Event::new(Kind::CopyFailed, format!("cannot relay a broadcast: {error}"));
            self.out.event(event.of(id.query).in_stage(stage.spec.number).on(relay));
        }
    }

    /// Sends no more readers to an executor that is leaving or dead.
    pub(super) fn retire_relay(&mut self, executor: ExecutorId) {
        self.relay_copies.retain(|_, (_, relay)| *relay != executor);
        for query in self.queries.values_mut() {
            for (&fingerprint, stage) in &mut query.stages {
                if stage.relays.remove(executor)
                    && let Some(member) = self.members.get_mut(&executor)
                {
                    let id = StageId { query: query.attempt.query, fingerprint };
                    member.moved_at.insert(id, query.serial);
                }
            }
        }
    }
}

/// Each holder's outputs and their size, if executors hold them all.
fn makers(stage: &Stage) -> Option<BTreeMap<ExecutorId, (Vec<Attempt>, u64)>> {
    let mut makers = BTreeMap::<_, (Vec<_>, u64)>::new();
    for (task, index) in stage.tasks.iter().zip(0..) {
        let (outputs, bytes) = makers.entry(task.holder?).or_default();
        outputs.push(stage.output(index)?);
        *bytes += task.record.as_ref()?.stats.bytes;
    }
    Some(makers)
}

fn all_at(id: StageId, stage: &Stage, relay: Holder) -> Bytes {
    let outputs = (0..stage.tasks.len() as u32).filter_map(|index| stage.output(index));
    let outputs = outputs.map(|attempt| locations::Entry { attempt, place: 0 }).collect();
    let parts = vec![Locations { stage: id, places: vec![relay.into()], outputs }];
    Directory { parts }.encode_to_vec().into()
}
