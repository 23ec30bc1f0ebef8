//! Rows that a client sends, which the planner puts where executors can read them, and read again.
//!
//! They are stored as they come, as Arrow files in the write's own folder. Converting and encoding
//! them is the executors' work.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::FileWriter;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use ebbtide_engine::batch::cast_batch;
use ebbtide_engine::error::carry;
use ebbtide_engine::pin::Pinned;
use ebbtide_engine::table::FileTable;
use ebbtide_engine::write::Folder;
use ebbtide_proto::QueryError;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use tokio_util::task::AbortOnDropHandle;

use super::context::Context;
use crate::warehouse::listed;

/// With [`CHUNKS_AT_ONCE`], this bounds the memory that an upload of any size takes.
const CHUNK_BYTES: usize = 16 << 20;
const CHUNKS_AT_ONCE: usize = 3;

pub type Incoming = BoxStream<'static, Result<RecordBatch, QueryError>>;

pub struct Upload {
    /// Has no dictionaries, which a file cannot replace from batch to batch.
    pub schema: SchemaRef,
    pub batches: Incoming,
    /// Projections, one after another, that give the table's columns.
    pub steps: Vec<Vec<Expr>>,
}

impl Upload {
    /// Stores all of the rows, and returns the query that reads them, if there are any.
    pub async fn stage(self, context: &Context, folder: &Folder) -> Result<Option<Pinned>> {
        let Self { schema, batches, steps } = self;
        let files = &context.scope.sources.cluster.fetcher.files;
        // This store does not wait for the disk. These files are of no use after a crash.
        let store = files.store(folder.store_url())?;
        let chunks = stream::try_unfold((batches.fuse().boxed(), schema), next_chunk).boxed();
        let put = |(number, chunk): (usize, Result<Vec<u8>>)| {
            let (store, folder) = (store.clone(), folder.clone());
            let put = AbortOnDropHandle::new(tokio::spawn(async move {
                let chunk = chunk?;
                let file = listed(&folder, &format!("upload-{number}.arrow"), chunk.len() as u64)?;
                let put = store.put(&file.location, chunk.into()).await;
                put.map(|_| file).map_err(|cause| folder.unwritable(cause))
            }));
            async { put.await.map_err(|cause| internal_datafusion_err!("{cause}"))? }
        };
        let listing: Vec<_> =
            chunks.enumerate().map(put).buffered(CHUNKS_AT_ONCE).boxed().try_collect().await?;
        if listing.is_empty() {
            return Ok(None);
        }
        let table = FileTable::load("upload", folder.store_url(), listing, files).await?;
        let scan = LogicalPlanBuilder::scan("upload", provider_as_source(Arc::new(table)), None)?;
        let plan = steps.into_iter().try_fold(scan, |plan, step| plan.project(step))?.build()?;
        context.pin(&plan).await.map(Some)
    }
}

type Unread = (Incoming, SchemaRef);

async fn next_chunk((mut batches, schema): Unread) -> Result<Option<(Vec<u8>, Unread)>> {
    // With room for the batch that fills it, so that it is seldom moved.
    let mut chunk = FileWriter::try_new(Vec::with_capacity(CHUNK_BYTES * 3 / 2), &schema)?;
    let mut rows = 0;
    while chunk.get_ref().len() < CHUNK_BYTES || rows == 0 {
        let Some(batch) = batches.try_next().await.map_err(carry)? else { break };
        if batch.num_rows() > 0 {
            chunk.write(&cast_batch(&batch, &schema)?)?;
            rows += batch.num_rows();
        }
    }
    Ok(if rows == 0 { None } else { Some((chunk.into_inner()?, (batches, schema))) })
}
