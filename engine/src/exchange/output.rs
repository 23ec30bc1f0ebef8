//! A task's output: batches in memory while there is room, and the rest in a file.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::error::ArrowError;
use arrow::ipc::reader::BufferStreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use ebbtide_proto::query_error::Kind;
use ebbtide_proto::{QueryError, Slice};

use super::Store;
use super::disk::Scratch;
use super::slice::select;
use crate::batch::{BATCH_ROWS, is_flat};

/// A batch with no more rows is merged with its neighbours, for a reader that allows it.
const FEW_ROWS: usize = 256;

pub struct Output {
    buckets: Vec<Vec<Chunk>>,
    memory: MemoryReservation,
    file: Option<Scratch>,
    store: Arc<Store>,
}

#[derive(Clone)]
enum Chunk {
    Memory(RecordBatch),
    Disk(Scratch, Range<u64>),
}

impl Output {
    pub(super) fn new(store: Arc<Store>, buckets: u32) -> Self {
        let memory = MemoryConsumer::new("outputs").register(&store.runtime().memory_pool);
        Self { buckets: vec![Vec::new(); buckets as usize], memory, file: None, store }
    }

    pub fn buckets(&self) -> u32 {
        self.buckets.len() as u32
    }

    /// Adds a batch of `bytes` to one of the output's buckets.
    pub fn push(
        &mut self,
        bucket: usize,
        batch: RecordBatch,
        bytes: usize,
    ) -> Result<(), QueryError> {
        let has_room = self.store.in_memory.load(Relaxed) + bytes as u64 <= self.store.output_limit;
        let chunk = if has_room && self.memory.try_grow(bytes).is_ok() {
            self.store.in_memory.fetch_add(bytes as u64, Relaxed);
            Chunk::Memory(batch)
        } else if self.store.spilled_bytes() + bytes as u64 > self.store.disk_limit.load(Relaxed) {
            let message =
                "results that clients have yet to read fill the planner's --max-result-disk";
            return Err(QueryError::new(Kind::Exhausted, message));
        } else {
            self.spill(&batch)?
        };
        let bucket = self
            .buckets
            .get_mut(bucket)
            .ok_or_else(|| QueryError::new(Kind::Internal, "no such bucket"))?;
        bucket.push(chunk);
        Ok(())
    }

    fn spill(&mut self, batch: &RecordBatch) -> Result<Chunk, QueryError> {
        let bytes = to_ipc(batch).map_err(|cause| self.store.disk.unwritable(cause))?;
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(self.store.disk.create()?),
        };
        Ok(Chunk::Disk(file.clone(), file.append(&bytes)?))
    }

    /// The batches of a slice, each with its bucket. Those in memory are not copied, unless they are small.
    pub fn read(
        self: Arc<Self>,
        slice: &Slice,
    ) -> impl Iterator<Item = Result<(u32, RecordBatch), ArrowError>> + use<> {
        let (runs, slice) = (self.runs(slice), slice.clone());
        let read = move |run: Vec<(usize, usize)>| {
            let batches = run.iter().map(|&(bucket, at)| self.buckets[bucket][at].load());
            let batch = match &batches.collect::<Result<Vec<_>, _>>()?[..] {
                [only] => only.clone(),
                many => concat_batches(many[0].schema_ref(), many)?,
            };
            Ok(select(batch, &slice)?.map(|batch| (run[0].0 as u32, batch)))
        };
        runs.into_iter().map(read).filter_map(Result::transpose)
    }

    /// The chunks of a slice, by bucket and position, in runs that each make one batch.
    fn runs(&self, slice: &Slice) -> Vec<Vec<(usize, usize)>> {
        let (mut runs, mut room) = (Vec::<Vec<_>>::new(), 0usize);
        for bucket in slice.buckets(self.buckets.len()) {
            for (at, chunk) in self.buckets[bucket].iter().enumerate() {
                let rows = match chunk {
                    Chunk::Memory(it) if slice.merged && is_cheap_to_merge(it) => it.num_rows(),
                    _ => usize::MAX,
                };
                match runs.last_mut().filter(|_| rows <= room) {
                    Some(run) => run.push((bucket, at)),
                    None => {
                        runs.push(vec![(bucket, at)]);
                        room = BATCH_ROWS;
                    }
                }
                room = room.saturating_sub(rows);
            }
        }
        runs
    }
}

impl Chunk {
    fn load(&self) -> Result<RecordBatch, ArrowError> {
        match self {
            Self::Memory(batch) => Ok(batch.clone()),
            Self::Disk(file, range) => from_ipc(file.read(range.clone())?),
        }
    }
}

/// Copying a few rows costs less than a message for them.
fn is_cheap_to_merge(batch: &RecordBatch) -> bool {
    batch.num_rows() <= FEW_ROWS && is_flat(batch.schema_ref())
}

impl Drop for Output {
    fn drop(&mut self) {
        self.store.in_memory.fetch_sub(self.memory.size() as u64, Relaxed);
    }
}

/// One batch as an Arrow IPC stream of its own, so that it can be read without the others.
pub(super) fn to_ipc(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(
        Vec::with_capacity(crate::batch::byte_size(batch) + 4096),
        batch.schema_ref(),
    )?;
    writer.write(batch)?;
    writer.into_inner()
}

pub(super) fn from_ipc(bytes: Bytes) -> Result<RecordBatch, ArrowError> {
    let batch = BufferStreamReader::try_new(bytes.into())?.next();
    batch.unwrap_or_else(|| Err(ArrowError::IpcError("a chunk has no batch".into())))
}
