//! Decides where a finished stage's keys are worth pushing.
//!
//! ```text
//! Join on p_partkey = l_partkey        Join on p_partkey = l_partkey
//!   Read: stage 1 (part)          =>     Read: stage 1 (part)
//!   Scan: lineitem                       Scan: lineitem where l_partkey in keys of stage 1
//! ```

use std::sync::Arc;

use datafusion::common::Result;

use super::cut::Finished;
use super::fragment::{Fragment, Task};
use super::rules::Stager;
use super::zones::Matching;
use crate::expr::Col;
use crate::ops::Node;
use crate::wire;
use crate::wire::node::Op;

/// A filter that is expected to keep more than this share of the rows is not built.
const USEFUL_SHARE: f64 = 0.7;
/// Every executor fetches all the keys, so their number is bounded by the broadcast limit in
/// bytes, which follows its memory, or by this if that is more.
const FEW_KEYS: f64 = 1e5;
/// A filter with this few keys for each row that it tests is tried even if it looks useless.
const CHEAP_KEYS_PER_ROW: f64 = 0.0002;
/// It may have this many times more if no range says that it is useless.
const BENEFIT_OF_DOUBT: f64 = 25.0;
const KEY_BYTES: f64 = 8.0;

/// Keeps the rows whose `col` is among the values at `position` in `source`.
#[derive(Clone)]
pub struct KeyFilter {
    pub col: Col,
    source: Arc<Finished>,
    position: usize,
    /// The share of rows that it is expected to keep.
    pub share: f64,
}

impl KeyFilter {
    /// The same filter on a column that must equal this one.
    pub fn on(&self, col: Col) -> Self {
        Self { col, ..self.clone() }
    }
}

/// The share of rows that pass all the filters. Those on one column are taken to overlap.
pub fn share(filters: &[KeyFilter]) -> f64 {
    let best =
        |col| filters.iter().filter(|it| it.col == col).map(|it| it.share).fold(1.0, f64::min);
    filters.iter().map(|it| it.col).collect::<crate::expr::Cols>().into_iter().map(best).product()
}

impl Stager {
    /// A filter on `target`, of about `rows` rows, from the column `key` of a finished fragment.
    pub fn key_filter(
        &self,
        from: &Fragment,
        key: Col,
        target: Col,
        rows: f64,
    ) -> Option<KeyFilter> {
        let (source, position) = (from.finished.clone()?, from.position(key).ok()?);
        let keys = source.distinct.get(&position).copied().unwrap_or(source.rows);
        let (ours, theirs) = (&self.columns[key], &self.columns[target]);
        // If the key's table spans the target's range, the target has no values beyond that table's.
        // Strings have no range to tell by, and are taken to be a foreign key.
        let ranges = ours.range.zip(theirs.range);
        let spans = ranges.is_none_or(|((min, max), (low, high))| {
            max.min(high) - min.max(low) >= 0.9 * (high - low)
        });
        let share = keys / if spans { ours.distinct.min(theirs.distinct) } else { theirs.distinct };
        let cheap = CHEAP_KEYS_PER_ROW * if ranges.is_none() { BENEFIT_OF_DOUBT } else { 1.0 };
        let is_cheap = source.rows < cheap * rows && keys < USEFUL_SHARE * theirs.distinct;
        let is_useful = share < USEFUL_SHARE && source.rows < 4.0 * rows;
        let fits = source.rows < FEW_KEYS.max(self.tuning.broadcast_bytes as f64);
        (fits && (is_useful || is_cheap)).then(|| KeyFilter {
            col: target,
            source,
            position,
            share: share.min(1.0),
        })
    }

    /// Makes every task of `fragment` depend on the filter's stage, and encodes the filter.
    pub fn attach(
        &self,
        fragment: &mut Fragment,
        filter: KeyFilter,
        column: usize,
    ) -> wire::KeyFilter {
        let KeyFilter { source, position, col, .. } = filter;
        let (stage, stage_number, tasks) = (source.fingerprint, source.number, source.tasks());
        let id = self.next_id();
        let matching = || {
            Matching::find(fragment.zones(col)?, source.zones.get(&position)?, &source.task_bytes)
        };
        let zoned = (!self.is_tiny(source.rows * KEY_BYTES)).then(matching).flatten();
        let keys = match zoned {
            Some(matching) => matching.tasks(id, &source, position),
            None => vec![Task { reads: vec![(stage, 0, tasks)], ..Task::default() }],
        };
        fragment
            .tasks
            .iter_mut()
            .zip(keys.iter().cycle())
            .for_each(|(task, keys)| task.absorb(keys));
        fragment.lineage.origins.insert(source.version ^ (position as u128 + 1));
        fragment.lineage.inputs.push(source);
        let (column, source_column) = (column as u32, position as u32);
        wire::KeyFilter { id, column, stage, stage_number, tasks, source_column }
    }

    /// Applies filters that can go no further down. Unlike in a scan, each tests every row.
    pub fn filter_keys(&self, mut fragment: Fragment, filters: Vec<KeyFilter>) -> Result<Fragment> {
        let filters: Vec<_> =
            filters.into_iter().filter(|it| fragment.cols.contains(&it.col)).collect();
        fragment.rows *= share(&filters);
        for filter in filters {
            let position = fragment.position(filter.col)?;
            let op = Op::KeyFilter(self.attach(&mut fragment, filter, position));
            let (node, cols) = (
                Node::new(op, fragment.plan.schema(), vec![fragment.plan.clone()]),
                fragment.cols.clone(),
            );
            fragment = fragment.stack(node.into(), cols);
        }
        Ok(fragment)
    }
}
