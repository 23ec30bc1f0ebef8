//! Ebbtide's own operators. They share one plan node, which holds an operator's wire form.

mod describe;
mod group;
pub mod join;
pub mod key_filter;
mod once;
mod read;
pub mod scan;
mod sort;
pub mod stream;
mod text;
mod top;
mod union;
mod window;
mod write;

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use itertools::Itertools;

use crate::batch::with_schema;
use crate::expr::{Col, Expr, bind, columns};
use crate::wire::node::Op;
pub use describe::label;

pub type Plan = Arc<dyn ExecutionPlan>;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub children: Vec<Plan>,
    /// The columns that the operator can test: all that a scan reads, or both sides of a join.
    pub source: SchemaRef,
    pub predicates: Vec<Predicate>,
    properties: Arc<PlanProperties>,
}

/// A test of a few columns of a node's source, which `expr` numbers from zero.
#[derive(Clone, Debug)]
pub struct Predicate {
    pub expr: Expr,
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
}

impl Predicate {
    /// Binds a test to just the columns that it reads, out of the `cols` whose fields are `source`.
    pub fn new(filter: &Expr, cols: &[Col], source: &Schema) -> Result<Self> {
        let used = columns([filter]);
        let columns = cols.iter().positions(|col| used.contains(col)).collect_vec();
        let schema = Arc::new(source.project(&columns)?);
        let expr =
            bind(filter, &columns.iter().map(|&position| cols[position]).collect_vec(), &schema)?;
        Ok(Self { expr, columns, schema })
    }

    pub fn test(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        passing(&self.expr, &with_schema(&self.schema, columns, rows)?)
    }
}

/// Which rows pass a test. A null does not.
fn passing(test: &Expr, batch: &RecordBatch) -> Result<BooleanBuffer> {
    let result = test.evaluate(batch)?.into_array(batch.num_rows())?;
    let result = arrow::compute::cast(&result, &arrow::datatypes::DataType::Boolean)?;
    let values = result.as_boolean().values();
    Ok(result.nulls().map_or_else(|| values.clone(), |nulls| values & nulls.inner()))
}

impl Node {
    pub fn new(op: Op, schema: SchemaRef, children: Vec<Plan>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Self { op, children, source: Arc::new(Schema::empty()), predicates: Vec::new(), properties }
    }

    pub fn testing(self, source: SchemaRef, predicates: Vec<Predicate>) -> Self {
        Self { source, predicates, ..self }
    }
}

/// Puts Ebbtide's operators in the place of DataFusion's, within one task, where they are faster.
pub fn speed_up(plan: Plan) -> Result<Plan> {
    let rewritten = plan.transform_up(|plan| {
        let op = if group::takes(&plan) {
            Op::Group(true)
        } else if window::takes(&plan) {
            Op::Window(true)
        } else if sort::takes(&plan) {
            Op::Sort(true)
        } else {
            let sort = top::with_threshold_in_scan(&plan)?;
            return Ok(sort.map_or(Transformed::no(plan), Transformed::yes));
        };
        // Operators above were built on what is known about these rows.
        let properties = plan.properties().clone();
        Ok(Transformed::yes(Node { properties, ..Node::new(op, plan.schema(), vec![plan]) }.into()))
    });
    Ok(rewritten?.data)
}

impl From<Node> for Plan {
    fn from(node: Node) -> Self {
        Arc::new(node)
    }
}

impl DisplayAs for Node {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&describe::describe(self))
    }
}

impl ExecutionPlan for Node {
    fn name(&self) -> &str {
        "EbbtideExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.children.iter().collect()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        use datafusion::common::tree_node::TreeNodeIterator;
        self.predicates.iter().apply_until_stop(|predicate| visit(&predicate.expr))
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self { children, ..Self::clone(&self) }.into())
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = match &self.op {
            Op::Scan(op) => scan::execute(op, self, &context)?,
            Op::Read(op) => read::execute(op, self, &context)?,
            Op::Join(op) => join::execute(op, self, context)?,
            Op::KeyFilter(op) => key_filter::execute(op, self, context)?,
            Op::Union(op) => union::execute(op, self, context)?,
            Op::Write(op) => write::execute(op, self, context)?,
            Op::Window(_) => window::execute(self, context)?,
            Op::Sort(_) => sort::execute(self, context)?,
            Op::Group(_) => group::execute(self, context)?,
            other => return internal_err!("{other:?} is not an operator"),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
