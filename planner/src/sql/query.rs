//! Pins a query for the cluster, or plans it for the planner itself.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;

use super::Compiler;
use super::context::Context;
use super::statement::{Statement, Work};
use super::types::client_schema;
use crate::catalog::SYSTEM;
use crate::session::Session;

impl Compiler {
    pub(super) async fn query(
        &self,
        session: &Session,
        context: Context,
        plan: LogicalPlan,
    ) -> Result<Statement> {
        let scope = context.scope.clone();
        if needs_no_executor(&plan)? {
            scope.begin_listing();
            let Context { state, .. } = Context::new(&self.local, scope.clone(), session)?;
            let plan = state.optimize(&plan)?;
            let physical = state.query_planner().create_physical_plan(&plan, &state).await?;
            let work = Work::Local(physical, state.task_ctx());
            return Ok(Statement::new(client_schema(&plan), work, scope.snapshot));
        }
        let inner = match &plan {
            LogicalPlan::Explain(explain) => &explain.plan,
            LogicalPlan::Analyze(analyze) => &analyze.input,
            query => query,
        };
        let optimized = context.state.optimize(inner)?;
        let schema = client_schema(if std::ptr::eq(inner, &plan) { &optimized } else { &plan });
        let (pinned, tuning) =
            (context.pin_optimized(optimized).await?, scope.sources.cluster.tuning());
        let work = match plan {
            LogicalPlan::Explain(_) => Work::Explain(pinned.for_cluster(tuning, false)),
            LogicalPlan::Analyze(_) => Work::Analyze(pinned.for_cluster(tuning, true)),
            _ => Work::Query(pinned.for_cluster(tuning, false)),
        };
        Ok(Statement::new(schema, work, scope.snapshot))
    }
}

/// Whether all that a plan reads is the planner's own: system tables, or the catalog.
fn needs_no_executor(plan: &LogicalPlan) -> Result<bool> {
    let (mut own, mut other) = (false, false);
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::TableScan(scan)
                if matches!(scan.table_name.schema(), Some(SYSTEM | "information_schema")) =>
            {
                own = true
            }
            LogicalPlan::Show(_) => own = true,
            LogicalPlan::TableScan(_) => other = true,
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(own && !other)
}
