//! One stage: its tasks, their attempts, and the directory of their outputs.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use ebbtide_proto::{Attempt, ExecutorId, Record, StageSpec, StageState, TaskStats, stage_state};

use super::by_executor::{ByExecutor, Executors};
use super::directory::{Directory, Mark};
use super::relays::Relays;
use super::task::{Task, Wait};

pub struct Stage {
    pub spec: StageSpec,
    pub tasks: Vec<Task>,
    /// Tasks that wait for a first or a second attempt.
    pub queue: VecDeque<u32>,
    /// Whether losing an output would cost a rerun.
    pub needed: bool,
    /// The serials of the attempts that are running.
    pub running: BTreeSet<u64>,
    pub directory: Directory,
    pub relays: Relays,
    /// Which executors have the plan, and how much of each input's directory.
    pub sent: ByExecutor<Vec<Mark>>,
    /// Who has held any of its outputs.
    pub holders: Executors,
    /// Whether the coordinator has yet to hear of a change.
    pub changed: bool,
    /// Whether tasks have finished since the coordinator last heard. That alone is not worth telling.
    pub advanced: bool,
    /// Whether it was planned from an unrepeatable output that has been made again. It never runs.
    pub is_void: bool,
    /// Summed over the first record of each task.
    pub stats: TaskStats,
    wanted: usize,
    readable: usize,
    finished: usize,
}

impl Stage {
    pub fn new(spec: StageSpec) -> Self {
        Self {
            tasks: spec.tasks.iter().map(|_| Task::default()).collect(),
            // No task will end to say that an empty stage is done.
            changed: spec.tasks.is_empty(),
            spec,
            queue: VecDeque::new(),
            needed: true,
            running: BTreeSet::new(),
            directory: Directory::default(),
            relays: Relays::default(),
            sent: ByExecutor::default(),
            holders: Executors::default(),
            advanced: false,
            is_void: false,
            stats: TaskStats::default(),
            wanted: 0,
            readable: 0,
            finished: 0,
        }
    }

    pub fn task(&mut self, index: u32) -> &mut Task {
        &mut self.tasks[index as usize]
    }

    pub fn is_idle(&self) -> bool {
        self.wanted == 0
    }

    /// Whether an output that was made, and is needed, is gone.
    pub fn has_lost_output(&self) -> bool {
        self.needed && self.readable < self.finished
    }

    pub fn is_whole(&self) -> bool {
        self.readable == self.tasks.len()
    }

    pub fn finished(&self) -> usize {
        self.finished
    }

    pub fn typical_time(&self) -> Option<Duration> {
        Duration::from_micros(self.stats.busy_micros).checked_div(self.finished as u32)
    }

    /// The winning attempt of a task, if its output can be read.
    pub fn output(&self, index: u32) -> Option<Attempt> {
        let task = self.tasks.get(index as usize).filter(|task| task.is_readable())?;
        Some(Attempt { task: index, serial: task.record.as_ref()?.serial })
    }

    /// Queues a task unless it is under way or done. Returns whether it did.
    pub fn want(&mut self, index: u32) -> bool {
        let task = self.tasks.get_mut(index as usize);
        let Some(task) = task.filter(|task| !task.wanted && !task.is_readable()) else {
            return false;
        };
        (task.wanted, task.wait) = (true, Some(Wait::Slot));
        self.wanted += 1;
        self.queue.push_back(index);
        true
    }

    /// Puts a wanted task at the head of the queue. Returns whether it was not queued already.
    pub fn requeue(&mut self, index: u32) -> bool {
        let task = self.task(index);
        let requeue = task.wanted && task.wait.is_none();
        if requeue {
            task.wait = Some(Wait::Slot);
            self.queue.push_front(index);
        }
        requeue
    }

    /// Takes the task at a position out of the queue, to start it or to wait for something else.
    pub fn dequeue(&mut self, position: usize, wait: Option<Wait>) -> Option<u32> {
        let index = self.queue.remove(position)?;
        self.task(index).wait = wait;
        Some(index)
    }

    /// Queues a task again if it was waiting for an input.
    pub fn wake(&mut self, index: u32) {
        if self.task(index).wait.take_if(|wait| *wait == Wait::Input).is_some() {
            self.requeue(index);
        }
    }

    /// Stops wanting a task. Its runs are the caller's to stop.
    pub fn unwant(&mut self, index: u32) {
        if std::mem::take(&mut self.task(index).wanted) {
            self.wanted -= 1;
        }
        if self.task(index).wait.take() == Some(Wait::Slot) {
            self.position(index).and_then(|it| self.queue.remove(it));
        }
    }

    pub fn position(&self, index: u32) -> Option<usize> {
        self.queue.iter().position(|&queued| queued == index)
    }

    pub fn finish(&mut self, index: u32, record: Record, holder: ExecutorId) {
        self.unwant(index);
        let repeatable = self.spec.repeatable;
        match &mut self.tasks[index as usize].record {
            // Plans were made from the first measurements, and must not shift under a rerun.
            Some(first) if repeatable => first.serial = record.serial,
            // All that was derived from the old output is now void: the coordinator must know at once.
            Some(first) => (*first, self.changed) = (record, true),
            empty => {
                self.stats.busy_micros += record.stats.busy_micros;
                self.stats.rows += record.stats.rows;
                self.stats.bytes += record.stats.bytes;
                self.finished += 1;
                *empty = Some(record);
            }
        }
        self.task(index).deaths = 0;
        self.advanced = true;
        self.place(index, Some(holder), None);
        self.changed |= self.is_idle();
    }

    pub fn set_holder(&mut self, index: u32, holder: Option<ExecutorId>) {
        let spool = self.task(index).spool.clone();
        self.place(index, holder, spool);
    }

    pub fn set_spool(&mut self, index: u32, spool: Option<String>) {
        let holder = self.task(index).holder;
        self.place(index, holder, spool);
    }

    fn place(&mut self, index: u32, holder: Option<ExecutorId>, spool: Option<String>) {
        let task = &mut self.tasks[index as usize];
        let was_readable = task.is_readable();
        (task.holder, task.spool) = (holder, spool);
        self.readable = self.readable + task.is_readable() as usize - was_readable as usize;
        self.changed |= was_readable && !task.is_readable();
        self.holders.extend(holder);
        self.directory.note(index);
        if !self.tasks[index as usize].is_readable() {
            // What is made in its place is another output.
            self.relays.clear();
        }
    }

    pub fn state(&self) -> StageState {
        let state = |task: &Task| stage_state::Task {
            record: task.record.clone(),
            readable: task.is_readable(),
        };
        StageState {
            fingerprint: self.spec.fingerprint,
            tasks: self.tasks.iter().map(state).collect(),
        }
    }
}
