//! The catalog as one statement sees it: one version of the warehouse, for one user.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProviderList, SchemaProvider,
};
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName};

use super::schema::Schema;
use super::{DataFolder, SystemTables};
use crate::Cluster;
use crate::logins::User;
use crate::warehouse::{Catalog, Warehouse};

pub const CATALOG: &str = "ebbtide";
pub const SYSTEM: &str = "system";

/// A name that finds no table, and costs no look at one.
pub fn unnamed() -> ObjectName {
    ObjectName::from(vec![Ident::new(SYSTEM), Ident::new("unnamed")])
}

/// Where tables come from.
pub struct Sources {
    pub cluster: Arc<Cluster>,
    pub data: Arc<DataFolder>,
    pub warehouse: Arc<Warehouse>,
    /// Has nothing set. What the catalog keeps as SQL is planned so, to mean the same to everyone.
    pub state: SessionState,
}

#[derive(Clone)]
pub struct Scope {
    pub sources: Arc<Sources>,
    pub snapshot: Arc<Catalog>,
    pub user: User,
    /// How many views are being expanded around it.
    depth: usize,
    /// Whether a table that cannot be opened counts as absent, so that it does not hide the others.
    is_listing: Arc<AtomicBool>,
}

impl Scope {
    /// As the tables were last seen, which needs no store.
    pub fn known(sources: &Arc<Sources>, user: &User) -> Self {
        let (snapshot, user) = (sources.warehouse.known(), user.clone());
        Self { sources: sources.clone(), snapshot, user, depth: 0, is_listing: Arc::default() }
    }

    /// As the tables are now.
    pub async fn fresh(sources: &Arc<Sources>, user: &User) -> Result<Self> {
        let (snapshot, ()) =
            tokio::try_join!(sources.warehouse.snapshot(), sources.data.refresh())?;
        Ok(Self { snapshot, ..Self::known(sources, user) })
    }

    /// For the query of a view, unless that would be nested deeper than `limit`.
    pub fn within_view(&self, limit: usize) -> Option<Self> {
        let depth = self.depth + 1;
        (depth <= limit).then(|| Self { depth, is_listing: Arc::default(), ..self.clone() })
    }

    /// Says that the tables which a statement names are open, and any others are only being listed.
    /// It holds for every clone, since `information_schema` keeps the one that it was planned with.
    pub fn begin_listing(&self) {
        self.is_listing.store(true, Relaxed);
    }

    pub(super) fn is_listing(&self) -> bool {
        self.is_listing.load(Relaxed)
    }

    pub fn catalogs(&self) -> Arc<dyn CatalogProviderList> {
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(CATALOG.into(), Arc::new(self.clone()));
        Arc::new(catalogs)
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scope(version {})", self.snapshot.version)
    }
}

impl CatalogProvider for Scope {
    fn schema_names(&self) -> Vec<String> {
        self.snapshot.schemas.keys().cloned().chain([SYSTEM.into()]).collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        if name == SYSTEM {
            let tables = SystemTables::new(self.sources.cluster.clone(), self.user.clone());
            return Some(Arc::new(tables));
        }
        let exists = self.snapshot.schemas.contains_key(name);
        exists.then(|| Arc::new(Schema { scope: self.clone(), name: name.into() }) as _)
    }
}
