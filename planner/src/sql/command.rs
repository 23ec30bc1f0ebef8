//! Sorts a statement into a query, a setting, a definition or a write.

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self, DdlStatement, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::Statement as Sql;

use super::context::Context;
use super::update::Target;
use crate::catalog::SYSTEM;
use crate::syntax::boxed;
use crate::warehouse::Definition;

pub enum Command {
    Query(LogicalPlan),
    /// With no value, `RESET`.
    Set(String, Option<String>),
    Define(Definition),
    /// The rows of a query go to a table or to files.
    Write(LogicalPlan, Target),
}

impl Context {
    pub async fn command(&self, statement: Statement, text: &str) -> Result<Command> {
        let sql = match statement {
            Statement::Statement(sql) => *sql,
            Statement::CreateExternalTable(create) => return self.create_external(create).await,
            Statement::CopyTo(copy) => return self.copy(copy).await,
            other => return self.sort(self.state.statement_to_plan(other).await?),
        };
        match sql {
            Sql::CreateTable(create) => self.create_table(create).await,
            Sql::Insert(insert) => self.insert(insert).await,
            Sql::CreateView(create) => self.create_view(create, text).await,
            Sql::CreateSchema { .. } | Sql::Drop { .. } => self.define(sql).map(Command::Define),
            other => self.sort(self.state.statement_to_plan(boxed(other)).await?),
        }
    }

    fn sort(&self, plan: LogicalPlan) -> Result<Command> {
        use logical_expr::Statement::{ResetVariable, SetVariable};
        match plan {
            LogicalPlan::Statement(SetVariable(it)) => {
                Ok(Command::Set(it.variable, Some(it.value)))
            }
            LogicalPlan::Statement(ResetVariable(it)) => Ok(Command::Set(it.variable, None)),
            LogicalPlan::Dml(change) => self.change_rows(change),
            // `SELECT ... INTO`.
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => {
                self.table_as(create, None)
            }
            query => self.query(query).map(Command::Query),
        }
    }
}

/// Whether its first words say that it changes a table, the catalog or a file.
pub fn writes(statement: &Statement) -> bool {
    match statement {
        Statement::Statement(sql) => matches!(
            **sql,
            Sql::CreateTable(_)
                | Sql::CreateView(_)
                | Sql::CreateSchema { .. }
                | Sql::Drop { .. }
                | Sql::Insert(_)
                | Sql::Update(_)
                | Sql::Delete(_)
                | Sql::Truncate(_)
        ),
        Statement::Explain(explain) => writes(&explain.statement),
        Statement::Reset(_) => false,
        Statement::CreateExternalTable(_)
        | Statement::CreateExternalCatalog(_)
        | Statement::CopyTo(_) => true,
    }
}

/// Such a query is answered at once, even while no store can be reached.
pub fn reads_only_system(state: &SessionState, statement: &Statement) -> Result<bool> {
    Ok(matches!(statement, Statement::Statement(sql) if matches!(**sql, Sql::Query(_)))
        && state.resolve_table_references(statement)?.iter().all(|it| it.schema() == Some(SYSTEM)))
}
