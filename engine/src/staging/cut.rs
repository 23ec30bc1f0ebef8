//! Ends a fragment as a stage, and waits for its measurements.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_plan::displayable;
use ebbtide_proto::{Fingerprint, StageSpec, TaskSpec, Zone, task_spec};
use itertools::Itertools;
use prost::Message;

use super::board::Claim;
use super::fingerprint::{digest, fingerprint};
use super::fragment::{Fragment, Task};
use super::rules::Stager;
use crate::codec;
use crate::exchange::sketch::Sketch;
use crate::numbers::is_integer;
use crate::wire::{self, Layout};

/// A stage whose tasks have all finished once.
pub struct Finished {
    pub fingerprint: Fingerprint,
    /// Names the rows themselves: the fingerprint, and the winning attempts if a rerun may differ.
    pub version: u128,
    pub number: u32,
    pub schema: SchemaRef,
    pub buckets: u32,
    pub rows: f64,
    pub bytes: f64,
    pub task_bytes: Vec<f64>,
    /// By position.
    pub distinct: BTreeMap<usize, f64>,
    /// By position, for columns of integers: each output's zone.
    pub zones: BTreeMap<usize, Vec<Zone>>,
    /// Each task's rows and summary.
    pub summaries: Vec<(u64, wire::Summary)>,
    _claim: Arc<Claim>,
}

impl Finished {
    pub fn tasks(&self) -> u32 {
        self.task_bytes.len() as u32
    }
}

impl Layout {
    /// Keeps all of a fragment's columns, undivided.
    pub(super) fn whole(fragment: &Fragment) -> Self {
        Self { width: fragment.plan.schema().fields().len() as u32, buckets: 1, ..Self::default() }
    }
}

impl Stager {
    /// Runs a fragment as a stage.
    pub async fn cut(&self, fragment: Fragment, layout: Layout) -> Result<Arc<Finished>> {
        let schema = fragment.plan.schema().project(&Vec::from_iter(0..layout.width as usize))?;
        let (tasks, repeatable) = (fragment.tasks.len(), !fragment.lineage.unrepeatable);
        let (rows, bytes) = (fragment.rows, fragment.bytes(&self.columns));
        let guess =
            |&position: &u32| self.columns[fragment.cols[position as usize]].distinct.min(rows);
        let distinct = layout.counted.iter().map(|it| (*it as usize, guess(it))).collect();
        let bounded = |&at: &u32| Some((at as usize, fragment.zones(fragment.cols[at as usize])?));
        let zones = layout.counted.iter().filter_map(bounded).collect();
        let (fingerprint, number, _claim) = self.post(fragment, &layout)?;
        let mut finished = Finished {
            fingerprint,
            version: u128::from(fingerprint.high) << 64 | u128::from(fingerprint.low),
            number,
            schema: schema.into(),
            buckets: layout.buckets,
            rows,
            bytes,
            task_bytes: vec![bytes / tasks as f64; tasks],
            distinct,
            zones,
            summaries: Vec::new(),
            _claim,
        };
        if self.is_dry {
            return Ok(finished.into());
        }
        let records = self.board.lock().records(number);
        let records =
            records.await.map_err(|_| internal_datafusion_err!("planning was abandoned"))?;
        if !repeatable {
            let winners = records.iter().flat_map(|record| record.serial.to_le_bytes());
            finished.version =
                digest(&finished.version.to_le_bytes().into_iter().chain(winners).collect_vec());
        }
        finished.rows = records.iter().map(|record| record.stats.rows as f64).sum();
        finished.task_bytes = records.iter().map(|record| record.stats.bytes as f64).collect();
        finished.bytes = finished.task_bytes.iter().sum();
        for record in records {
            finished.summaries.push((record.stats.rows, wire::parse(record.summary)?));
        }
        for (index, &position) in layout.counted.iter().enumerate() {
            let mut sketch = Sketch::default();
            finished
                .summaries
                .iter()
                .filter_map(|(_, it)| it.sketches.get(index))
                .for_each(|it| sketch.merge(it));
            finished.distinct.insert(position as usize, sketch.count().min(finished.rows));
            if is_integer(finished.schema.field(position as usize).data_type()) {
                let zone = |(_, it): &(_, wire::Summary)| {
                    it.zones.get(index).copied().unwrap_or(Zone::ALL)
                };
                finished
                    .zones
                    .insert(position as usize, finished.summaries.iter().map(zone).collect());
            }
        }
        Ok(finished.into())
    }

