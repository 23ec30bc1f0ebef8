//! Runs a statement that changes something.

use datafusion::common::Result;
use ebbtide_engine::error::carry;
use ebbtide_engine::pin::Pinned;
use ebbtide_engine::write::{Shape, Written};
use ebbtide_proto::QueryId;

use super::context::Context;
use super::upload::Upload;
use crate::warehouse::{Definition, Destination, Landing, Writing};

pub enum Update {
    /// It took effect when it was compiled.
    Done,
    Define(Definition),
    Write(Rows, Target),
}

pub enum Rows {
    Query(Pinned),
    Upload(Upload),
}

pub enum Target {
    Table(Landing),
    Files(Destination, Shape),
}

impl Update {
    /// Returns how many rows it wrote, once they are durable.
    pub async fn run(self, id: QueryId, context: &Context) -> Result<u64> {
        let warehouse = &context.scope.sources.warehouse;
        let (rows, target) = match self {
            Self::Done => return Ok(0),
            Self::Define(definition) => return warehouse.define(&definition).await.map(|()| 0),
            Self::Write(rows, target) => (rows, target),
        };
        // What would be refused or skipped at the end is so before any work.
        let export = match &target {
            Target::Table(landing) => {
                if landing.changes(&*warehouse.snapshot().await?, Vec::new())?.is_empty() {
                    return Ok(0);
                }
                None
            }
            Target::Files(destination, _) => {
                destination.check().await.map(|()| Some(destination.export()))?
            }
        };
        let mut writing = warehouse.begin(id, export).await?;
        let written = write(id, context, rows, &target, &mut writing).await;
        writing.close().await;
        written
    }
}

async fn write(
    id: QueryId,
    context: &Context,
    rows: Rows,
    target: &Target,
    writing: &mut Writing,
) -> Result<u64> {
    let query = match rows {
        Rows::Query(query) => Some(query),
        Rows::Upload(upload) => upload.stage(context, &writing.folder).await?,
    };
    let shape = match target {
        Target::Table(landing) => Shape::table(landing.table.columns.0.clone()),
        Target::Files(_, shape) => shape.clone(),
    };
    let mut files = Vec::new();
    if let Some(query) = query {
        let cluster = &context.scope.sources.cluster;
        let plan = query.writing(&shape, &writing.folder)?.for_cluster(cluster.tuning(), false);
        let answer = cluster.run(id, plan, true).await.map_err(carry)?;
        for batch in answer.batches() {
            files.extend(Written::read(&batch.map_err(carry)?)?);
        }
    }
    writing.confirm(&files).await?;
    let has_landed = match target {
        Target::Table(landing) => writing.commit(landing, &files).await?,
        Target::Files(destination, _) => {
            if files.is_empty() {
                files.push(shape.write_empty(&writing.folder).await?);
            }
            destination.publish(writing, &files).await.map(|()| true)?
        }
    };
    Ok(if has_landed { files.iter().map(|file| file.rows).sum() } else { 0 })
}
