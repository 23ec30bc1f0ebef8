//! A join of any kind, whose build side an executor's tasks can share, and which never runs out of memory.
//!
//! A build side that does not fit is taken a piece at a time. The probe side is then stored like
//! an output, in memory or on disk, and read once for each piece. With no equal keys, every build
//! row is in one chain, which makes it a nested loop within the [`bounds`] of each probe row.

mod bounds;
mod build;
mod coding;
mod index;
mod probe;
mod table;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use ebbtide_proto::Slice;
use futures::{StreamExt, TryStreamExt, stream};

use super::Node;
use super::stream::{Batches, paced};
use crate::batch::{byte_size, compact};
use crate::error::carry;
use crate::exchange::Output;
use crate::scope::Scope;
use crate::wire::Join;
use crate::wire::join::Keep;
use build::Pieces;
use probe::Prober;

pub fn execute(op: &Join, node: &Node, context: Arc<TaskContext>) -> Result<Batches> {
    let (op, node, schema) = (op.clone(), node.clone(), node.schema());
    let joined = async move {
        let passes = Passes::start(op, node, context).await?;
        let next = async |passes: Option<Passes>| {
            let Some(mut passes) = passes else { return Ok(None) };
            Ok(passes.next().await?.map(|batch| (batch, Some(passes))))
        };
        Ok::<_, DataFusionError>(stream::try_unfold(passes, next))
    };
    Ok(paced(schema, stream::once(joined).try_flatten()))
}

/// One pass over the probe side for each piece of the build side. There is usually one.
struct Passes {
    prober: Prober,
    input: stream::Fuse<Batches>,
    /// The rest of the build side, and the stored probe side.
    more: Option<(Pieces, Arc<Output>)>,
}

impl Passes {
    /// `None` if the join is known to be empty without reading the probe side.
    async fn start(op: Join, node: Node, context: Arc<TaskContext>) -> Result<Option<Self>> {
        let scope = Scope::of(&context)?;
        let mut pieces = Pieces::new(&node, op.clone(), context.clone(), scope.clone());
        let mut first = None;
        if let Some(id) = op.shared {
            // Only a whole side is shared. A task that made a mere piece keeps it to itself.
            let make = async {
                Ok(Some(first.insert(pieces.next().await?).clone()).filter(|it| it.is_last))
            };
            let whole = scope.shared(id, make).await?;
            first = first.or((*whole).clone());
        }
        let table = match first {
            Some(table) => table,
            None => pieces.next().await?,
        };
        let needs_a_match = matches!(op.probe(), Keep::None | Keep::Matched);
        if table.is_last && table.rows.num_rows() == 0 && needs_a_match {
            return Ok(None);
        }
        let (mut input, mut more) = (node.children[1].execute(0, context)?.boxed(), None);
        if !table.is_last {
            let mut stored = scope.store.output(1);
            while let Some(batch) = input.try_next().await? {
                let batch = compact(batch)?;
                let bytes = byte_size(&batch);
                stored.push(0, batch, bytes).map_err(carry)?;
            }
            input = replay(&more.insert((pieces, Arc::new(stored))).1);
        }
        Ok(Some(Self { prober: Prober::new(op, node, table), input: input.fuse(), more }))
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.prober.next()? {
                return Ok(Some(batch));
            }
            if let Some(batch) = self.input.try_next().await? {
                self.prober.start(batch)?;
                continue;
            }
            if let Some(batch) = self.prober.next_of_build()? {
                return Ok(Some(batch));
            }
            let Some((pieces, stored)) = self.more.as_mut().filter(|_| !self.prober.is_last_pass())
            else {
                return Ok(None);
            };
            self.prober.begin_pass(pieces.none()?);
            self.prober.begin_pass(pieces.next().await?);
            self.input = replay(stored).fuse();
        }
    }
}

fn replay(stored: &Arc<Output>) -> Batches {
    stream::iter(stored.clone().read(&Slice::WHOLE)).map(|read| Ok(read?.1)).boxed()
}
