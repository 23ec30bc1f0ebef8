//! What one statement is planned with: its view of the catalog, and its session's settings.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::SchemaProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, ScalarValue, TableReference};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::ObjectName;
use ebbtide_engine::error::refuse;
use ebbtide_engine::pin::Pinned;
use ebbtide_proto::query_error::Kind;

use super::parameters;
use super::types::client_schema;
use crate::catalog::{CATALOG, SYSTEM, Scope};
use crate::session::Session;
use crate::syntax::{only_reading, unsupported};
use crate::warehouse::{Name, PUBLIC};

const MAX_NAME_BYTES: usize = 1024;

pub struct Context {
    pub scope: Scope,
    pub state: SessionState,
    /// Those of its parameters, unless it is only being prepared.
    pub values: Option<Vec<ScalarValue>>,
}

impl Context {
    pub fn new(base: &SessionState, scope: Scope, session: &Session) -> Result<Self> {
        let mut state = base.clone();
        state.register_catalog_list(scope.catalogs());
        session.configure(state.config_mut().options_mut())?;
        let options = state.config_options().clone();
        // Such as `now()`, which keeps the time zone that it was made with.
        if options.execution.time_zone != base.config_options().execution.time_zone {
            for function in base.scalar_functions().values() {
                if let Some(updated) = function.inner().with_updated_config(&options) {
                    state.register_udf(Arc::new(updated))?;
                }
            }
        }
        state.mark_start_execution();
        Ok(Self { scope, state, values: None })
    }

    /// A plan that only reads, with its parameters bound.
    pub fn query(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let plan = only_reading(plan)?;
        match &self.values {
            Some(values) => parameters::bind(plan, values.clone()),
            None => Ok(plan),
        }
    }

    pub async fn pin(&self, plan: &LogicalPlan) -> Result<Pinned> {
        self.pin_optimized(self.state.optimize(plan)?).await
    }

    pub async fn pin_optimized(&self, plan: LogicalPlan) -> Result<Pinned> {
        refuse_information_schema(&plan)?;
        Pinned::new(&self.state, plan).await
    }

    /// Types are only final once they are coerced, which may need the parameters' values.
    pub fn result_schema(&self, plan: &LogicalPlan) -> SchemaRef {
        let (analyzer, options) = (self.state.analyzer(), self.state.config_options());
        let analyzed = analyzer.execute_and_check(plan.clone(), options, |_, _| {});
        client_schema(analyzed.as_ref().unwrap_or(plan))
    }

    pub fn default_schema(&self) -> &str {
        &self.state.config_options().catalog.default_schema
    }

    pub fn reference(&self, name: ObjectName) -> Result<TableReference> {
        let lowers = self.state.config_options().sql_parser.enable_ident_normalization;
        object_name_to_table_reference(name, lowers)
    }

    pub fn name(&self, reference: TableReference) -> Result<Name> {
        let resolved = reference.resolve(CATALOG, self.default_schema());
        if *resolved.catalog != *CATALOG {
            let message = format!("there is no catalog {}, only {CATALOG}", resolved.catalog);
            return Err(refuse(Kind::NotFound, message));
        }
        Ok(Name { schema: resolved.schema.to_string(), table: resolved.table.to_string() })
    }

    /// The name of something that is to be created or written to.
    pub fn writable(&self, reference: TableReference) -> Result<Name> {
        let name = self.name(reference)?;
        check_schema(&name.schema)?;
        check_length(&name.table)?;
        if name.schema == PUBLIC && self.scope.sources.data.table_exist(&name.table) {
            let message = format!("{} is a table of --data, which is read-only", name.table);
            return Err(refuse(Kind::Denied, message));
        }
        Ok(name)
    }
}

pub fn check_schema(schema: &str) -> Result<()> {
    match schema {
        SYSTEM | "information_schema" => {
            Err(refuse(Kind::Denied, format!("schema {schema} is read-only")))
        }
        _ => check_length(schema),
    }
}

fn check_length(name: &str) -> Result<()> {
    match name.len() {
        1..=MAX_NAME_BYTES => Ok(()),
        _ => Err(refuse(Kind::Invalid, format!("a name has 1 to {MAX_NAME_BYTES} bytes"))),
    }
}

pub fn require_writer(session: &Session) -> Result<()> {
    match session.user.may_write() {
        true => Ok(()),
        false => Err(refuse(Kind::Denied, format!("the login {} is read-only", session.user.name))),
    }
}

/// These tables are filled only as they are read, so they cannot be sent to an executor.
fn refuse_information_schema(plan: &LogicalPlan) -> Result<()> {
    let check = |node: &LogicalPlan| match node {
        LogicalPlan::TableScan(scan) if scan.table_name.schema() == Some("information_schema") => {
            Err(unsupported("information_schema in a write, or together with other tables,"))
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    plan.apply_with_subqueries(check).map(drop)
}
