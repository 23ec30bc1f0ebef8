//! What a task's operators can reach: its inputs, its shares of them, and what its stage shares.

use std::any::Any;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use ebbtide_proto::{Failure, Fingerprint, Slice};
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::exchange::Store;
use crate::table::Files;
use crate::wire::{self, share};

/// Reads the outputs of earlier stages, wherever they are.
pub trait Inputs: Send + Sync {
    /// The slice of each output of `tasks`. One output's batches keep their order.
    fn read(
        &self,
        stage: Fingerprint,
        tasks: Range<u32>,
        slice: Slice,
    ) -> BoxStream<'static, Result<RecordBatch, Failure>>;
}

type SharedCell = OnceCell<Arc<dyn Any + Send + Sync>>;

/// What the tasks of one stage share on one executor: its plan, hash tables and key filters.
pub struct Stage {
    pub(crate) plan: Bytes,
    shared: Mutex<HashMap<u32, Arc<SharedCell>>>,
}

impl Stage {
    pub fn new(plan: Bytes) -> Self {
        Self { plan, shared: Mutex::default() }
    }
}

pub(crate) struct Scope {
    pub stage: Arc<Stage>,
    pub shares: Vec<wire::Share>,
    pub store: Arc<Store>,
    pub inputs: Arc<dyn Inputs>,
    pub files: Arc<Files>,
}

impl Scope {
    pub fn of(context: &TaskContext) -> Result<Arc<Self>> {
        let scope = context.session_config().get_extension();
        scope.ok_or_else(|| internal_datafusion_err!("an operator ran outside a task"))
    }

    pub fn share(&self, leaf: u32) -> Option<&share::Kind> {
        self.shares.iter().find(|share| share.leaf == leaf)?.kind.as_ref()
    }

    pub fn reservation(&self, purpose: &str) -> MemoryReservation {
        MemoryConsumer::new(purpose).register(&self.store.runtime().memory_pool)
    }

    /// The value that the stage's first task to ask made with `make`. If that task is stopped or
    /// fails, the next one makes it.
    pub async fn shared<T: Any + Send + Sync>(
        &self,
        id: u32,
        make: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let cell = self.stage.shared.lock().entry(id).or_default().clone();
        let made =
            cell.get_or_try_init(|| async { make.await.map(|it| Arc::new(it) as _) }).await?;
        made.clone().downcast().map_err(|_| internal_datafusion_err!("two operators share id {id}"))
    }
}
