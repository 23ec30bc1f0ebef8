//! The spool: outputs in an object store, where they outlive every executor.
//!
//! An output is the object `QUERY/STAGE-TASK-SERIAL`: its batches in bucket order, each an Arrow
//! IPC stream, then an index of them, then the index's length as four little-endian bytes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Buf, Bytes};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use ebbtide_proto::peers::Fetched;
use ebbtide_proto::{Attempt, Piece, QueryId, Slice, StageId};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use prost::Message;
use tokio::io::AsyncWriteExt;

use super::Output;
use super::output::{from_ipc, to_ipc};
use super::slice::select;
use crate::table::{Files, Place};
use crate::wire;
use crate::wire::{SpoolIndex, spool_index::Chunk};

const READ_BYTES: u64 = 8 << 20;
/// A query's folder is deleted at this age even if no scheduler lived to ask for it.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Spool {
    url: String,
    store: Arc<dyn ObjectStore>,
    root: Path,
}

impl Spool {
    /// Opens a folder or a URL. With `create`, makes a local folder that is not there.
    pub fn open(place: &str, files: &Files, create: bool) -> Result<Self> {
        let place = Place::find(place)?;
        if let Some(folder) = place.local().filter(|_| create) {
            std::fs::create_dir_all(folder)?;
        }
        let Place { store, path: root } = place;
        Ok(Self { url: format!("{store}{root}"), store: files.store(&store)?, root })
    }

    /// The same in every process that names this spool.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The folder of that id on this machine, unless the spool is in a bucket.
    pub fn local_folder(&self, id: QueryId) -> Option<PathBuf> {
        self.url.strip_prefix("file://").map(|root| format!("{root}/{id}").into())
    }

    fn folder(&self, query: QueryId) -> Path {
        self.root.clone().join(query.to_string())
    }

    fn path(&self, stage: StageId, Attempt { task, serial }: Attempt) -> Path {
        self.folder(stage.query).join(format!("{}-{task}-{serial}", stage.fingerprint))
    }

    /// The object appears whole or not at all.
    pub async fn write(&self, stage: StageId, attempt: Attempt, output: Arc<Output>) -> Result<()> {
        let mut writer = BufWriter::new(self.store.clone(), self.path(stage, attempt));
        let mut index = SpoolIndex { buckets: output.buckets(), chunks: Vec::new() };
        let fill = async {
            for batch in output.read(&Slice::WHOLE) {
                let (bucket, batch) = batch?;
                let (bytes, start) = (to_ipc(&batch)?, index.chunks.last().map_or(0, |it| it.end));
                index.chunks.push(Chunk { bucket, start, end: start + bytes.len() as u64 });
                writer.put(bytes.into()).await?;
            }
            let mut trailer = index.encode_to_vec();
            trailer.extend((trailer.len() as u32).to_le_bytes());
            Ok::<_, DataFusionError>(writer.put(trailer.into()).await?)
        };
        if let Err(error) = fill.await {
            drop(writer.abort().await);
            return Err(error);
        }
        Ok(writer.shutdown().await?)
    }

    pub(super) fn read(
        &self,
        stage: StageId,
        attempt: Attempt,
        slice: Slice,
    ) -> BoxStream<'static, Result<Fetched>> {
        let (store, path) = (self.store.clone(), self.path(stage, attempt));
        let batches = async move {
            let SpoolIndex { buckets, mut chunks } = read_index(&store, &path).await?;
            chunks
                .retain(|chunk| slice.buckets(buckets as usize).contains(&(chunk.bucket as usize)));
            let runs = chunks
                .chunk_by(|a, b| a.start / READ_BYTES == b.start / READ_BYTES)
                .map(<[_]>::to_vec);
            let read = move |run: Vec<Chunk>| {
                let (store, path, slice) = (store.clone(), path.clone(), slice.clone());
                async move {
                    let ranges: Vec<_> = run.iter().map(|chunk| chunk.start..chunk.end).collect();
                    let decode = move |(chunk, bytes): (Chunk, Bytes)| {
                        let piece = Piece { task: attempt.task, bucket: chunk.bucket, buckets };
                        let wire_bytes = bytes.len();
                        let batch = select(from_ipc(bytes)?, &slice)?;
                        Ok(batch.map(|batch| Fetched { piece, wire_bytes, batch }))
                    };
                    let chunks = run.into_iter().zip(store.get_ranges(&path, &ranges).await?);
                    Ok::<_, DataFusionError>(stream::iter(
                        chunks.map(decode).filter_map(Result::transpose),
                    ))
                }
            };
            Ok::<_, DataFusionError>(
                stream::iter(runs.collect::<Vec<_>>()).then(read).try_flatten(),
            )
        };
        stream::once(batches).try_flatten().boxed()
    }

    /// Deletes some outputs, and leaves the rest of their query's.
    pub async fn delete(&self, stage: StageId, outputs: &[Attempt]) -> Result<()> {
        for &attempt in outputs {
            match self.store.delete(&self.path(stage, attempt)).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        // Only an empty folder can be removed so.
        drop(self.local_folder(stage.query).map(std::fs::remove_dir));
        Ok(())
    }

    /// Deletes all that a query has in the spool.
    pub async fn sweep(&self, query: QueryId) -> Result<()> {
        if let Some(folder) = self.local_folder(query) {
            // A listing would hide the half-written files of a killed executor.
            return match tokio::fs::remove_dir_all(folder).await {
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
                _ => Ok(()),
            };
        }
        let paths = self.store.list(Some(&self.folder(query))).map_ok(|meta| meta.location).boxed();
        Ok(self.store.delete_stream(paths).try_for_each(|_| async { Ok(()) }).await?)
    }

    /// Deletes what queries left whose planner and scheduler both died.
    pub async fn sweep_abandoned(&self) -> Result<()> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        for folder in self.store.list_with_delimiter(Some(&self.root)).await?.common_prefixes {
            let query = folder.filename().and_then(|name| name.parse::<QueryId>().ok());
            if let Some(query) =
                query.filter(|it| it.created().is_some_and(|at| at + ABANDONED_AFTER < now))
            {
                self.sweep(query).await?;
            }
        }
        Ok(())
    }
}

async fn read_index(store: &Arc<dyn ObjectStore>, path: &Path) -> Result<SpoolIndex> {
    let truncated = || exec_datafusion_err!("{path} is cut short");
    let end = store.head(path).await?.size.checked_sub(4).ok_or_else(truncated)?;
    let length =
        store.get_range(path, end..end + 4).await?.try_get_u32_le().map_err(|_| truncated())?;
    let start = end.checked_sub(length.into()).ok_or_else(truncated)?;
    wire::parse(store.get_range(path, start..end).await?)
}
