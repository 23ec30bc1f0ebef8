//! DataFusion's settings, the same in every role.

use std::sync::{Arc, LazyLock};

use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::optimizer::OptimizerRule;
use datafusion::prelude::SessionConfig;

use crate::batch::BATCH_ROWS;

/// Plans and expressions are walked recursively, so threads that touch them need this much stack.
pub const STACK_BYTES: usize = 64 << 20;

/// DataFusion plans and runs for one partition. Parallelism comes from tasks, which share nothing,
/// so no operator ever waits for a sibling in another process.
pub fn config() -> SessionConfig {
    static CONFIG: LazyLock<SessionConfig> = LazyLock::new(|| {
        let mut config = SessionConfig::new().with_target_partitions(1).with_batch_size(BATCH_ROWS);
        let options = config.options_mut();
        options.sql_parser.collect_spans = true;
        options.execution.planning_concurrency = 1;
        options.execution.enable_nlj_coordinated_fallback = false;
        // Moving `s['x']` below a join can swap `s` for the other side's column of that name.
        options.optimizer.enable_leaf_expression_pushdown = false;
        config
    });
    CONFIG.clone()
}

pub fn builder() -> SessionStateBuilder {
    SessionStateBuilder::new().with_config(config()).with_default_features()
}

/// Every logical rule that a query goes through.
pub fn logical_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    [crate::dependencies::corrected_rules(), vec![Arc::new(crate::distincts::DistinctsAsGroups)]]
        .concat()
}

/// Knows every function by name, for decoding plans.
pub(crate) fn functions() -> &'static TaskContext {
    static CONTEXT: LazyLock<Arc<TaskContext>> = LazyLock::new(|| builder().build().task_ctx());
    &CONTEXT
}

/// Does the one-time work that the first query would otherwise wait for.
pub fn warm_up() {
    functions();
}
