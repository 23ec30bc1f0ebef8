//! The keys of a finished stage as a set: a bitmap where they are dense, a Bloom filter where not.
//!
//! Each executor builds the set from the stage's key column, so it is never sent or stored. A task
//! that has a zone builds its own, of the keys in that. A null is in no set.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::ExecutionPlan;
use ebbtide_proto::{Slice, Zone, slice};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::stream::{Batches, paced};
use super::{Node, read};
use crate::batch::byte_size;
use crate::error::carry;
use crate::exchange::hash::hash_rows;
use crate::numbers::integers;
use crate::scope::Scope;
use crate::wire::{KeyFilter, share};

/// A bitmap may take this many bits, or `BITMAP_BITS_PER_KEY` for each key if that is more.
const BITMAP_BITS: u64 = 1 << 27;
const BITMAP_BITS_PER_KEY: u64 = 64;
const BLOOM_BITS_PER_KEY: usize = 16;

pub struct KeySet {
    /// Absent unless the keys are integers.
    zone: Option<Zone>,
    exact: bool,
    words: Vec<u64>,
    _memory: MemoryReservation,
}

impl KeySet {
    pub async fn load(filter: &KeyFilter, scope: &Scope) -> Result<Arc<Self>> {
        let columns = Some(slice::Columns { indexes: vec![filter.source_column] });
        if let Some(share::Kind::Zoned(share)) = scope.share(filter.id) {
            let batches = read::zoned(scope, filter.stage, share, columns);
            return Ok(Self::collect(batches, scope).await?.into());
        }
        let all = async {
            let slice = Slice { columns, ..Slice::WHOLE };
            let batches = scope.inputs.read(filter.stage, 0..filter.tasks, slice);
            Self::collect(batches.map_err(carry).boxed(), scope).await
        };
        scope.shared(filter.id, all).await
    }

    async fn collect(batches: Batches, scope: &Scope) -> Result<Self> {
        let list = scope.reservation("a key filter's keys");
        let keys = batches.inspect_ok(|batch| list.grow(byte_size(batch)));
        let keys: Vec<_> = keys.map_ok(|batch| batch.column(0).clone()).try_collect().await?;
        Self::new(&keys, scope.reservation("a key filter"))
    }

    fn new(keys: &[ArrayRef], memory: MemoryReservation) -> Result<Self> {
        let valid = |keys: &ArrayRef| match keys.logical_nulls() {
            Some(nulls) => {
                arrow::compute::filter(keys, &BooleanArray::new(nulls.into_inner(), None))
            }
            None => Ok(keys.clone()),
        };
        let keys: Vec<_> = keys.iter().map(valid).try_collect()?;
        let count: usize = keys.iter().map(|keys| keys.len()).sum();
        let integers: Option<Vec<_>> = keys.iter().map(|keys| integers(keys)).collect();
        let all = || integers.iter().flatten().flat_map(|keys| keys.iter().copied());
        let zone = integers.as_ref().map(|_| all().collect::<Zone>());
        let widest = BITMAP_BITS.max(BITMAP_BITS_PER_KEY * count as u64);
        let dense = zone.filter(|it| !it.is_empty() && it.high.abs_diff(it.low) < widest);
        let length = match dense {
            Some(zone) => (zone.high.abs_diff(zone.low) / 64 + 1) as usize,
            None => (count * BLOOM_BITS_PER_KEY / 64 + 1).next_power_of_two(),
        };
        // Planning bounds the keys, and a set that varied with free memory would make reruns differ.
        memory.grow(8 * length);
        let mut words = vec![0u64; length];
        match dense {
            Some(zone) => all()
                .map(|key| key.abs_diff(zone.low))
                .for_each(|bit| words[(bit / 64) as usize] |= 1 << (bit % 64)),
            None => {
                for keys in &keys {
                    for hash in hash_rows(std::slice::from_ref(keys), keys.len())? {
                        words[hash as usize & (length - 1)] |= bloom_bits(hash);
                    }
                }
            }
        }
        Ok(Self { zone, exact: dense.is_some(), words, _memory: memory })
    }

    /// Which of `keys` may be in the set. The answer for a key is the same everywhere.
    pub fn test(&self, keys: &ArrayRef) -> Result<BooleanBuffer> {
        let words = &self.words[..];
        let found = match (self.zone.filter(|_| self.exact), integers(keys)) {
            (Some(zone), Some(keys)) => {
                let keys = &keys[..];
                BooleanBuffer::collect_bool(keys.len(), |row| {
                    let bit = keys[row].wrapping_sub(zone.low) as u64;
                    words.get((bit / 64) as usize).is_some_and(|word| word >> (bit % 64) & 1 == 1)
                })
            }
            _ => {
                let hashes = hash_rows(std::slice::from_ref(keys), keys.len())?;
                BooleanBuffer::collect_bool(hashes.len(), |row| {
                    let bits = bloom_bits(hashes[row]);
                    words[hashes[row] as usize & (words.len() - 1)] & bits == bits
                })
            }
        };
        Ok(keys.logical_nulls().map_or(found.clone(), |nulls| &found & nulls.inner()))
    }

    /// Whether any key from `low` to `high` may be in the set.
    pub fn may_overlap(&self, other: Zone) -> bool {
        let Some(zone) = self.zone else { return true };
        let Zone { low, high } = zone.overlap(other);
        let word = |key: i64| (key.abs_diff(zone.low) / 64) as usize;
        low <= high
            && (!self.exact || self.words[word(low)..=word(high)].iter().any(|&word| word != 0))
    }
}

/// A key sets four bits of one word, so that a test touches memory once.
fn bloom_bits(hash: u64) -> u64 {
    [40, 46, 52, 58].iter().fold(0, |bits, shift| bits | 1 << ((hash >> shift) & 63))
}

pub fn execute(op: &KeyFilter, node: &Node, context: Arc<TaskContext>) -> Result<Batches> {
    let (op, scope, input) =
        (*op, Scope::of(&context)?, node.children[0].execute(0, context.clone())?);
    let filtered = async move {
        let keys = KeySet::load(&op, &scope).await?;
        Ok::<_, datafusion::common::DataFusionError>(input.map(move |batch| {
            let batch = batch?;
            let keep = BooleanArray::new(keys.test(batch.column(op.column as usize))?, None);
            Ok(filter_record_batch(&batch, &keep)?)
        }))
    };
    Ok(paced(node.schema(), stream::once(filtered).try_flatten()))
}
