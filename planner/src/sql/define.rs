//! `CREATE SCHEMA`, `CREATE EXTERNAL TABLE` and `DROP`.

use std::sync::Arc;

use datafusion::common::{Result, TableReference, internal_err};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::{CreateExternalTable, Statement};
use datafusion::sql::sqlparser::ast::{ObjectName, ObjectType, SchemaName, Statement as Sql};
use ebbtide_engine::error::refuse;
use ebbtide_proto::query_error::Kind;

use super::command::Command;
use super::context::{Context, check_schema};
use super::table::check_constraints;
use crate::catalog::{CATALOG, external, unnamed};
use crate::syntax::unsupported;
use crate::warehouse::{
    Columns, Definition, Dependents, ExternalTable, IfExists, Name, Object, PUBLIC,
};

impl Context {
    pub fn define(&self, sql: Sql) -> Result<Definition> {
        match sql {
            Sql::CreateSchema {
                schema_name: SchemaName::Simple(name),
                if_not_exists,
                or_replace: false,
                with: None,
                options: None,
                default_collate_spec: None,
                clone: None,
            } => Ok(Definition::CreateSchema {
                schema: schema(self.reference(name)?)?,
                if_not_exists,
            }),
            Sql::Drop { object_type: ObjectType::Schema, if_exists, names, cascade, .. } => {
                let schemas = names.into_iter().map(|name| schema(self.reference(name)?));
                let schemas: Vec<_> = schemas.collect::<Result<_>>()?;
                if schemas.iter().any(|it| it == PUBLIC) {
                    return Err(refuse(Kind::Invalid, "schema public cannot be dropped"));
                }
                Ok(Definition::DropSchemas { schemas, if_exists, cascade })
            }
            Sql::Drop {
                object_type: kind @ (ObjectType::Table | ObjectType::View),
                if_exists,
                names,
                cascade,
                restrict,
                temporary: false,
                ..
            } => {
                let names =
                    names.into_iter().map(|it| self.droppable(it)).collect::<Result<_>>()?;
                let dependents = match (cascade, restrict) {
                    (true, _) => Dependents::Cascade,
                    (_, true) => Dependents::Restrict,
                    _ => Dependents::Leave,
                };
                Ok(Definition::Drop {
                    names,
                    views: kind == ObjectType::View,
                    if_exists,
                    dependents,
                })
            }
            other => Err(unsupported(other)),
        }
    }

    /// A table of the warehouse can be dropped even if `--data` has since got one of its name.
    fn droppable(&self, name: ObjectName) -> Result<Name> {
        let reference = self.reference(name)?;
        let name = self.name(reference.clone())?;
        if self.scope.snapshot.get(&name).is_some() { Ok(name) } else { self.writable(reference) }
    }

    pub async fn create_external(&self, mut create: CreateExternalTable) -> Result<Command> {
        check_constraints(&create.columns, &create.constraints)?;
        let name = self.writable(self.reference(create.name.clone())?)?;
        // DataFusion would open the table of that name, which may be broken, to replace it.
        create.name = unnamed();
        let plan = self.state.statement_to_plan(Statement::CreateExternalTable(create)).await?;
        let LogicalPlan::Ddl(DdlStatement::CreateExternalTable(create)) = plan else {
            return internal_err!("CREATE EXTERNAL TABLE was planned as something else");
        };
        let clauses = [
            (create.temporary, "TEMPORARY"),
            (create.unbounded, "UNBOUNDED"),
            (!create.order_exprs.is_empty(), "WITH ORDER, which nothing would enforce,"),
            (!create.column_defaults.is_empty(), "DEFAULT in an external table"),
        ];
        if let Some((_, clause)) = clauses.iter().find(|(is_given, _)| *is_given) {
            return Err(unsupported(clause));
        }
        let [location] = &create.locations[..] else {
            return Err(unsupported("more than one LOCATION"));
        };
        let (cluster, declared) = (&self.scope.sources.cluster, create.schema.inner());
        let table = ExternalTable {
            location: cluster.places.absolute(location),
            stored_as: create.file_type,
            columns: (!declared.fields().is_empty()).then(|| Columns(declared.clone())),
            partitioned_by: create.table_partition_cols,
            options: create.options.into_iter().collect(),
        };
        let if_exists = if_exists(create.or_replace, create.if_not_exists)?;
        if if_exists == IfExists::Skip && self.scope.snapshot.get(&name).is_some() {
            return Ok(Command::Define(Definition::Nothing));
        }
        // Nothing is stored that has not been accepted: not a place, and not a key among the options.
        external::open(cluster, &name.table, &(&table).into()).await?;
        let object = Arc::new(Object::External(table));
        Ok(Command::Define(Definition::Create { name, object, if_exists }))
    }
}

fn schema(reference: TableReference) -> Result<String> {
    if reference.catalog().is_some() || reference.schema().is_some_and(|it| it != CATALOG) {
        let message = format!("{reference} is not a schema of {CATALOG}, the only catalog");
        return Err(refuse(Kind::NotFound, message));
    }
    check_schema(reference.table()).map(|()| reference.table().into())
}

pub fn if_exists(or_replace: bool, if_not_exists: bool) -> Result<IfExists> {
    match (or_replace, if_not_exists) {
        (false, false) => Ok(IfExists::Fail),
        (false, true) => Ok(IfExists::Skip),
        (true, false) => Ok(IfExists::Replace),
        (true, true) => Err(refuse(Kind::Invalid, "write OR REPLACE or IF NOT EXISTS, not both")),
    }
}
