//! Divides a task's rows into buckets, and measures them for the planning of later stages.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, concat_batches, take, take_arrays};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use bytes::Bytes;
use datafusion::common::{Result, ScalarValue};
use ebbtide_proto::Zone;

use super::Output;
use super::hash::{hash_rows, mix};
use super::sketch::Sketch;
use super::slice::zone_of;
use crate::batch::{BATCH_ROWS, byte_size, compact, with_schema};
use crate::error;
use crate::wire;
use crate::wire::{Layout, Summary};

/// Rows are gathered until each bucket gets about this many, or until they take `PENDING_BYTES`.
const BUCKET_ROWS: usize = 4096;
const PENDING_BYTES: usize = 8 << 20;
/// A task reports between this many sample keys and twice as many.
const SAMPLES: usize = 64;
const SAMPLE_BYTES: usize = 256;
/// A bucket is hot if it has more than this many times the mean.
const HOT_FACTOR: u64 = 2;

pub struct Writer<'a> {
    layout: Layout,
    output: &'a mut Output,
    stored: SchemaRef,
    /// Makes keys comparable as bytes, for ranges and samples.
    comparable: Option<RowConverter>,
    pending: Vec<RecordBatch>,
    pending_buckets: Vec<u32>,
    pending_rows: usize,
    pending_bytes: usize,
    rows: u64,
    /// For each bucket.
    bytes: Vec<u64>,
    sketches: Vec<Sketch>,
    summary: Summary,
    /// One row in two to the power of this is sampled.
    sample_rarity: u32,
}

impl<'a> Writer<'a> {
    pub fn new(layout: Layout, schema: &Schema, output: &'a mut Output) -> Result<Self> {
        let sort_field = |key: &crate::wire::layout::Key| {
            let options = SortOptions::new(key.descending, key.nulls_first);
            SortField::new_with_options(
                schema.field(key.column as usize).data_type().clone(),
                options,
            )
        };
        let ordered = layout.sample || !layout.bounds.is_empty();
        let comparable =
            ordered.then(|| RowConverter::new(layout.keys.iter().map(sort_field).collect()));
        Ok(Self {
            stored: schema.project(&Vec::from_iter(0..layout.width as usize))?.into(),
            comparable: comparable.transpose()?,
            sketches: vec![Sketch::default(); layout.counted.len()],
            summary: Summary {
                zones: vec![Zone::EMPTY; layout.counted.len()],
                ..Summary::default()
            },
            bytes: vec![0; layout.buckets as usize],
            layout,
            output,
            pending: Vec::new(),
            pending_buckets: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
            rows: 0,
            sample_rarity: 0,
        })
    }

