//! Runs one task of a stage.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::execution::TaskContext;
use ebbtide_proto::Failure;
use futures::TryStreamExt;
use prost::Message;

use crate::exchange::{Output, Store, Writer};
use crate::scope::Scope;
pub use crate::scope::{Inputs, Stage};
use crate::table::Files;
use crate::{codec, error, ops, session, wire};

/// What lasts as long as the executor.
pub struct Engine {
    pub store: Arc<Store>,
    pub files: Arc<Files>,
}

pub struct Measured {
    pub output: Output,
    pub rows: u64,
    pub bytes: u64,
    pub summary: Bytes,
}

impl Engine {
    /// Runs the task that `splits` describes.
    pub async fn run(
        &self,
        stage: Arc<Stage>,
        splits: Bytes,
        inputs: Arc<dyn Inputs>,
    ) -> Result<Measured, Failure> {
        let run = async {
            let wire::Stage { plan, layout } = wire::parse(stage.plan.clone())?;
            let plan = ops::speed_up(codec::decode(&plan)?)?;
            let shares = wire::parse::<wire::Shares>(splits)?.shares;
            let (runtime, files) = (self.store.runtime().clone(), self.files.clone());
            let scope = Arc::new(Scope { stage, shares, inputs, files, store: self.store.clone() });
            let config = session::config().with_extension(scope);
            let (scalar, lambda, aggregate, window) = Default::default();
            let context = TaskContext::new(
                None,
                String::new(),
                config,
                scalar,
                lambda,
                aggregate,
                window,
                runtime,
            );
            let mut output = self.store.output(layout.buckets);
            let mut writer = Writer::new(layout, &plan.schema(), &mut output)?;
            let mut batches = plan.execute(0, Arc::new(context))?;
            while let Some(batch) = batches.try_next().await? {
                writer.write(batch)?;
            }
            let (rows, bytes, summary) = writer.finish()?;
            Ok(Measured { output, rows, bytes, summary: summary.encode_to_vec().into() })
        };
        run.await.map_err(|cause| error::failure(&cause))
    }
}