    /// Declares a stage. The fragment goes, and with it its claims on the stages that it reads.
    pub fn post(
        &self,
        fragment: Fragment,
        layout: &Layout,
    ) -> Result<(Fingerprint, u32, Arc<Claim>)> {
        let text = displayable(fragment.plan.as_ref()).indent(false).to_string();
        let fingerprint = fingerprint(&fragment, layout, &text);
        let inputs =
            fragment.lineage.inputs.iter().map(|input| input.fingerprint).unique().collect_vec();
        let task = |task: &Task| {
            let reads = task.reads.iter().unique().filter_map(|&(stage, first, end)| {
                Some(task_spec::Read {
                    input: inputs.iter().position(|&it| it == stage)? as u32,
                    first,
                    end,
                })
            });
            let splits = wire::Shares { shares: task.shares.clone() }.encode_to_vec().into();
            TaskSpec { splits, reads: reads.collect() }
        };
        let plan = if self.is_dry { Bytes::new() } else { codec::encode(fragment.plan.clone())? };
        let is_small =
            fragment.work.is_some_and(|bytes| bytes <= self.tuning.small_query_bytes as f64);
        let spec = StageSpec {
            fingerprint,
            number: 0,
            plan: wire::Stage { plan, layout: layout.clone() }.encode_to_vec().into(),
            tasks: fragment.tasks.iter().map(task).collect(),
            inputs,
            repeatable: !fragment.lineage.unrepeatable,
            label: crate::ops::label(&fragment.plan),
            is_shuffled: layout.buckets > 1,
            express: fragment.is_one_task() && is_small,
        };
        let (number, claim) =
            self.board.lock().post(spec, heading(&fragment, layout), text, fragment.rows);
        Ok((fingerprint, number, claim))
    }

    /// Runs a fragment, unless it has run or the whole query is one task, so that its size is known.
    pub async fn measure(&self, fragment: Fragment) -> Result<Fragment> {
        if fragment.finished.is_some() || self.is_small {
            return Ok(fragment);
        }
        let keys = (0..).zip(&fragment.cols).filter(|(_, col)| self.columns.keys.contains(col));
        let layout = Layout {
            counted: keys.map(|(position, _)| position).collect(),
            ..Layout::whole(&fragment)
        };
        let (cols, together, ordered) =
            (fragment.cols.clone(), fragment.together.clone(), fragment.ordered);
        let finished = self.cut(fragment, layout).await?;
        Ok(Fragment { together, ordered, ..self.read_outputs(finished, cols) })
    }
}

fn heading(fragment: &Fragment, layout: &Layout) -> String {
    let tasks = match (&fragment.lineage.undivided, fragment.tasks.len()) {
        (Some(node), 1) => format!("1 task ({node} cannot be split)"),
        (_, 1) => "1 task".into(),
        (_, tasks) => format!("{tasks} tasks"),
    };
    let schema = fragment.plan.schema();
    let keys = layout.keys.iter().map(|key| schema.field(key.column as usize).name()).join(", ");
    match layout.buckets {
        1 => tasks,
        buckets if layout.bounds.is_empty() => {
            format!("{tasks}, into {buckets} buckets by the hash of {keys}")
        }
        buckets => format!("{tasks}, into {buckets} ranges of {keys}"),
    }
}
