//! Bulk ingest: a client's rows go to a table, with their columns matched by their exact names.

use arrow::datatypes::{DataType, FieldRef, Fields, SchemaRef};
use arrow_flight::sql::{CommandStatementIngest, TableExistsOption, TableNotExistOption};
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, Result, ScalarValue, TableReference};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, ident, lit};
use ebbtide_engine::error::{query_error, refuse};
use ebbtide_proto::QueryError;
use ebbtide_proto::query_error::Kind;

use super::context::{Context, require_writer};
use super::table::columns;
use super::types::plain_schema;
use super::update::{Rows, Target, Update};
use super::upload::{Incoming, Upload};
use super::{Compiler, Statement};
use crate::catalog::{CATALOG, Scope, Stored};
use crate::session::Session;
use crate::syntax::unsupported;
use crate::warehouse::{IfExists, Landing, Mode, Name, Table};

impl Compiler {
    /// An update that writes a client's rows to a table. They are read when it runs.
    pub async fn ingest(
        &self,
        session: &Session,
        command: CommandStatementIngest,
        schema: SchemaRef,
        batches: Incoming,
    ) -> Result<Statement, QueryError> {
        let ingest = async {
            require_writer(session)?;
            let scope = Scope::fresh(&self.sources, &session.user).await?;
            let context = Context::new(&self.sources.state, scope, session)?;
            let schema = plain_schema(&schema);
            let (landing, steps) = context.landing(command, &schema)?;
            let rows = Rows::Upload(Upload { schema, batches, steps });
            Ok(Statement::update(Update::Write(rows, Target::Table(landing)), context))
        };
        ingest.await.map_err(|error| query_error(&error))
    }
}

impl Context {
    fn landing(
        &self,
        command: CommandStatementIngest,
        sent: &SchemaRef,
    ) -> Result<(Landing, Vec<Vec<Expr>>)> {
        if command.temporary {
            return Err(unsupported("a temporary table"));
        }
        if let Some(option) = command.options.keys().next() {
            return Err(unsupported(format!("the ingest option {option}")));
        }
        let [catalog, schema] =
            [command.catalog, command.schema].map(|it| it.filter(|it| !it.is_empty()));
        let name = self.writable(TableReference::full(
            catalog.as_deref().unwrap_or(CATALOG),
            schema.as_deref().unwrap_or(self.default_schema()),
            command.table,
        ))?;
        let options = command.table_definition_options.unwrap_or_default();
        let may_create = options.if_not_exist() == TableNotExistOption::Create;
        if !may_create {
            self.scope.snapshot.table(&name)?;
        }
        let mode = match options.if_exists() {
            TableExistsOption::Append if may_create => Mode::CreateOrAppend,
            TableExistsOption::Append => Mode::Append,
            TableExistsOption::Replace => Mode::Create(IfExists::Replace),
            TableExistsOption::Fail | TableExistsOption::Unspecified => {
                Mode::Create(IfExists::Fail)
            }
        };
        let as_sent = Table::new(columns(sent)?);
        let (table, steps) = match (mode, self.scope.snapshot.get(&name)) {
            (Mode::Append | Mode::CreateOrAppend, Some(object)) => {
                let table = self.scope.snapshot.table(&name)?;
                let stored = Stored::new(&self.scope, name.clone(), object, table)?;
                (table.emptied(), vec![fit(sent, &stored, &name)?])
            }
            _ => (as_sent, Vec::new()),
        };
        Ok((Landing { name, table, mode, read: None }, steps))
    }
}

/// Each of the table's columns: the one of that name that is sent, or else its default.
fn fit(sent: &SchemaRef, table: &Stored, name: &Name) -> Result<Vec<Expr>> {
    let (columns, sent) = (table.schema(), DFSchema::try_from(sent.clone())?);
    if let Some(extra) = surplus(sent.fields(), columns.fields()) {
        return Err(refuse(Kind::Invalid, format!("table {name} has no column {extra:?}")));
    }
    let fit = |field: &FieldRef| {
        let (column, wanted) = (field.name(), field.data_type());
        let value = match table.get_column_default(column) {
            _ if sent.has_column_with_unqualified_name(column) => ident(column),
            Some(default) => default.clone(),
            None => lit(ScalarValue::Null),
        };
        if value.clone().cast_to(wanted, &sent).is_err() {
            let given = value.get_type(&sent)?;
            let message = format!("column {column} of {name} is {wanted}, and cannot take {given}");
            return Err(refuse(Kind::Invalid, message));
        }
        Ok(cast(value, wanted.clone()).alias(column))
    };
    columns.fields().iter().map(fit).collect()
}

/// A column or a struct's field that is sent and has no place. A cast would drop the latter.
fn surplus(sent: &Fields, stored: &Fields) -> Option<String> {
    sent.iter().find_map(|field| match stored.find(field.name()) {
        Some((_, place)) => {
            let within = surplus(members(field.data_type())?, members(place.data_type())?)?;
            Some(format!("{}.{within}", field.name()))
        }
        None => Some(field.name().clone()),
    })
}

/// The fields of the struct that a type is, or has as its items or its values.
fn members(kind: &DataType) -> Option<&Fields> {
    match kind {
        DataType::Struct(fields) => Some(fields),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            members(item.data_type())
        }
        DataType::Map(entries, _) => members(members(entries.data_type())?.last()?.data_type()),
        _ => None,
    }
}
