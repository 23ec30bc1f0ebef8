//! Matches probe batches against a table, and makes the rows that each kind of join returns.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;

use super::table::{JoinTable, Probe, Sought};
use crate::batch::{BATCH_ROWS, with_schema};
use crate::ops::Node;
use crate::ops::stream::positions;
use crate::wire::Join;
use crate::wire::join::Keep;

pub struct Prober {
    op: Join,
    node: Node,
    table: Arc<JoinTable>,
    /// The batch that is being probed.
    current: Option<Probe>,
    probe_matched: Vec<bool>,
    /// For `NOT IN`, the rows with a match or an unknown comparison. Otherwise empty.
    probe_in_doubt: Vec<bool>,
    /// What earlier passes found for each probe batch that this one has yet to see.
    earlier_matches: VecDeque<[BooleanBuffer; 2]>,
    /// The same, for the next pass.
    matches: VecDeque<[BooleanBuffer; 2]>,
    build_matched: Vec<bool>,
    /// How many build rows have been looked at since the last probe batch.
    build_returned: usize,
}

/// Some rows of one side, or `None` where the side is padded with nulls.
type Side<'a> = Option<(&'a RecordBatch, &'a UInt32Array)>;

impl Prober {
    pub fn new(op: Join, node: Node, table: Arc<JoinTable>) -> Self {
        let (probe_matched, earlier_matches, matches, build_matched) = Default::default();
        let mut prober = Self {
            op,
            node,
            table: table.clone(),
            current: None,
            probe_matched,
            probe_in_doubt: Vec::new(),
            earlier_matches,
            matches,
            build_matched,
            build_returned: 0,
        };
        prober.begin_pass(table);
        prober
    }

    /// Moves on to the next piece of the build side. The same probe batches must follow.
    pub fn begin_pass(&mut self, table: Arc<JoinTable>) {
        let tracked = if self.op.build() == Keep::None { 0 } else { table.rows.num_rows() };
        (self.table, self.build_matched, self.build_returned) = (table, vec![false; tracked], 0);
        self.earlier_matches.append(&mut self.matches);
    }

    pub fn is_last_pass(&self) -> bool {
        self.table.is_last
    }

    pub fn start(&mut self, batch: RecordBatch) -> Result<()> {
        if self.op.probe() != Keep::None {
            let rows = batch.num_rows();
            [self.probe_matched, self.probe_in_doubt] = match self.earlier_matches.pop_front() {
                Some(earlier) => earlier.map(|bits| bits.iter().collect()),
                None => [rows, if self.op.not_in_values > 0 { rows } else { 0 }]
                    .map(|it| vec![false; it]),
            };
        }
        self.current = Some(self.table.probe(batch, &self.op.probe_keys)?);
        Ok(())
    }

