//! Runs the branch of a union that is the task's share, or all of them if the task is alone.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};

use super::Node;
use super::stream::Batches;
use crate::batch::with_schema;
use crate::scope::Scope;
use crate::wire::{Union, share};

pub fn execute(op: &Union, node: &Node, context: Arc<TaskContext>) -> Result<Batches> {
    let branches: Vec<_> = match Scope::of(&context)?.share(op.leaf) {
        Some(&share::Kind::Branch(branch)) => {
            node.children.iter().skip(branch as usize).take(1).cloned().collect()
        }
        _ => node.children.clone(),
    };
    let schema = node.schema();
    let batches =
        stream::iter(branches).map(move |branch| branch.execute(0, context.clone())).try_flatten();
    let relabelled = batches.map(move |batch| {
        let batch = batch?;
        Ok(with_schema(&schema, batch.columns().into(), batch.num_rows())?)
    });
    Ok(relabelled.boxed())
}
