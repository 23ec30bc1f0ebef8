//! Reads a task's share of an earlier stage's outputs.

use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use ebbtide_proto::{Fingerprint, Slice, slice};
use futures::{StreamExt, TryStreamExt, stream};

use super::Node;
use super::stream::{Batches, paced};
use crate::batch::with_schema;
use crate::error::carry;
use crate::scope::Scope;
use crate::wire::{Read, share};

pub fn execute(op: &Read, node: &Node, context: &TaskContext) -> Result<Batches> {
    let (scope, schema, op) = (Scope::of(context)?, node.schema(), *op);
    let batches = match scope.share(op.leaf) {
        Some(&share::Kind::Outputs(share)) => outputs(&scope, op, share),
        Some(share::Kind::Zoned(share)) => zoned(&scope, op.stage, share, None),
        _ => return internal_err!("the task has no share of stage {}", op.stage_number),
    };
    let label = schema.clone();
    let batches = batches.map(move |batch| {
        let batch = batch?;
        Ok(with_schema(&label, batch.columns().into(), batch.num_rows())?)
    });
    Ok(paced(schema, batches))
}

fn outputs(scope: &Scope, op: Read, share: share::Outputs) -> Batches {
    let step = if op.in_order { 1 } else { (share.end - share.first).max(1) };
    let inputs = scope.inputs.clone();
    let slice = Slice { part: share.part, parts: share.parts, merged: true, ..Slice::WHOLE };
    let read = move |first| inputs.read(op.stage, first..first + step, slice.clone());
    stream::iter((share.first..share.end).step_by(step as usize))
        .flat_map(read)
        .map_err(carry)
        .boxed()
}

pub fn zoned(
    scope: &Scope,
    stage: Fingerprint,
    share: &share::Zoned,
    columns: Option<slice::Columns>,
) -> Batches {
    let (inputs, slice) =
        (scope.inputs.clone(), Slice { columns, within: Some(share.within), ..Slice::WHOLE });
    let read = move |run: share::zoned::Run| inputs.read(stage, run.first..run.end, slice.clone());
    stream::iter(share.runs.clone()).flat_map(read).map_err(carry).boxed()
}