    /// The next rows that the current batch gives. They may be none, so that a long probe can pause.
    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(mut current) = self.current.take() else { return Ok(None) };
        current.searches.retain(|(_, cursor)| !cursor.is_done());
        let limit = current.batch.num_rows().max(BATCH_ROWS);
        let Some((sought, cursor)) = current.searches.last_mut() else {
            return self.finish(&current.batch);
        };
        let (sought, index) = (*sought, self.table.index(*sought));
        let one_is_enough = !self.op.pairs && self.op.build() == Keep::None;
        let is_sure =
            self.table.unchecked_keys(sought).is_empty() && self.node.predicates.is_empty();
        let (build, probe) = match sought {
            _ if is_sure || !one_is_enough => index.pairs(cursor, limit, one_is_enough),
            Sought::Equal => index.few_pairs_each(cursor, limit, &self.probe_matched),
            _ => index.few_pairs_each(cursor, limit, &self.probe_in_doubt),
        };
        let (build, probe) = self.check(sought, &current, build.into(), probe.into())?;
        let mark = |marks: &mut [bool], rows: &UInt32Array| {
            if !marks.is_empty() {
                rows.values().iter().for_each(|&row| marks[row as usize] = true);
            }
        };
        if sought == Sought::Equal {
            mark(&mut self.probe_matched, &probe);
        }
        mark(&mut self.probe_in_doubt, &probe);
        mark(&mut self.build_matched, &build);
        let joined = match self.op.pairs {
            true => self.assemble(
                Some((&self.table.rows, &build)),
                Some((&current.batch, &probe)),
                None,
            )?,
            false => RecordBatch::new_empty(self.node.schema()),
        };
        self.current = Some(current);
        Ok(Some(joined))
    }

    /// The probe rows that are returned once all their searches have ended.
    fn finish(&mut self, batch: &RecordBatch) -> Result<Option<RecordBatch>> {
        if !self.table.is_last {
            let found = [&self.probe_matched, &self.probe_in_doubt].map(|it| it[..].into());
            self.matches.extend((self.op.probe() != Keep::None).then_some(found));
            return Ok(None);
        }
        let rows = kept(self.op.probe(), &self.probe_matched, &self.probe_in_doubt, 0);
        rows.map(|(rows, mark)| self.assemble(None, Some((batch, &rows)), mark)).transpose()
    }

    /// The next of the build rows that are returned once every probe row has been seen.
    pub fn next_of_build(&mut self) -> Result<Option<RecordBatch>> {
        let first = self.build_returned;
        self.build_returned = (first + BATCH_ROWS).min(self.build_matched.len());
        let matched = &self.build_matched[first..self.build_returned];
        let rows =
            kept(self.op.build(), matched, &[], first as u32).filter(|_| !matched.is_empty());
        rows.map(|(rows, mark)| self.assemble(Some((&self.table.rows, &rows)), None, mark))
            .transpose()
    }

    /// Keeps the pairs whose keys really agree, and that pass the join's other conditions.
    fn check(
        &self,
        sought: Sought,
        current: &Probe,
        mut build: UInt32Array,
        mut probe: UInt32Array,
    ) -> Result<(UInt32Array, UInt32Array)> {
        let narrow = |rows: &UInt32Array, keep: &BooleanBuffer| {
            UInt32Array::from_iter_values(
                keep.set_indices().map(|at| rows.value(at)).collect::<Vec<_>>(),
            )
        };
        for key in self.table.unchecked_keys(sought) {
            let agree = self.table.agree(key, &build, current, &probe)?;
            if agree.count_set_bits() < agree.len() {
                (build, probe) = (narrow(&build, &agree), narrow(&probe, &agree));
            }
        }
        for predicate in &self.node.predicates {
            if build.is_empty() {
                break;
            }
            let sides = (Some((&self.table.rows, &build)), Some((&current.batch, &probe)));
            let values =
                predicate.columns.iter().map(|&index| self.column(index, sides, build.len()));
            let keep = predicate.test(values.collect::<Result<_>>()?, build.len())?;
            (build, probe) = (narrow(&build, &keep), narrow(&probe, &keep));
        }
        Ok((build, probe))
    }

    fn assemble(&self, build: Side, probe: Side, mark: Option<ArrayRef>) -> Result<RecordBatch> {
        let rows = build.or(probe).map_or(0, |(_, rows)| rows.len());
        // In the common case each probe row has one match, and its columns pass through as they are.
        let whole = probe.filter(|(batch, rows)| {
            rows.len() == batch.num_rows()
                && rows.values().iter().zip(0..).all(|(&row, at)| row == at)
        });
        let build_width = self.table.rows.num_columns();
        let column = |&index: &u32| match (index as usize, &mark, whole) {
            (index, Some(mark), _) if index == self.node.source.fields().len() => Ok(mark.clone()),
            (index, _, Some((batch, _))) if index >= build_width => {
                Ok(batch.column(index - build_width).clone())
            }
            (index, ..) => self.column(index, (build, probe), rows),
        };
        let columns = self.op.output.iter().map(column).collect::<Result<_>>()?;
        Ok(with_schema(&self.node.schema(), columns, rows)?)
    }

    fn column(&self, index: usize, (build, probe): (Side, Side), rows: usize) -> Result<ArrayRef> {
        let (side, column) = match index.checked_sub(self.table.rows.num_columns()) {
            None => (build, index),
            Some(column) => (probe, column),
        };
        Ok(match side {
            Some((batch, rows)) => take(batch.column(column), rows, None)?,
            None => new_null_array(self.node.source.field(index).data_type(), rows),
        })
    }
}

/// The rows of one side that `keep` asks for, numbered from `first`, and their marks if any.
fn kept(
    keep: Keep,
    matched: &[bool],
    in_doubt: &[bool],
    first: u32,
) -> Option<(UInt32Array, Option<ArrayRef>)> {
    let bits = |marks: &[bool]| BooleanBuffer::collect_bool(marks.len(), |row| marks[row]);
    let (matched, in_doubt) = (bits(matched), (!in_doubt.is_empty()).then(|| bits(in_doubt)));
    let (rows, mark) = match keep {
        Keep::None => return None,
        Keep::Matched => (matched, None),
        Keep::Unmatched => (!&in_doubt.unwrap_or(matched), None),
        Keep::Marked => {
            let known = in_doubt.map(|in_doubt| NullBuffer::new(&matched | &!&in_doubt));
            (
                BooleanBuffer::new_set(matched.len()),
                Some(Arc::new(BooleanArray::new(matched, known)) as _),
            )
        }
    };
    Some((positions(&rows).unary(|row| row + first), mark))
}
