//! Lists catalogs, schemas and tables.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::like;
use arrow::datatypes::{Field, Schema};
use arrow_flight::error::Result;
use arrow_flight::sql::{
    CommandGetCatalogs, CommandGetDbSchemas, CommandGetTableTypes, CommandGetTables,
};
use datafusion::catalog::{CatalogProvider, SchemaProvider};
use datafusion::logical_expr::TableType;
use futures::{StreamExt, stream};

use super::types::{described, with_metadata};
use crate::catalog::{CATALOG, SYSTEM};
use crate::sql::plain;

const TABLE: &str = "TABLE";
const VIEW: &str = "VIEW";
const SYSTEM_TABLE: &str = "SYSTEM TABLE";
/// How many tables are opened at once, for their columns.
const OPENED_AT_ONCE: usize = 16;

pub fn catalogs(command: CommandGetCatalogs) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    builder.append(CATALOG);
    builder.build()
}

pub fn table_types(command: CommandGetTableTypes) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    [SYSTEM_TABLE, TABLE, VIEW].into_iter().for_each(|kind| builder.append(kind));
    builder.build()
}

pub fn schemas(
    command: CommandGetDbSchemas,
    catalog: Arc<dyn CatalogProvider>,
) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    catalog.schema_names().into_iter().for_each(|name| builder.append(CATALOG, name));
    builder.build()
}

pub async fn tables(
    command: CommandGetTables,
    catalog: Arc<dyn CatalogProvider>,
) -> Result<RecordBatch> {
    // The builder would filter too, but only after every table had been opened.
    let mut lookups = Vec::new();
    for schema in matching(catalog.schema_names(), command.db_schema_filter_pattern.as_deref())? {
        let Some(provider) = catalog.schema(&schema) else { continue };
        for name in matching(provider.table_names(), command.table_name_filter_pattern.as_deref())?
        {
            let table = Table { provider: provider.clone(), schema: schema.clone(), name };
            lookups.push(table.look_up(command.include_schema));
        }
    }
    let mut builder = command.into_builder();
    let mut found = stream::iter(lookups).buffer_unordered(OPENED_AT_ONCE);
    while let Some((table, kind, columns)) = found.next().await {
        builder.append(CATALOG, table.schema, table.name, kind, &columns)?;
    }
    builder.build()
}

fn matching(names: Vec<String>, pattern: Option<&str>) -> Result<Vec<String>> {
    let Some(pattern) = pattern else { return Ok(names) };
    let fits = like(&StringArray::from_iter_values(&names), &StringArray::new_scalar(pattern))?;
    Ok(names
        .into_iter()
        .zip(fits.values())
        .filter_map(|(name, fits)| fits.then_some(name))
        .collect())
}

struct Table {
    provider: Arc<dyn SchemaProvider>,
    schema: String,
    name: String,
}

impl Table {
    /// One that cannot be opened is listed without columns, so that it does not hide the others.
    async fn look_up(self, wants_columns: bool) -> (Self, &'static str, Schema) {
        let kind = match self.provider.table_type(&self.name).await {
            _ if self.schema == SYSTEM => SYSTEM_TABLE,
            Ok(Some(TableType::View)) => VIEW,
            _ => TABLE,
        };
        let columns = if wants_columns { self.columns().await } else { None };
        (self, kind, columns.unwrap_or_else(Schema::empty))
    }

    /// As `SELECT *` gives them, and with where they are from.
    async fn columns(&self) -> Option<Schema> {
        let opened = self.provider.table(&self.name).await.inspect_err(|error| {
            tracing::warn!("cannot list the columns of {}.{}: {error}", self.schema, self.name)
        });
        let origin = [
            ("CATALOG_NAME", CATALOG),
            ("SCHEMA_NAME", self.schema.as_str()),
            ("TABLE_NAME", self.name.as_str()),
        ];
        let stored = opened.ok()??.schema();
        let columns =
            stored.fields().iter().map(|it| Field::new(it.name(), plain(it.data_type()), true));
        let columns = described(&Schema::new(columns.collect::<Vec<_>>()));
        let columns = columns.fields().iter().map(|field| with_metadata(field, origin));
        Some(Schema::new(columns.collect::<Vec<_>>()))
    }
}
