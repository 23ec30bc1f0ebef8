//! The commands that describe the catalog and the server. Each is its own ticket.

mod catalog;
mod keys;
mod sql_info;
mod types;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::sql::Command;
use arrow_flight::sql::metadata::SqlInfoDataBuilder;
use arrow_flight::{FlightData, FlightDescriptor, FlightInfo};
use ebbtide_engine::error::query_error;
use tonic::Status;

use super::{Service, wire};
use crate::catalog::CATALOG;
use crate::session::Session;
pub use types::{described, undescribed};

pub fn schema(command: Command) -> Result<SchemaRef, Status> {
    Ok(match command {
        Command::CommandGetCatalogs(command) => command.into_builder().schema(),
        Command::CommandGetDbSchemas(command) => command.into_builder().schema(),
        Command::CommandGetTables(command) => command.into_builder().schema(),
        Command::CommandGetTableTypes(command) => command.into_builder().schema(),
        Command::CommandGetSqlInfo(_) => SqlInfoDataBuilder::schema().clone().into(),
        Command::CommandGetXdbcTypeInfo(_) => types::XDBC.schema(),
        Command::CommandGetPrimaryKeys(_) => keys::primary(),
        Command::CommandGetImportedKeys(_)
        | Command::CommandGetExportedKeys(_)
        | Command::CommandGetCrossReference(_) => keys::foreign(),
        other => return Err(wire::unsupported(&other)),
    })
}

pub fn info(command: Command, descriptor: FlightDescriptor) -> Result<FlightInfo, Status> {
    let (schema, endpoint) = (schema(command)?, wire::endpoint(descriptor.cmd.clone()));
    Ok(wire::info(&schema, descriptor)?.with_endpoint(endpoint))
}

impl Service {
    pub(super) async fn metadata(
        &self,
        session: &Session,
        command: Command,
    ) -> Result<wire::Stream<FlightData>, Status> {
        let catalog = async || {
            let catalogs = self.compiler.catalog(session).await.map_err(|it| query_error(&it))?;
            catalogs.catalog(CATALOG).ok_or_else(|| Status::internal("there is no catalog"))
        };
        let batch = match command {
            Command::CommandGetCatalogs(command) => catalog::catalogs(command),
            Command::CommandGetDbSchemas(command) => catalog::schemas(command, catalog().await?),
            Command::CommandGetTables(command) => catalog::tables(command, catalog().await?).await,
            Command::CommandGetTableTypes(command) => catalog::table_types(command),
            Command::CommandGetSqlInfo(command) => {
                let timeout = self.cluster.settings.statement_timeout;
                sql_info::answer(command, &session.user, timeout)
            }
            Command::CommandGetXdbcTypeInfo(command) => command.into_builder(&types::XDBC).build(),
            // No table has keys.
            other => Ok(RecordBatch::new_empty(schema(other)?)),
        }?;
        Ok(wire::rows(&batch.schema(), Box::new(std::iter::once(Ok(batch)))))
    }
}