    pub fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }
        let keys = self.layout.keys.iter().map(|key| batch.column(key.column as usize).clone());
        let keys: Vec<_> = keys.collect();
        self.measure(&batch, &keys)?;
        let buckets = self.layout.buckets as usize;
        if buckets > 1 {
            self.assign_buckets(&keys, rows)?;
        } else if rows >= BUCKET_ROWS {
            // Large enough to keep as it is, with no copy.
            self.flush()?;
        }
        let batch =
            with_schema(&self.stored, batch.columns()[..self.stored.fields().len()].into(), rows)?;
        self.pending_rows += rows;
        self.pending_bytes += byte_size(&batch);
        self.pending.push(batch);
        if self.pending_rows >= buckets * BUCKET_ROWS || self.pending_bytes >= PENDING_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// Returns the output's rows, bytes and summary.
    pub fn finish(mut self) -> Result<(u64, u64, Summary)> {
        self.flush()?;
        let bytes: u64 = self.bytes.iter().sum();
        let hot = (0u32..)
            .zip(self.bytes)
            .filter(|(_, size)| size * u64::from(self.layout.buckets) > HOT_FACTOR * bytes);
        (self.summary.hot_buckets, self.summary.hot_bytes) = hot.unzip();
        let sketches =
            self.sketches.iter().map(|sketch| Bytes::copy_from_slice(sketch.registers()));
        Ok((self.rows, bytes, Summary { sketches: sketches.collect(), ..self.summary }))
    }

    fn measure(&mut self, batch: &RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        let measures = self.sketches.iter_mut().zip(&mut self.summary.zones);
        for ((sketch, zone), &column) in measures.zip(&self.layout.counted) {
            let column = batch.column(column as usize);
            sketch.add(&hash_rows(std::slice::from_ref(column), batch.num_rows())?);
            *zone = zone.hull(zone_of(column));
        }
        if self.layout.scalar && self.rows == 0 {
            let value = ScalarValue::try_from_array(batch.column(0), 0)?.compacted();
            self.summary.scalar = Some(wire::encode_scalar(&value)?);
        }
        if let Some(comparable) = self.comparable.as_ref().filter(|_| self.layout.sample) {
            let drawn =
                |row: &u32| mix(self.rows + u64::from(*row)).trailing_zeros() >= self.sample_rarity;
            let rows = UInt32Array::from_iter_values((0..batch.num_rows() as u32).filter(drawn));
            let sampled = comparable.convert_columns(&take_arrays(keys, &rows, None)?)?;
            // A prefix of a key divides the keys just as well as the whole of it.
            let prefix = |key: &[u8]| Bytes::copy_from_slice(&key[..key.len().min(SAMPLE_BYTES)]);
            self.summary.samples.extend(sampled.iter().map(|key| prefix(key.data())));
            while self.summary.samples.len() > 2 * SAMPLES {
                self.summary.samples = self.summary.samples.iter().step_by(2).cloned().collect();
                self.sample_rarity += 1;
            }
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    fn assign_buckets(&mut self, keys: &[ArrayRef], rows: usize) -> Result<()> {
        match &self.comparable {
            Some(comparable) => {
                let range =
                    |key: &[u8]| self.layout.bounds.partition_point(|bound| **bound <= *key);
                let keys = comparable.convert_columns(keys)?;
                self.pending_buckets.extend(keys.iter().map(|key| range(key.data()) as u32));
            }
            // Buckets divide the range of hashes in order, so outputs with 8 and with 32 line up.
            None => {
                let bucket =
                    |hash: &u64| (((hash >> 32) * u64::from(self.layout.buckets)) >> 32) as u32;
                self.pending_buckets.extend(hash_rows(keys, rows)?.iter().map(bucket));
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let all = match &self.pending[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            many => concat_batches(&self.stored, many)?,
        };
        self.pending.clear();
        (self.pending_rows, self.pending_bytes) = (0, 0);
        if self.layout.buckets == 1 {
            return self.store(0, all);
        }
        let expected = all.num_rows() / self.layout.buckets as usize * 5 / 4;
        let mut members: Vec<_> =
            (0..self.layout.buckets).map(|_| Vec::with_capacity(expected)).collect();
        for (bucket, row) in self.pending_buckets.drain(..).zip(0u32..) {
            members[bucket as usize].push(row);
        }
        for (bucket, rows) in members.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let rows = UInt32Array::from(rows);
            let columns = all.columns().iter().map(|column| take(column, &rows, None));
            let batch = with_schema(&self.stored, columns.collect::<Result<_, _>>()?, rows.len())?;
            self.store(bucket, batch)?;
        }
        Ok(())
    }

    fn store(&mut self, bucket: usize, batch: RecordBatch) -> Result<()> {
        // An operator may emit all its rows at once, which no message could carry.
        for first in (0..batch.num_rows()).step_by(4 * BATCH_ROWS) {
            let batch =
                compact(batch.slice(first, (batch.num_rows() - first).min(4 * BATCH_ROWS)))?;
            let bytes = byte_size(&batch);
            self.bytes[bucket] += bytes as u64;
            self.output.push(bucket, batch, bytes).map_err(error::carry)?;
        }
        Ok(())
    }
}
