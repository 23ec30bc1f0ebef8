//! `INSERT`, `INSERT OVERWRITE` and `TRUNCATE`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, internal_err};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, Values, WriteOp, cast,
};
use datafusion::sql::sqlparser::ast::{Insert, Query, SetExpr, Statement as Sql};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use ebbtide_engine::error::refuse;
use ebbtide_proto::query_error::Kind;
use itertools::Itertools;

use super::command::Command;
use super::context::Context;
use super::table::version_read;
use super::update::Target;
use crate::syntax::{boxed, unsupported};
use crate::warehouse::{Definition, Landing, Mode};

impl Context {
    /// DataFusion gives the table's types to every `VALUES` in an `INSERT`, however deep in its
    /// query. So a query is planned by itself, and put in the place of a row of nulls.
    pub async fn insert(&self, mut insert: Insert) -> Result<Command> {
        let is_values = |it: &Query| it.with.is_none() && matches!(*it.body, SetExpr::Values(_));
        let mut query = None;
        if let Some(source) = insert.source.take_if(|source| !is_values(source)) {
            let planned = self.state.statement_to_plan(boxed(Sql::Query(source))).await?;
            let columns = planned.schema().columns().into_iter().zip(0..);
            let columns =
                columns.map(|(it, n)| Expr::Column(it).alias(format!("c{n}"))).collect_vec();
            let nulls = (0..columns.len()).map(|n| format!("NULL AS c{n}")).join(", ");
            let parser = Parser::new(&GenericDialect).try_with_sql(&format!("SELECT {nulls}"));
            insert.source = Some(parser?.parse_query()?);
            query = Some(LogicalPlanBuilder::from(planned).project(columns)?);
        }
        let LogicalPlan::Dml(change) =
            self.state.statement_to_plan(boxed(Sql::Insert(insert))).await?
        else {
            return internal_err!("INSERT was planned as something else");
        };
        let rows = match query {
            Some(query) => query.project(change.input.expressions())?.build()?,
            None => loosen_values(LogicalPlan::clone(&change.input))?,
        };
        self.change_rows(DmlStatement { input: rows.into(), ..change })
    }

    pub fn change_rows(&self, change: DmlStatement) -> Result<Command> {
        let name = self.writable(change.table_name)?;
        let table = self.scope.snapshot.table(&name)?.emptied();
        let mode = match change.op {
            WriteOp::Insert(InsertOp::Append) => Mode::Append,
            WriteOp::Insert(InsertOp::Overwrite) => Mode::Overwrite,
            WriteOp::Truncate => return Ok(Command::Define(Definition::Truncate { name })),
            other => {
                let message = format!("{other} is not supported: use INSERT OVERWRITE or TRUNCATE");
                return Err(refuse(Kind::Unsupported, message));
            }
        };
        let query = self.query(Arc::unwrap_or_clone(change.input))?;
        let read = version_read(&query, &name)?;
        Ok(Command::Write(query, Target::Table(Landing { name, table, mode, read })))
    }
}

/// DataFusion gives a `VALUES` list the columns of the table that it is for, and checks neither
/// their `NOT NULL` nor the type of a value that is bound later. This leaves both to the write.
fn loosen_values(query: LogicalPlan) -> Result<LogicalPlan> {
    let loosened = query.transform_up(|node| {
        Ok(Transformed::yes(match node {
            LogicalPlan::Values(values) => LogicalPlan::Values(loosen(values)?),
            other => other.recompute_schema()?,
        }))
    });
    Ok(loosened?.data)
}

fn loosen(Values { schema, values }: Values) -> Result<Values> {
    let is_subquery = |it: &Expr| {
        Ok(matches!(it, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)))
    };
    if values.iter().flatten().any(|value| value.exists(is_subquery).unwrap_or_default()) {
        return Err(unsupported("a subquery in VALUES, unlike one in INSERT ... SELECT,"));
    }
    let nullable = schema.iter().map(|(table, field)| {
        (table.cloned(), Arc::new(field.as_ref().clone().with_nullable(true)))
    });
    let schema = DFSchema::new_with_metadata(nullable.collect(), schema.metadata().clone())?;
    let typed = |row: Vec<Expr>| {
        let values = row.into_iter().zip(schema.fields());
        values.map(|(value, field)| cast(value, field.data_type().clone())).collect()
    };
    let values = values.into_iter().map(typed).collect();
    Ok(Values { values, schema: schema.into() })
}
