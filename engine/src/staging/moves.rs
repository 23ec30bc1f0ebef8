//! The ways in which rows move between stages: as they are, to one task, to all, by zone or by hash.

use std::sync::Arc;

use datafusion::common::Result;
use ebbtide_proto::Zone;
use itertools::Itertools;

use super::cut::Finished;
use super::fragment::{Fragment, Task};
use super::rules::Stager;
use super::zones::Matching;
use crate::expr::{Col, Cols, Expr, as_col};
use crate::ops::Node;
use crate::wire::node::Op;
use crate::wire::{self, Layout, layout, share};

impl Stager {
    /// Reads a stage in tasks of a useful size, each from a run of whole outputs.
    pub fn read_outputs(&self, finished: Arc<Finished>, cols: Vec<Col>) -> Fragment {
        let mut first = 0;
        let runs = self.pack(&finished.task_bytes).into_iter().map(|count| {
            first += count as u32;
            share::Outputs { first: first - count as u32, end: first, part: 0, parts: 1 }
        });
        let fragment = self.read(&finished, cols, runs.collect(), true);
        Fragment { finished: Some(finished), ..fragment }
    }

    /// Brings all of a fragment's rows to one task.
    pub async fn gather(&self, fragment: Fragment) -> Result<Fragment> {
        if fragment.is_one_task() { Ok(fragment) } else { self.read_all(fragment).await }
    }

    /// Makes a fragment's rows readable by each task of another.
    pub async fn broadcast(&self, fragment: Fragment) -> Result<Fragment> {
        if self.is_small { Ok(fragment) } else { self.read_all(fragment).await }
    }

    async fn read_all(&self, mut fragment: Fragment) -> Result<Fragment> {
        let (cols, ordered) = (fragment.cols.clone(), fragment.ordered);
        let finished = match fragment.finished.take() {
            Some(finished) => finished,
            None => {
                let layout = Layout::whole(&fragment);
                self.cut(fragment, layout).await?
            }
        };
        let all = share::Outputs { first: 0, end: finished.tasks(), part: 0, parts: 1 };
        Ok(Fragment { ordered, ..self.read(&finished, cols, vec![all], ordered) })
    }

    /// Shuffles rows by `keys`, unless rows with equal keys are in one task already.
    pub async fn bring_together(&self, fragment: Fragment, keys: &[Expr]) -> Result<Fragment> {
        if fragment.keeps_together(&keys.iter().filter_map(as_col).collect::<Cols>()) {
            return Ok(Fragment { ordered: false, ..fragment });
        }
        let (cols, buckets) =
            (fragment.cols.clone(), self.buckets_for(fragment.bytes(&self.columns)));
        let computed =
            keys.iter().map(|key| (Col::UNNAMED, key.clone(), key.to_string())).collect();
        let keyed = fragment.project(&cols.iter().copied().collect(), computed)?;
        let keyed = Fragment { cols: cols.clone(), ..keyed };
        let positions = (cols.len()..cols.len() + keys.len()).collect_vec();
        let finished = self.scatter(keyed, &positions, buckets, cols.len()).await?;
        let read = self.read_buckets(&finished, cols, self.parts_for(finished.bytes, buckets));
        Ok(Fragment {
            together: Vec::from_iter(keys.iter().map(as_col).collect::<Option<Cols>>()),
            ..read
        })
    }

    /// Runs a fragment with its rows divided by the hash of the columns at `keys`.
    pub async fn scatter(
        &self,
        fragment: Fragment,
        keys: &[usize],
        buckets: u32,
        width: usize,
    ) -> Result<Arc<Finished>> {
        let keys =
            keys.iter().map(|&column| layout::Key { column: column as u32, ..Default::default() });
        self.cut(
            fragment,
            Layout { width: width as u32, buckets, keys: keys.collect(), ..Layout::default() },
        )
        .await
    }

    /// Reads a scattered stage as `parts` tasks, each with its run of every output's buckets.
    pub fn read_buckets(&self, finished: &Arc<Finished>, cols: Vec<Col>, parts: u32) -> Fragment {
        let part = |part| share::Outputs { first: 0, end: finished.tasks(), part, parts };
        self.read(finished, cols, (0..parts).map(part).collect(), false)
    }

    pub fn read(
        &self,
        from: &Arc<Finished>,
        cols: Vec<Col>,
        shares: Vec<share::Outputs>,
        in_order: bool,
    ) -> Fragment {
        let leaf = self.next_id();
        let task = |outputs: share::Outputs| {
            let zones = from.zones.iter().filter_map(|(&position, zones)| {
                let own = zones[outputs.first as usize..outputs.end as usize].iter().copied();
                Some((*cols.get(position)?, own.fold(Zone::EMPTY, Zone::hull)))
            });
            Task {
                shares: vec![wire::Share { leaf, kind: Some(share::Kind::Outputs(outputs)) }],
                reads: vec![(from.fingerprint, outputs.first, outputs.end)],
                zones: zones.collect(),
            }
        };
        let tasks = shares.into_iter().map(task).collect();
        reader(from, cols, tasks, wire::Read { leaf, in_order, ..Default::default() })
    }

    /// Reads, in each task, the rows of a stage whose key at `position` is in that task's zone.
    pub fn read_zones(
        &self,
        from: &Arc<Finished>,
        cols: Vec<Col>,
        position: usize,
        matching: Matching,
    ) -> Fragment {
        let leaf = self.next_id();
        let mut tasks = matching.tasks(leaf, from, position);
        for (task, &zone) in tasks.iter_mut().zip(&matching.zones) {
            task.zones.insert(cols[position], zone);
        }
        reader(
            from,
            cols,
            tasks,
            wire::Read { leaf, zoned_by: Some(position as u32), ..Default::default() },
        )
    }
}

fn reader(from: &Arc<Finished>, cols: Vec<Col>, tasks: Vec<Task>, op: wire::Read) -> Fragment {
    let op = wire::Read { stage: from.fingerprint, stage_number: from.number, ..op };
    let plan = Node::new(Op::Read(op), from.schema.clone(), Vec::new()).into();
    let mut fragment = Fragment::new(plan, cols, tasks, from.rows);
    fragment.work = Some(from.bytes);
    fragment.lineage.inputs.push(from.clone());
    fragment
}
