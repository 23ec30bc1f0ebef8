//! Parses statements and refuses those that Ebbtide lacks, for the compiler and for stored views.

mod depth;
pub mod parse;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::Statement as Sql;
use ebbtide_engine::error::refuse;
use ebbtide_proto::query_error::Kind;

pub fn boxed(sql: Sql) -> Statement {
    Statement::Statement(Box::new(sql))
}

/// Refuses a plan that would change anything, anywhere in it.
pub fn only_reading(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_explained = matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
    plan.apply_with_subqueries(|node| match node {
        LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) | LogicalPlan::Copy(_) if is_explained => {
            Err(refuse(Kind::Unsupported, "EXPLAIN takes a query: explain the write's query alone"))
        }
        LogicalPlan::Ddl(ddl) => Err(unsupported(ddl.name())),
        LogicalPlan::Dml(_) | LogicalPlan::Copy(_) => Err(unsupported("a write within a query")),
        LogicalPlan::Statement(_) => Err(refuse(
            Kind::Unsupported,
            "Ebbtide has no transactions, and no PREPARE in SQL: each statement commits by itself",
        )),
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(plan)
}

pub fn unsupported(what: impl std::fmt::Display) -> DataFusionError {
    refuse(Kind::Unsupported, format!("{what} is not supported"))
}
