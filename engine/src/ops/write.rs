//! The write operator: one attempt of a task stores its rows, and lists its files.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::Result;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::nested_struct::cast_column;
use datafusion::datasource::file_format::parquet::transform_schema_to_view;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use ebbtide_proto::query_error::Kind;
use futures::{StreamExt, TryStreamExt, stream};

use crate::batch::with_schema;
use crate::error::refuse;
use crate::ops::Node;
use crate::ops::stream::{Batches, sliced};
use crate::scope::Scope;
use crate::wire::Write;
use crate::write::{File, Folder, Format, LEASE, Shape, Written, partitions};

/// A task starts another file once one has this size.
const FILE_BYTES: usize = 256 << 20;

pub fn execute(op: &Write, node: &Node, context: Arc<TaskContext>) -> Result<Batches> {
    let (scope, input) = (Scope::of(&context)?, node.children[0].clone());
    let folder = Folder::open(&op.store, &op.folder, &scope.files)?;
    let shape = Shape {
        schema: node.source.clone(),
        encoding: op.encoding.clone(),
        partitioned_by: op.partitioned_by.iter().map(|&column| column as usize).collect(),
        one_file: op.one_file,
    };
    let write = async move {
        // The planner made this file for this write, so no other folder can have it.
        if !folder.has(LEASE).await? {
            return Err(folder.not_shared());
        }
        let rows = input.execute(0, context)?.map_ok(sliced).try_flatten().boxed();
        let files = store(rows, &folder, &shape, scope.reservation("writing files")).await?;
        // The planner removes the lease before it clears the folder. So a file that is too late for
        // that clearing is removed here.
        if !folder.has(LEASE).await? {
            folder.delete(files.into_iter().map(|file| file.name).collect()).await?;
            folder.remove_if_empty();
            return Err(refuse(Kind::Conflict, "the write was given up: run it again"));
        }
        Written::batch(&files)
    };
    Ok(stream::once(write).boxed())
}

async fn store(
    mut rows: Batches,
    folder: &Folder,
    shape: &Shape,
    memory: MemoryReservation,
) -> Result<Vec<Written>> {
    let (mut written, mut open, stored) = (Vec::new(), None::<File>, shape.stored_columns());
    let schema = match shape.encoding.format() {
        // Its writer takes views for plain text, which saves copying every string.
        Format::Parquet => transform_schema_to_view(&shape.schema).into(),
        _ => shape.schema.clone(),
    };
    while let Some(batch) = rows.try_next().await? {
        let batch = conform(&batch, &schema)?;
        for (partition, run) in partitions::runs(&batch, &shape.partitioned_by)? {
            let is_full = |file: &File| file.bytes >= FILE_BYTES && !shape.one_file;
            if let Some(file) = open.take_if(|it| it.partition != partition || is_full(it)) {
                written.push(file.finish().await?);
            }
            let file = match &mut open {
                Some(file) => file,
                none => none.insert(File::create(folder, partition, shape)?),
            };
            file.write(&batch.project(&stored)?.slice(run.start, run.len())).await?;
            memory.resize(file.encoder.memory_size());
        }
    }
    if let Some(file) = open {
        written.push(file.finish().await?);
    }
    Ok(written)
}

/// Gives a batch the types that are stored, and enforces `NOT NULL`.
fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |(column, field): (&ArrayRef, &FieldRef)| {
        let column = match column.data_type() == field.data_type() {
            true => column.clone(),
            false => cast_column(column, field.data_type(), &DEFAULT_CAST_OPTIONS)?,
        };
        if !field.is_nullable() && column.logical_null_count() > 0 {
            let message = format!("column {} is NOT NULL, and a row has NULL in it", field.name());
            return Err(refuse(Kind::Invalid, message));
        }
        Ok(column)
    };
    let columns = batch.columns().iter().zip(schema.fields()).map(column);
    Ok(with_schema(schema, columns.collect::<Result<_>>()?, batch.num_rows())?)
}
