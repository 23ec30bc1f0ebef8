//! One schema of the warehouse. `public` also has the tables of `--data`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::TableType;
use ebbtide_engine::error::refuse;
use ebbtide_proto::query_error::Kind;
use itertools::Itertools;

use super::external::{self, External};
use super::{DataFolder, Scope, Stored, view};
use crate::warehouse::{ExternalTable, Name, Object, PUBLIC};

#[derive(Debug)]
pub struct Schema {
    pub scope: Scope,
    pub name: String,
}

impl Schema {
    fn object(&self, table: &str) -> Option<&Arc<Object>> {
        self.scope.snapshot.schemas.get(&self.name)?.get(table)
    }

    fn data(&self) -> Option<&DataFolder> {
        (self.name == PUBLIC).then_some(&*self.scope.sources.data)
    }

    async fn open(&self, table: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let (scope, cluster) = (&self.scope, &self.scope.sources.cluster);
        let object = match (self.object(table), self.data().filter(|it| it.table_exist(table))) {
            (Some(object), None) => object,
            (None, Some(data)) => return data.table(table).await,
            (None, None) => return external::path_table(cluster, table).await,
            (Some(_), Some(_)) => {
                let message = format!("both --data and the warehouse have {table}");
                return Err(refuse(Kind::Invalid, format!("{message}: remove or drop one")));
            }
        };
        let name = Name { schema: self.name.clone(), table: table.into() };
        Ok(Some(match &**object {
            Object::Table(stored) => Arc::new(Stored::new(scope, name, object, stored)?),
            Object::External(files) => external::open(cluster, table, &files.into()).await?,
            Object::View(view) => Arc::new(view::open(scope, &name, view).await?),
        }))
    }
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        let own = self.scope.snapshot.schemas.get(&self.name).into_iter().flat_map(|it| it.keys());
        let data = self.data().map(DataFolder::table_names).unwrap_or_default();
        own.cloned().merge(data).dedup().collect()
    }

    fn table_exist(&self, table: &str) -> bool {
        self.object(table).is_some() || self.data().is_some_and(|data| data.table_exist(table))
    }

    async fn table_type(&self, table: &str) -> Result<Option<TableType>> {
        let is_view = self.object(table).is_some_and(|object| object.is_view());
        let table_type = if is_view { TableType::View } else { TableType::Base };
        Ok(self.table_exist(table).then_some(table_type))
    }

    async fn table(&self, table: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match self.open(table).await {
            Err(_) if self.scope.is_listing() => Ok(None),
            opened => opened,
        }
    }
}

impl From<&ExternalTable> for External {
    fn from(table: &ExternalTable) -> Self {
        let ExternalTable { location, stored_as, columns, partitioned_by, options } = table.clone();
        let (format, schema) = (Some(stored_as), columns.map(|columns| columns.0));
        Self { location, format, schema, partitioned_by, options }
    }
}
