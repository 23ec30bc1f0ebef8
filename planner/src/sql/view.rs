//! `CREATE VIEW`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{CreateView, Statement as Sql};
use ebbtide_engine::error::refuse;
use ebbtide_proto::query_error::Kind;

use super::command::Command;
use super::context::Context;
use super::define::if_exists;
use crate::catalog::view::plan;
use crate::syntax::{boxed, unsupported};
use crate::warehouse::{Definition, IfExists, Object, View};

impl Context {
    pub async fn create_view(&self, create: CreateView, text: &str) -> Result<Command> {
        if create.temporary {
            return Err(unsupported("TEMPORARY"));
        }
        let name = self.writable(self.reference(create.name.clone())?)?;
        let if_exists = if_exists(create.or_replace || create.or_alter, create.if_not_exists)?;
        if if_exists == IfExists::Skip && self.scope.snapshot.get(&name).is_some() {
            return Ok(Command::Define(Definition::Nothing));
        }
        let query = boxed(Sql::Query(create.query.clone()));
        let read = self.scope.sources.state.resolve_table_references(&query)?;
        let view = View {
            sql: text.trim().into(),
            default_schema: self.default_schema().into(),
            reads: read.into_iter().map(|it| self.name(it)).collect::<Result<_>>()?,
        };
        let plan = plan(&self.scope, create, &view).await?;
        if !plan.get_parameter_names()?.is_empty() {
            return Err(refuse(Kind::Invalid, "a view cannot have parameters"));
        }
        // Some mistakes of type show only here.
        self.state.optimize(&plan)?;
        let object = Arc::new(Object::View(view));
        Ok(Command::Define(Definition::Create { name, object, if_exists }))
    }
}
