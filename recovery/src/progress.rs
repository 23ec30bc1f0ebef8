//! A coordinator's view of its query: which tasks must run now, and which outputs may go.
//!
//! First runs and recovery are one rule. Every output of an open stage must be readable, and a
//! task that has to run needs the outputs that it reads.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ebbtide_proto::{Fingerprint, Record, StageSpec, StageState, Wants, wants};

/// A consumed stage up to this size is kept until the query ends. Without it, losing a few outputs
/// would rerun all of their ancestors.
const SPARE_BYTES: u64 = 128 << 20;

/// The stages that can be planned from what has finished so far, inputs before their readers.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub stages: Vec<Node>,
    /// The last stage, once planning has reached it.
    pub result: Option<Fingerprint>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub spec: Arc<StageSpec>,
    /// Whether something that is not in the graph yet will read the stage.
    pub open: bool,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Run(Wants),
    Deliver(Fingerprint),
}

#[derive(Debug, Default)]
pub struct Progress {
    states: HashMap<Fingerprint, StageState>,
    /// Stages whose spec the scheduler has.
    declared: HashSet<Fingerprint>,
}

impl Progress {
    pub fn observe(&mut self, state: StageState) {
        self.declared.insert(state.fingerprint);
        self.states.insert(state.fingerprint, state);
    }

    /// The records of a stage whose tasks have all finished once, whether or not their outputs last.
    pub fn records(&self, stage: Fingerprint) -> Option<Vec<&Record>> {
        self.states.get(&stage)?.tasks.iter().map(|task| task.record.as_ref()).collect()
    }

    pub fn next(&mut self, graph: &Graph) -> Step {
        if let Some(result) = graph.result.filter(|&result| self.is_readable(result)) {
            return Step::Deliver(result);
        }
        let mut needed = HashMap::<Fingerprint, HashSet<(u32, u32)>>::new();
        let mut wants = Wants::default();
        for Node { spec, open } in graph.stages.iter().rev() {
            let mut ranges = needed.remove(&spec.fingerprint).unwrap_or_default();
            if *open {
                ranges.insert((0, spec.tasks.len() as u32));
            }
            let run = self.unreadable(spec, &ranges);
            for read in run.iter().flat_map(|&task| &spec.tasks[task as usize].reads) {
                let input = spec.inputs[read.input as usize];
                needed.entry(input).or_default().insert((read.first, read.end));
            }
            if self.declared.insert(spec.fingerprint) {
                wants.new_stages.push(StageSpec::clone(spec));
            }
            let needed = !ranges.is_empty();
            if needed || self.is_small(spec.fingerprint) {
                wants.stages.push(wants::Stage { fingerprint: spec.fingerprint, run, needed });
            }
        }
        wants.new_stages.reverse();
        wants.stages.reverse();
        Step::Run(wants)
    }

    fn is_readable(&self, stage: Fingerprint) -> bool {
        self.states.get(&stage).is_some_and(|state| state.tasks.iter().all(|task| task.readable))
    }

    fn unreadable(&self, spec: &StageSpec, ranges: &HashSet<(u32, u32)>) -> Vec<u32> {
        let tasks = self.states.get(&spec.fingerprint).map_or(&[][..], |state| &state.tasks);
        let readable = |task: u32| tasks.get(task as usize).is_some_and(|task| task.readable);
        let all = ranges.iter().flat_map(|&(first, end)| first..end);
        let mut missing: Vec<u32> = all.filter(|&task| !readable(task)).collect();
        missing.sort_unstable();
        missing.dedup();
        missing
    }

    fn is_small(&self, stage: Fingerprint) -> bool {
        let bytes = |records: Vec<&Record>| records.iter().map(|it| it.stats.bytes).sum::<u64>();
        self.records(stage).is_some_and(|records| bytes(records) <= SPARE_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use ebbtide_proto::{TaskSpec, TaskStats, stage_state, task_spec};

    use super::*;

    /// A stage of three tasks. With `wide` each reads all of the stage before, else only its twin.
    fn node(id: u128, wide: bool, open: bool) -> Node {
        let task = |index| {
            let (first, end) = if wide { (0, 3) } else { (index, index + 1) };
            let reads = (id > 1).then_some(task_spec::Read { input: 0, first, end });
            TaskSpec { reads: reads.into_iter().collect(), ..TaskSpec::default() }
        };
        let spec = StageSpec {
            fingerprint: id.into(),
            inputs: vec![(id - 1).into()],
            tasks: (0..3).map(task).collect(),
            ..StageSpec::default()
        };
        Node { spec: Arc::new(spec), open }
    }

    fn finished(id: u128, bytes: u64, readable: [bool; 3]) -> StageState {
        let stats = TaskStats { bytes, ..TaskStats::default() };
        let record = Some(Record { stats, ..Record::default() });
        let tasks = readable.map(|readable| stage_state::Task { record: record.clone(), readable });
        StageState { fingerprint: id.into(), tasks: tasks.into() }
    }

    fn wanted(step: Step) -> Vec<(u64, Vec<u32>, bool)> {
        let Step::Run(wants) = step else { panic!("delivered early") };
        wants.stages.into_iter().map(|it| (it.fingerprint.low, it.run, it.needed)).collect()
    }

    fn chain() -> Graph {
        let stages = vec![node(1, false, false), node(2, true, false), node(3, false, true)];
        Graph { stages, result: Some(3.into()) }
    }

    #[test]
    fn a_loss_reruns_only_what_an_unfinished_task_reads() {
        let mut progress = Progress::default();
        progress.observe(finished(1, 1, [false, true, true]));
        progress.observe(finished(2, 1, [false, false, true]));
        progress.observe(finished(3, 1, [true, false, true]));
        let expected = [(1, vec![0], true), (2, vec![1], true), (3, vec![1], true)];
        assert_eq!(wanted(progress.next(&chain())), expected);
    }

    #[test]
    fn consumed_outputs_are_freed_unless_small_and_never_recomputed() {
        let mut progress = Progress::default();
        progress.observe(finished(1, SPARE_BYTES, [true; 3]));
        progress.observe(finished(2, 1, [true; 3]));
        assert_eq!(wanted(progress.next(&chain())), [(2, vec![], true), (3, vec![0, 1, 2], true)]);

        progress.observe(finished(1, 1, [false, true, true]));
        assert_eq!(wanted(progress.next(&chain()))[0], (1, vec![], false));
    }

    #[test]
    fn a_result_with_no_tasks_is_declared_before_it_is_delivered() {
        let spec = Arc::new(StageSpec { fingerprint: 1.into(), ..StageSpec::default() });
        let graph = Graph { stages: vec![Node { spec, open: true }], result: Some(1.into()) };
        let mut progress = Progress::default();
        assert!(matches!(progress.next(&graph), Step::Run(wants) if wants.new_stages.len() == 1));

        progress.observe(StageState { fingerprint: 1.into(), tasks: Vec::new() });
        assert_eq!(progress.next(&graph), Step::Deliver(1.into()));
    }

    #[test]
    fn a_new_coordinator_declares_only_new_stages_and_delivers_a_readable_result() {
        let mut progress = Progress::default();
        progress.observe(finished(1, 1, [false; 3]));
        progress.observe(finished(2, 1, [true; 3]));
        let Step::Run(wants) = progress.next(&chain()) else { panic!("delivered early") };
        assert_eq!(wants.new_stages, [StageSpec::clone(&chain().stages[2].spec)]);

        progress.observe(finished(3, 1, [true; 3]));
        assert_eq!(progress.next(&chain()), Step::Deliver(3.into()));
    }
}
