//! Reads Parquet row groups, and decodes as little of them as it can.
//!
//! Rows are taken a window at a time. Each test decodes only its own columns, for only the rows
//! that passed the tests before it, and tests a dictionary once in place of its rows. The other
//! columns are decoded for the survivors, and pages with none are not even decompressed.
//!
//! Files of other formats are decoded whole, and then filtered.

mod ahead;
mod chunks;
mod column;
mod constants;
mod flat;
mod group;
mod hybrid;
mod nulls;
mod pages;
mod plain;
mod rows;

use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_optimizer::pruning::PruningPredicate;
use datafusion::physical_plan::ExecutionPlan;
use futures::{TryStreamExt, stream};

use crate::ops::key_filter::KeySet;
use crate::ops::stream::{Batches, paced};
use crate::ops::{Node, Predicate};
use crate::scope::Scope;
use crate::wire::scan::step;
use crate::wire::{self, share};

/// The names of two columns that no file holds, and that a scan makes for itself.
pub const FILE_NAME: &str = "__ebbtide_file_name";
pub const ROW_INDEX: &str = "__ebbtide_row_index";

/// What a scan does to each row group.
struct Recipe {
    /// Every column that is read. The output's columns come first.
    source: SchemaRef,
    output: SchemaRef,
    tests: Vec<Test>,
}

enum Test {
    /// With its form as a test of pages' bounds, made when first wanted.
    Predicate(Predicate, OnceLock<Option<Box<PruningPredicate>>>),
    /// Only a hint: a later join drops the same rows.
    Keys(usize, Arc<KeySet>),
}

impl Test {
    fn columns(&self) -> &[usize] {
        match self {
            Self::Predicate(predicate, _) => &predicate.columns,
            Self::Keys(column, _) => std::slice::from_ref(column),
        }
    }

    /// Which rows pass, given the test's own columns.
    fn run(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        match self {
            Self::Predicate(predicate, _) => predicate.test(columns, rows),
            Self::Keys(_, keys) => keys.test(&columns[0]),
        }
    }
}

pub fn execute(op: &wire::Scan, node: &Node, context: &TaskContext) -> Result<Batches> {
    let (scope, op, node, schema) = (Scope::of(context)?, op.clone(), node.clone(), node.schema());
    let Some(share::Kind::Splits(share)) = scope.share(op.leaf).cloned() else {
        return internal_err!("the task has no share of table {}", op.table);
    };
    let batches = async move {
        let recipe = Arc::new(recipe(&op, &node, &scope).await?);
        // A table's files have one format.
        Result::<_>::Ok(match share.splits.first().is_some_and(|split| split.reading.is_some()) {
            true => rows::scan(share.splits, recipe, scope),
            false => ahead::scan(share.splits, recipe, scope),
        })
    };
    Ok(paced(schema, stream::once(batches).try_flatten()))
}

async fn recipe(op: &wire::Scan, node: &Node, scope: &Scope) -> Result<Recipe> {
    let mut tests = Vec::new();
    for step in &op.steps {
        let malformed = || internal_datafusion_err!("a malformed scan of {}", op.table);
        tests.push(match step.kind.as_ref().ok_or_else(malformed)? {
            step::Kind::Predicate(index) => {
                let predicate = node.predicates.get(*index as usize).ok_or_else(malformed)?;
                Test::Predicate(predicate.clone(), OnceLock::new())
            }
            step::Kind::KeyFilter(filter) => {
                Test::Keys(filter.column as usize, KeySet::load(filter, scope).await?)
            }
        });
    }
    Ok(Recipe { source: node.source.clone(), output: node.schema(), tests })
}
