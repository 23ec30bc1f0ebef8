//! Whatever takes a process time: it fetches some outputs, works on them, and is done.

use std::collections::BTreeMap;

use ebbtide_proto::{
    Attempt, AttemptId, CopyOutputs, ExecutorId, FetchFailed, Place, QueryId, StageId,
};

use crate::agenda::{Due, NEVER, SECOND, Time};
use crate::executor::stream_of;
use crate::network::{Node, StreamId};
use crate::plan::Rows;
use crate::world::World;

/// How long a call waits for an executor that does not answer.
const PATIENCE: Time = 4 * SECOND;

pub type JobId = (Node, u64);
pub type Fetch = (Place, StageId, Vec<Attempt>);

#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    Task(AttemptId),
    /// For the registration with this stream.
    Copy(CopyOutputs, StreamId),
    Sweep(QueryId),
    /// Deletes what a copy wrote to the spool after its query had ended.
    Retract(CopyOutputs),
    Result(usize),
}

pub struct Job {
    pub purpose: Purpose,
    pub work: Time,
    /// The last is under way.
    fetches: Vec<Fetch>,
    /// The executor that is sending it.
    sender: Option<usize>,
    unanswered_since: Option<Time>,
    pub fetched: Vec<(Attempt, Rows)>,
}

#[derive(Default)]
pub struct Jobs {
    pub open: BTreeMap<JobId, Job>,
    started: u64,
}

impl Jobs {
    fn of(&self, node: Node, matches: impl Fn(&Job) -> bool) -> Vec<JobId> {
        let jobs = self.open.range((node, 0)..=(node, u64::MAX));
        jobs.filter(|(_, job)| matches(job)).map(|(&id, _)| id).collect()
    }
}

impl Job {
    fn holder(&self) -> Option<ExecutorId> {
        self.fetches.last()?.0.executor()
    }
}

impl World<'_> {
    /// A job that is asked for twice runs once.
    pub fn start_job(&mut self, node: Node, purpose: Purpose, fetches: Vec<Fetch>, work: Time) {
        self.stop_jobs(node, |it| *it == purpose);
        self.jobs.started += 1;
        let (id, fetched) = ((node, self.jobs.started), Vec::new());
        let job = Job { purpose, work, fetches, sender: None, unanswered_since: None, fetched };
        self.jobs.open.insert(id, job);
        self.schedule_job(id);
    }

    pub fn stop_jobs(&mut self, node: Node, stops: impl Fn(&Purpose) -> bool) -> Vec<Job> {
        let stopped = self.jobs.of(node, |job| stops(&job.purpose));
        stopped.into_iter().filter_map(|id| self.take_job(id)).collect()
    }

    /// Ends the calls that wait for an executor which has been declared dead.
    pub fn hang_up_on(&mut self, node: Node, dead: ExecutorId) {
        for id in self.jobs.of(node, |job| job.holder() == Some(dead)) {
            self.end_job(id, Some("the scheduler has declared it dead"));
        }
    }

    fn schedule_job(&mut self, id: JobId) {
        let job = &self.jobs.open[&id];
        let time = if job.fetches.is_empty() { job.work } else { self.delay() };
        self.agenda.after(time, Due::Job(id));
    }

    pub fn continue_job(&mut self, id: JobId) {
        let Some(job) = self.jobs.open.get(&id) else { return };
        if job.fetches.is_empty() {
            return self.end_job(id, None);
        }
        let stepped = match job.holder() {
            Some(holder) => self.call(id, holder),
            None => self.read(id, None),
        };
        if let Err(why) = stepped {
            self.end_job(id, Some(why));
        }
    }

    /// A call takes two steps, the request and the reply, and the holder may be lost before either.
    fn call(&mut self, id: JobId, holder: ExecutorId) -> Result<(), &'static str> {
        let (caller, callee) = (id.0, self.network.streams[stream_of(holder)].client);
        let Node::Executor(index) = callee else { return Err("it is not an executor") };
        if self.has_condemned(caller, holder) {
            return Err("the scheduler has declared it dead");
        }
        let (now, executor) = (self.agenda.now, &self.executors[index]);
        let answers =
            if executor.has_vanished { NEVER } else { self.network.answers(caller, callee) };
        let job = self.jobs.open.get_mut(&id).expect("the job is open");
        if answers > now {
            let gives_up = *job.unanswered_since.get_or_insert(now) + PATIENCE;
            if now >= gives_up {
                self.audit_timeout(caller, holder);
                return Err("it does not answer");
            }
            self.agenda.at(answers.min(gives_up), Due::Job(id));
            return Ok(());
        }
        job.unanswered_since = None;
        if !executor.is_up {
            return Err("the connection was refused or reset");
        }
        if job.sender.take().is_none() {
            return self.read(id, Some((index, holder)));
        }
        job.fetches.pop();
        self.schedule_job(id);
        self.close_fetch(index);
        Ok(())
    }

    /// Takes the rows from an executor, or else from the spool.
    fn read(&mut self, id: JobId, from: Option<(usize, ExecutorId)>) -> Result<(), &'static str> {
        let job = self.jobs.open.get_mut(&id).expect("the job is open");
        let (_, stage, attempts) = job.fetches.last().expect("a fetch is under way");
        for &attempt in attempts {
            let output = AttemptId { stage: *stage, attempt };
            let rows = match from {
                Some((index, holder)) => self.executors[index].output(holder, output),
                None => self.spool.get(&output),
            };
            job.fetched.push((attempt, rows.ok_or("it no longer has the output")?.clone()));
        }
        job.sender = from.map(|(index, _)| index);
        match job.sender {
            Some(index) => self.executors[index].open_fetches += 1,
            None => drop(job.fetches.pop()),
        }
        self.schedule_job(id);
        Ok(())
    }

    fn take_job(&mut self, id: JobId) -> Option<Job> {
        let job = self.jobs.open.remove(&id)?;
        if let Some(sender) = job.sender {
            self.close_fetch(sender);
        }
        Some(job)
    }

    fn end_job(&mut self, id: JobId, why: Option<&str>) {
        let Some(mut job) = self.take_job(id) else { return };
        let failed = job.fetches.pop().zip(why).map(|(it, why)| FetchFailed::new(it.0, why));
        match (id.0, &job.purpose) {
            (Node::Executor(index), _) => self.end_executor_job(index, job, failed),
            (_, &Purpose::Result(query)) => self.end_taking(query, job, failed),
            _ => {}
        }
    }

    fn has_condemned(&self, caller: Node, holder: ExecutorId) -> bool {
        match caller {
            Node::Executor(index) => self.executors[index].has_condemned(holder),
            _ => self.planner.condemned.contains(&holder),
        }
    }
}
