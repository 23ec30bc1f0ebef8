//! Turns a logical plan into the bytes from which every attempt computes the same query.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bytes::Bytes;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, cast};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use prost::Message;

use crate::ops::{Node, Plan};
use crate::wire::node::Op;
use crate::write::{Folder, Shape, Written};
use crate::{Tuning, codec, session, wire};

/// A plan whose files, their versions and `now()` are fixed.
pub struct Pinned(Bytes);

impl Pinned {
    /// `plan` is already optimized.
    pub async fn new(state: &SessionState, plan: LogicalPlan) -> Result<Self> {
        let plan = without_double_dictionaries(read_generated_tables_whole(plan)?)?;
        let plan = DefaultPhysicalPlanner::default().create_physical_plan(&plan, state).await?;
        match plan.downcast_ref() {
            Some(Node { op: Op::Sealed(encoded), .. }) => Ok(Self(encoded.clone())),
            _ => internal_err!("the plan was made by a session that does not seal it"),
        }
    }

    /// Makes it write its rows into `folder`, and return [`Written`] rows in their place.
    pub fn writing(self, shape: &Shape, folder: &Folder) -> Result<Self> {
        let op = Op::Write(wire::Write {
            store: folder.store_url().into(),
            folder: folder.path().to_string(),
            encoding: shape.encoding.clone(),
            partitioned_by: shape.partitioned_by.iter().map(|&column| column as u32).collect(),
            one_file: shape.one_file,
        });
        let node = Node::new(op, Written::schema(), vec![codec::decode(&self.0)?]);
        Ok(Self(codec::encode(node.testing(shape.schema.clone(), Vec::new()).into())?))
    }

    pub fn for_cluster(&self, tuning: Tuning, analyze: bool) -> Bytes {
        wire::PinnedQuery { plan: self.0.clone(), tuning, analyze }.encode_to_vec().into()
    }
}

/// The only physical rule: encodes the plan as it is, and leaves a leaf in its place.
///
/// The plan lacks the sorts and exchanges that staging adds, so DataFusion would refuse it whole.
#[derive(Debug)]
struct Seal;

impl PhysicalOptimizerRule for Seal {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        Ok(Node::new(Op::Sealed(codec::encode(plan.clone())?), plan.schema(), Vec::new()).into())
    }

    fn name(&self) -> &str {
        "seal"
    }

    fn schema_check(&self) -> bool {
        false
    }
}

/// Neither a work table nor a series keeps its projection when it is encoded.
fn read_generated_tables_whole(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::TableScan(scan)
            if source_as_provider(&scan.source)
                .is_ok_and(|it| it.is::<CteWorkTable>() || it.is::<GenerateSeriesTable>()) =>
        {
            let whole =
                LogicalPlanBuilder::scan(scan.table_name.clone(), scan.source.clone(), None)?;
            let columns = scan.projected_schema.columns().into_iter().map(Expr::Column).collect();
            let projection = Projection::try_new(columns, Arc::new(whole.build()?))?;
            Ok(Transformed::yes(LogicalPlan::Projection(projection)))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(rewritten?.data)
}

/// Arrow's IPC format has no form for a dictionary of dictionaries, so a result must not hold one.
fn without_double_dictionaries(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().iter().map(|(table, field)| {
        let (column, mut plain) = (Expr::from((table, field)), field.data_type());
        while let DataType::Dictionary(_, values) = plain
            && matches!(**values, DataType::Dictionary(..))
        {
            plain = values;
        }
        if plain == field.data_type() {
            column
        } else {
            cast(column, plain.clone()).alias_qualified(table.cloned(), field.name())
        }
    });
    let columns: Vec<_> = columns.collect();
    if columns.iter().all(|it| matches!(it, Expr::Column(_))) {
        return Ok(plan);
    }
    Ok(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(plan))?))
}

/// A session for pinning. What DataFusion's physical rules would do is done when stages are cut.
pub fn session() -> SessionStateBuilder {
    session::builder().with_physical_optimizer_rules(vec![Arc::new(Seal)])
}
