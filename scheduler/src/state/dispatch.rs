//! Gives queued tasks to executors: fairly between queries, and near their input where it can.

use std::time::Duration;

use ebbtide_proto::to_executor::Body;
use ebbtide_proto::{Attempt, AttemptId, ExecutorId, QueryId, RunTask, StageId, StagePlan};

use super::Scheduler;
use super::directory::Mark;
use super::member::Member;
use super::query::Query;
use super::stage::Stage;
use super::task::{Run, Task};

/// How many ready tasks are looked at for one whose input is on a free executor.
const LOCALITY_WINDOW: usize = 32;
/// An executor that has freed no slot for this long also takes tasks of queries that would starve.
const LONG_TASK: Duration = Duration::from_secs(2);
const MOST_TASKS_PER_CORE: usize = 4;

struct Pick {
    stage: StageId,
    /// In the stage's queue.
    position: usize,
    executor: ExecutorId,
    takes_slot: bool,
}

impl Scheduler {
    pub(super) fn dispatch(&mut self, touched: &[QueryId]) {
        for ((stage, task), kept) in self.suspects.clone() {
            if let Some(pick) = kept.and_then(|kept| self.pick_suspect(stage, task, kept)) {
                self.start(pick);
            }
        }
        let mut passed = None;
        while !self.slots.is_empty()
            && let Some(turn) = self.queries.next_in_line(passed)
        {
            match self.pick(turn.query) {
                Some(pick) => self.start(pick),
                None => passed = Some(turn),
            }
        }
        // What is left is work that needs no slot. Each tick touches every query.
        for &query in touched {
            while self.slots.is_empty()
                && let Some(pick) = self.pick(query)
            {
                self.start(pick);
            }
        }
    }

    fn pick(&mut self, id: QueryId) -> Option<Pick> {
        (0..self.queries.get(&id)?.active.len()).find_map(|index| {
            let query = self.queries.get_mut(&id)?;
            let stage = query.stage_id(query.active[index]);
            let is_clear = |task| !self.suspects.contains_key(&(stage, task));
            query.ready_head(stage.fingerprint, LOCALITY_WINDOW, is_clear);
            let stage = self.queries.stage(stage).filter(|it| !it.queue.is_empty())?;
            self.pick_in(&self.queries[&id], stage)
        })
    }

    fn pick_in(&self, query: &Query, stage: &Stage) -> Option<Pick> {
        let mut inputs = stage.spec.inputs.iter().filter_map(|it| query.stages.get(it));
        if inputs.any(|input| input.relays.are_filling()) {
            return None;
        }
        let id = query.stage_id(stage.spec.fingerprint);
        let express = query.coordinator().filter(|id| {
            stage.spec.express && self.members.get(id).is_some_and(Member::takes_tasks)
        });
        // Work that takes no slot goes to the coordinator, or else beside tasks that do not end.
        let express = express.or_else(|| self.room_to_overtake(query));
        if self.slots.is_empty() && express.is_none() {
            return None;
        }
        let mut fallback = None;
        let queue = stage.queue.iter().enumerate();
        let ready = queue.filter(|&(_, &task)| !self.suspects.contains_key(&(id, task)));
        for (position, &index) in ready.take(LOCALITY_WINDOW) {
            let pick =
                |executor, takes_slot| Some(Pick { stage: id, position, executor, takes_slot });
            let Task { runs, stranded_on, .. } = &stage.tasks[index as usize];
            let has_choice = self.alive() > query.shunned.len() + stranded_on.len();
            let suits = |executor: &ExecutorId| {
                !query.shunned.contains(executor)
                    && runs.iter().all(|run| run.executor != *executor)
                    && !(has_choice && stranded_on.contains(executor))
            };
            if let Some(executor) = express.filter(suits) {
                return pick(executor, false);
            }
            let first_free = || self.slots.free().find(suits);
            match query.nearest(stage, index) {
                Some(near) if self.slots.has(near) && suits(&near) => {
                    return pick(near, true);
                }
                Some(_) => fallback = fallback.or_else(|| pick(first_free()?, true)),
                None => match first_free() {
                    Some(executor) => return fallback.or(pick(executor, true)),
                    None => continue,
                },
            }
        }
        fallback
    }

