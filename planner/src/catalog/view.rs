//! A view is kept as the statement that made it, and planned anew wherever it is read.

use std::sync::Arc;

use datafusion::catalog::view::ViewTable;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{CreateView, Statement as Sql};
use ebbtide_engine::error::{query_error, refuse};
use ebbtide_proto::query_error::Kind;

use super::scope::{Scope, unnamed};
use crate::syntax::{boxed, only_reading, parse};
use crate::warehouse::{Name, View};

const MAX_DEPTH: usize = 64;
/// Views that each read the one before twice would double a plan at every step.
const MAX_OPERATORS: usize = 10_000;

pub async fn open(scope: &Scope, name: &Name, view: &View) -> Result<ViewTable> {
    let open = async {
        let Statement::Statement(sql) = parse::statement(&view.sql)? else {
            return internal_err!("it is not kept as a CREATE VIEW");
        };
        let Sql::CreateView(create) = *sql else {
            return internal_err!("it is not kept as a CREATE VIEW");
        };
        plan(scope, create, view).await
    };
    match open.await {
        Ok(plan) => Ok(ViewTable::new(plan, Some(view.sql.clone()))),
        // Flattened, since a line and a column would be those of another text.
        Err(error) => {
            let error = query_error(&error);
            Err(refuse(error.kind(), format!("{error}, in view {name}")))
        }
    }
}

pub async fn plan(scope: &Scope, create: CreateView, view: &View) -> Result<LogicalPlan> {
    let too_deep = || refuse(Kind::Invalid, format!("views are nested more than {MAX_DEPTH} deep"));
    let scope = scope.within_view(MAX_DEPTH).ok_or_else(too_deep)?;
    let mut state = scope.sources.state.clone();
    state.register_catalog_list(scope.catalogs());
    state.config_mut().options_mut().catalog.default_schema = view.default_schema.clone();
    let create = CreateView { name: unnamed(), if_not_exists: false, ..create };
    let planned = state.statement_to_plan(boxed(Sql::CreateView(create))).await?;
    let LogicalPlan::Ddl(DdlStatement::CreateView(create)) = planned else {
        return internal_err!("CREATE VIEW was planned as something else");
    };
    let mut operators = 0;
    create.input.apply_with_subqueries(|_| {
        operators += 1;
        if operators > MAX_OPERATORS {
            let message = format!("the view expands to more than {MAX_OPERATORS} operators");
            return Err(refuse(Kind::Invalid, message));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    only_reading(Arc::unwrap_or_clone(create.input))
}
