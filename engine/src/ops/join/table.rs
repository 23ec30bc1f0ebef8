//! The build side of a join, and the searches that a probe batch makes in it.
//!
//! Every join searches for equal keys. `NOT IN` also searches for comparisons that are unknown:
//! those of a row with a null value, on either side, with the rows in its scope.

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, take};
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr_common::datum::apply_cmp;

use super::bounds::{Bounds, Sorted};
use super::coding::Keys;
use super::index::{Cursor, Index};
use crate::batch::byte_size;
use crate::ops::text::Texts;
use crate::wire::Join;

pub struct JoinTable {
    pub rows: RecordBatch,
    /// Whether the build side has no rows after these.
    pub is_last: bool,
    keys: Vec<ArrayRef>,
    /// How many of the keys are the values of a `NOT IN`. The rest are its scope.
    values: usize,
    nulls_match: bool,
    /// In the order of `Sought`.
    indexes: Vec<Index>,
    sorted: Option<Sorted>,
    _memory: MemoryReservation,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sought {
    Equal,
    /// Any row, for a probe row with a null value.
    AnyInScope,
    /// A row with a null value, for any other probe row.
    NullInScope,
}

/// A probe batch, and the searches that it has yet to finish, the next one last.
pub struct Probe {
    pub batch: RecordBatch,
    keys: Vec<ArrayRef>,
    pub searches: Vec<(Sought, Cursor)>,
}

impl JoinTable {
    pub fn new(
        rows: RecordBatch,
        op: &Join,
        bounds: Option<&Bounds>,
        is_last: bool,
        memory: MemoryReservation,
    ) -> Result<Self> {
        let (sorted_rows, sorted) = bounds.and_then(|it| it.sort(&rows).ok()).unzip();
        let rows = sorted_rows.unwrap_or(rows);
        let keys: Vec<_> =
            op.build_keys.iter().map(|&it| rows.column(it as usize).clone()).collect();
        let (count, values) = (rows.num_rows(), op.not_in_values as usize);
        let mut indexes = vec![Index::new(all(&keys, count), op.nulls_match)?];
        if values > 0 {
            let with_null =
                !&all(&keys[..values], count).valid().unwrap_or(BooleanBuffer::new_set(count));
            for only in [None, Some(with_null)] {
                indexes.push(Index::new(Keys { only, ..all(&keys[values..], count) }, false)?);
            }
        }
        let searched = indexes.iter().map(Index::bytes).chain(sorted.as_ref().map(Sorted::bytes));
        memory.resize(byte_size(&rows) + searched.sum::<usize>());
        let nulls_match = op.nulls_match;
        Ok(Self { rows, is_last, keys, values, nulls_match, indexes, sorted, _memory: memory })
    }

    pub fn index(&self, sought: Sought) -> &Index {
        &self.indexes[sought as usize]
    }

    pub fn probe(&self, batch: RecordBatch, keys: &[u32]) -> Result<Probe> {
        let like_ours = |(&key, ours): (&u32, &ArrayRef)| match batch.column(key as usize) {
            key if key.data_type().equals_datatype(ours.data_type()) => Ok(key.clone()),
            key => cast(key, ours.data_type()),
        };
        let keys: Vec<_> = keys.iter().zip(&self.keys).map(like_ours).collect::<Result<_, _>>()?;
        let (rows, mut searches) = (batch.num_rows(), Vec::new());
        let mut search = |sought, columns, only| {
            self.index(sought)
                .probe(Keys { columns, rows, only })
                .map(|it| searches.push((sought, it)))
        };
        if self.values > 0 {
            let (values, scope) = keys.split_at(self.values);
            let valid = all(values, rows).valid();
            if let Some(valid) = &valid {
                search(Sought::AnyInScope, scope, Some(!valid))?;
            }
            search(Sought::NullInScope, scope, valid)?;
        }
        match self.sorted.as_ref().and_then(|it| it.runs(&batch).ok()) {
            Some(runs) => searches.push((Sought::Equal, Cursor::within(&runs))),
            None => search(Sought::Equal, &keys, None)?,
        }
        Ok(Probe { batch, keys, searches })
    }

    /// The keys that the pairs of a search have yet to be compared by.
    pub fn unchecked_keys(&self, sought: Sought) -> std::ops::Range<usize> {
        match self.index(sought).is_exact() {
            false => 0..self.keys.len(),
            // A single value that is null needs no comparison to be unknown.
            true if sought == Sought::Equal || self.values == 1 => 0..0,
            true => 0..self.values,
        }
    }

    /// Which pairs are not known to differ in one key. Nulls that cannot match never become pairs.
    pub fn agree(
        &self,
        key: usize,
        build: &UInt32Array,
        probe: &Probe,
        rows: &UInt32Array,
    ) -> Result<BooleanBuffer> {
        if let (Some(ours), Some(theirs)) =
            (Texts::of(&self.keys[key]), Texts::of(&probe.keys[key]))
            && self.values == 0
            && !self.nulls_match
        {
            let (build, rows) = (&build.values()[..], &rows.values()[..]);
            return Ok(
                ours.equal(&theirs, rows.len(), |at| (rows[at] as usize, build[at] as usize))
            );
        }
        let (ours, theirs) =
            (take(&self.keys[key], build, None)?, take(&probe.keys[key], rows, None)?);
        let operator = if self.nulls_match { Operator::IsNotDistinctFrom } else { Operator::Eq };
        let equal = apply_cmp(operator, &ours.into(), &theirs.into())?.into_array(build.len())?;
        let equal = as_boolean_array(&equal)?;
        let unknown = equal.nulls().map(|known| !known.inner());
        Ok(unknown.map_or_else(|| equal.values().clone(), |unknown| &unknown | equal.values()))
    }
}

fn all(columns: &[ArrayRef], rows: usize) -> Keys<'_> {
    Keys { columns, rows, only: None }
}
