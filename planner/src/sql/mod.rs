//! From SQL text to something that can be run: on the cluster, or in the planner itself.

mod command;
mod context;
mod copy;
mod define;
mod each;
mod ingest;
mod insert;
mod local;
mod parameters;
mod query;
mod set;
mod statement;
mod table;
mod types;
mod update;
mod upload;
mod view;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::CatalogProviderList;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::{SessionState, SessionStateBuilder};
use ebbtide_engine::{pin, session};
use ebbtide_proto::QueryError;

use crate::Cluster;
use crate::catalog::{CATALOG, DataFolder, Scope, Sources};
use crate::session::Session;
use crate::syntax::parse;
use crate::warehouse::{PUBLIC, Warehouse};
use command::Command;
use context::Context;
pub use parameters::values as parameter_values;
pub use statement::Statement;
pub use types::plain;
use update::{Rows, Update};

pub struct Compiler {
    /// Its `state` plans for the cluster.
    sources: Arc<Sources>,
    /// Plans and runs what needs no executor.
    local: SessionState,
}

/// What a client is told when it prepares a statement.
pub struct Signature {
    pub result: SchemaRef,
    pub parameters: Schema,
    pub is_update: bool,
}

impl Compiler {
    pub async fn new(cluster: Arc<Cluster>, data: Arc<DataFolder>) -> Result<Self> {
        let (settings, files) = (&cluster.settings, cluster.fetcher.files.clone());
        let warehouse = Warehouse::open(&cluster.places.warehouse, files, settings.lease).await?;
        let config = session::config()
            .with_information_schema(true)
            .with_create_default_catalog_and_schema(false)
            .with_default_catalog_and_schema(CATALOG, PUBLIC);
        let finish = |builder: SessionStateBuilder| {
            let builder =
                builder.with_config(config.clone()).with_optimizer_rules(session::logical_rules());
            builder.with_runtime_env(cluster.store.runtime().clone()).build()
        };
        let (state, local) = (finish(pin::session()), finish(session::builder()));
        Ok(Self { sources: Arc::new(Sources { cluster, data, warehouse, state }), local })
    }

    /// The catalog as it is now, for the calls that list it.
    pub async fn catalog(&self, session: &Session) -> Result<Arc<dyn CatalogProviderList>> {
        let scope = Scope::fresh(&self.sources, &session.user).await?;
        scope.begin_listing();
        Ok(scope.catalogs())
    }

    pub async fn prepare(&self, session: &Session, sql: &str) -> Result<Signature, QueryError> {
        let prepare = async {
            let (context, command) = self.plan(session, sql, None).await?;
            let (result, plan) = match &command {
                Command::Query(plan) => (context.result_schema(plan), Some(plan)),
                Command::Write(plan, _) => (types::count_schema(), Some(plan)),
                Command::Set(..) | Command::Define(_) => (Schema::empty().into(), None),
            };
            let parameters = plan.map_or(Ok(Schema::empty()), parameters::schema)?;
            Ok(Signature { result, parameters, is_update: !matches!(command, Command::Query(_)) })
        };
        prepare.await.map_err(|error| parse::explain(&error, sql))
    }

    /// Pins the statement: its files, their versions and `now()` do not change from here on.
    pub async fn compile(
        &self,
        session: &Session,
        sql: &str,
        values: Vec<ScalarValue>,
    ) -> Result<Statement, QueryError> {
        let compile = async {
            let (context, command) = self.plan(session, sql, Some(values)).await?;
            match command {
                Command::Query(plan) => self.query(session, context, plan).await,
                Command::Write(plan, target) => {
                    let pinned = context.pin(&plan).await?;
                    Ok(Statement::update(Update::Write(Rows::Query(pinned), target), context))
                }
                Command::Define(definition) => {
                    Ok(Statement::update(Update::Define(definition), context))
                }
                Command::Set(name, value) => {
                    self.set(session, &name, value.as_deref()).await?;
                    Ok(Statement::update(Update::Done, context))
                }
            }
        };
        compile.await.map_err(|error| parse::explain(&error, sql))
    }

    async fn plan(
        &self,
        session: &Session,
        sql: &str,
        values: Option<Vec<ScalarValue>>,
    ) -> Result<(Context, Command)> {
        let mut statement = parse::statement(sql)?;
        set::normalize(&mut statement);
        // Before any name is looked up, so that the refusal is the same whatever the name.
        if command::writes(&statement) {
            context::require_writer(session)?;
        }
        let scope = match command::reads_only_system(&self.sources.state, &statement)? {
            true => Scope::known(&self.sources, &session.user),
            false => Scope::fresh(&self.sources, &session.user).await?,
        };
        let context = Context { values, ..Context::new(&self.sources.state, scope, session)? };
        let command = context.command(statement, sql).await?;
        if matches!(command, Command::Write(..) | Command::Define(_)) {
            context::require_writer(session)?;
        }
        Ok((context, command))
    }
}
