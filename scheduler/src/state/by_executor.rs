//! Collections of executors, whose lookups cost no more with a thousand than with ten.
//!
//! Unlike a hash map's, their order follows from what was done to them, so a seed replays exactly.

use ebbtide_proto::ExecutorId;
use hashbrown::DefaultHashBuilder;
use indexmap::{IndexMap, IndexSet};

pub type ByExecutor<V> = IndexMap<ExecutorId, V, DefaultHashBuilder>;
pub type Executors = IndexSet<ExecutorId, DefaultHashBuilder>;
