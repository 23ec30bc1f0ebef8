//! `CREATE TABLE`, with or without a query.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, Result, internal_err};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{
    CreateMemoryTable, DdlStatement, ExprSchemable, LogicalPlan, LogicalPlanBuilder,
};
use datafusion::sql::sqlparser::ast::{
    ColumnDef, ColumnOption, CreateTable, Statement as Sql, TableConstraint,
};
use ebbtide_engine::error::refuse;
use ebbtide_engine::write::Shape;
use ebbtide_proto::query_error::Kind;

use super::command::Command;
use super::context::Context;
use super::define::if_exists;
use super::types::plain_schema;
use super::update::Target;
use crate::catalog::{Stored, unnamed};
use crate::syntax::boxed;
use crate::warehouse::{Columns, Definition, Landing, Mode, Name, Object, Table};

impl Context {
    pub async fn create_table(&self, mut create: CreateTable) -> Result<Command> {
        check_constraints(&create.columns, &create.constraints)?;
        // DataFusion would open the table of that name, which may be broken, to replace it.
        let name = self.reference(std::mem::replace(&mut create.name, unnamed()))?;
        let mut declared = None;
        if !create.columns.is_empty() || create.query.is_none() {
            // Planned apart from the query: together, DataFusion loses `NOT NULL`, and gives these
            // types to every `VALUES` in the query.
            let bare = self.planned(CreateTable { query: None, ..create.clone() }).await?;
            let columns = columns(bare.input.schema().inner())?;
            let table =
                Table { defaults: defaults(&create.columns, &columns), ..Table::new(columns) };
            self.check_defaults(&table)?;
            declared = Some(table);
        }
        let Some(table) = declared.take_if(|_| create.query.is_none()) else {
            let query = self.planned(CreateTable { columns: Vec::new(), ..create }).await?;
            return self.table_as(CreateMemoryTable { name, ..query }, declared);
        };
        Ok(Command::Define(Definition::Create {
            name: self.writable(name)?,
            object: Arc::new(Object::Table(table)),
            if_exists: if_exists(create.or_replace, create.if_not_exists)?,
        }))
    }

    async fn planned(&self, create: CreateTable) -> Result<CreateMemoryTable> {
        match self.state.statement_to_plan(boxed(Sql::CreateTable(create))).await? {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => Ok(create),
            _ => internal_err!("CREATE TABLE was planned as something else"),
        }
    }

    /// Without `declared`, the columns are the query's, and each may be null.
    pub fn table_as(&self, create: CreateMemoryTable, declared: Option<Table>) -> Result<Command> {
        let query = self.query(Arc::unwrap_or_clone(create.input))?;
        let table = match declared {
            Some(table) => table,
            None => Table::new(columns(&self.result_schema(&query))?),
        };
        let (wanted, given) = (table.columns.0.fields().len(), query.schema().fields().len());
        if wanted != given {
            let message = format!("the table has {wanted} columns, and the query has {given}");
            return Err(refuse(Kind::Invalid, message));
        }
        let mode = Mode::Create(if_exists(create.or_replace, create.if_not_exists)?);
        let name = self.writable(create.name)?;
        let read = version_read(&query, &name)?;
        Ok(Command::Write(query, Target::Table(Landing { name, table, mode, read })))
    }

    /// Plans each default from the text that is kept, as every later statement will.
    fn check_defaults(&self, table: &Table) -> Result<()> {
        for (column, sql) in &table.defaults {
            let nothing = DFSchema::empty();
            let default = self.scope.sources.state.create_logical_expr(sql, &nothing)?;
            let data_type = table.columns.0.field_with_name(column)?.data_type();
            let default = default.cast_to(data_type, &nothing)?;
            let plan = LogicalPlanBuilder::empty(true).project([default])?.build()?;
            if !plan.get_parameter_names()?.is_empty() {
                return Err(refuse(Kind::Invalid, "a default cannot be a parameter"));
            }
            self.state.optimize(&plan)?;
        }
        Ok(())
    }
}

/// The columns with which rows of `schema` are stored.
pub fn columns(schema: &SchemaRef) -> Result<Columns> {
    let stored = plain_schema(schema);
    Shape::table(stored.clone()).check()?;
    Ok(Columns(stored))
}

/// The table `name` as `query` reads it, if it does.
pub fn version_read(query: &LogicalPlan, name: &Name) -> Result<Option<Arc<Object>>> {
    let mut read = None;
    query.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
            && let Some(stored) = provider.downcast_ref::<Stored>().filter(|it| it.name == *name)
        {
            read = Some(stored.object.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(read)
}

/// A key that nothing enforces would let the optimizer give wrong answers.
pub fn check_constraints(columns: &[ColumnDef], constraints: &[TableConstraint]) -> Result<()> {
    use ColumnOption::{Default, NotNull, Null};
    let options = columns.iter().flat_map(|column| &column.options).map(|it| &it.option);
    let mut others = options.filter(|it| !matches!(it, Null | NotNull | Default(_)));
    let other = others.next().map(ToString::to_string);
    match other.or_else(|| constraints.first().map(ToString::to_string)) {
        Some(other) => Err(refuse(
            Kind::Unsupported,
            format!("{other} would not be enforced: a column can have NOT NULL and DEFAULT"),
        )),
        None => Ok(()),
    }
}

fn defaults(declared: &[ColumnDef], columns: &Columns) -> BTreeMap<String, String> {
    let default = |(column, field): (&ColumnDef, &FieldRef)| {
        let sql = column.options.iter().find_map(|it| match &it.option {
            ColumnOption::Default(expr) => Some(expr.to_string()),
            _ => None,
        });
        Some((field.name().clone(), sql?))
    };
    declared.iter().zip(columns.0.fields()).filter_map(default).collect()
}