    /// An executor on which a query that has nothing running may share a core with long tasks.
    fn room_to_overtake(&self, query: &Query) -> Option<ExecutorId> {
        if query.running > 0 || !self.slots.is_empty() {
            return None;
        }
        let stuck = self.members.values().filter(|it| {
            let has_room = it.running.len() < MOST_TASKS_PER_CORE * it.cores && it.takes_tasks();
            has_room && self.now - it.slot_taken > LONG_TASK && !query.shunned.contains(&it.id())
        });
        stuck.min_by_key(|it| it.running.len()).map(Member::id)
    }

    /// A suspect starts, wherever it is in the queue, once all else on its executor has ended. The
    /// executor must have been heard from first: one that was dead already is no evidence.
    fn pick_suspect(&self, id: StageId, task: u32, executor: ExecutorId) -> Option<Pick> {
        let is_ready = |it: &&Member| it.running.is_empty() && it.last_heard >= it.proves_alive_at;
        self.members.get(&executor).filter(is_ready)?;
        let query = self.queries.get(&id.query)?;
        let stage = query.stages.get(&id.fingerprint).filter(|it| query.is_ready(it, task))?;
        Some(Pick { stage: id, position: stage.position(task)?, executor, takes_slot: true })
    }

    fn start(&mut self, Pick { stage: id, position, executor, takes_slot }: Pick) {
        self.send_plan(id, executor);
        let query = self.queries.get_mut(&id.query).expect("picked from a live query");
        let stage = query.stages.get_mut(&id.fingerprint).expect("picked from a known stage");
        let task = stage.dequeue(position, None).expect("picked from the queue");
        (query.serial, query.running) = (query.serial + 1, query.running + 1);
        let (serial, started) = (query.serial, self.now);
        let is_repeat = std::mem::replace(&mut stage.task(task).has_started, true);
        let mut run = Run { serial, executor, started, takes_slot, is_repeat, has_span: false };
        query.timeline.started(stage.spec.number, task, &mut run);
        // Nearly every task has one attempt, and a query may have millions of tasks.
        stage.task(task).runs.reserve_exact(1);
        stage.task(task).runs.push(run);
        stage.running.insert(serial);
        let id = AttemptId { stage: id, attempt: Attempt { task, serial } };
        let splits = stage.spec.tasks[task as usize].splits.clone();
        self.out.executor(executor, Body::RunTask(RunTask { id, splits }));

        let member = self.members.get_mut(&executor).expect("picked from the members");
        member.running.insert(id);
        if takes_slot {
            (member.slots_used, member.slot_taken) = (member.slots_used + 1, self.now);
        }
        self.slots.update(member);
    }

    /// Sends a stage's plan, unless the executor has it and no input has moved since.
    fn send_plan(&mut self, id: StageId, executor: ExecutorId) {
        let Some(query) = self.queries.get_mut(&id.query) else { return };
        let Some(stage) = query.stages.get_mut(&id.fingerprint) else { return };
        let marks = stage.sent.get_mut(&executor).map(std::mem::take);
        let is_first = marks.is_none();
        let mut marks = marks.unwrap_or_else(|| vec![Mark::default(); stage.spec.inputs.len()]);
        let mut inputs = Vec::new();
        for (index, mark) in marks.iter_mut().enumerate() {
            let input = query.stage_id(query.stages[&id.fingerprint].spec.inputs[index]);
            if let Some(stage) = query.stages.get_mut(&input.fingerprint) {
                stage.catch_up(input, &self.members, executor, mark, &mut inputs);
            }
        }
        let Some(stage) = query.stages.get_mut(&id.fingerprint) else { return };
        stage.sent.insert(executor, marks);
        if is_first || !inputs.is_empty() {
            query.participants.insert(executor);
            let (number, plan) = (stage.spec.number, stage.spec.plan.clone());
            let plan = StagePlan { stage: id, number, plan, inputs };
            self.out.executor(executor, Body::StagePlan(plan));
        }
    }
}
