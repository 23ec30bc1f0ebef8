//! Tables over files that SQL names by their place.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use ebbtide_engine::error::refuse;
use ebbtide_engine::table::listing::{self, Glob};
use ebbtide_engine::table::{Declared, Format, Options, Place, Source, holds_secret};
use ebbtide_proto::query_error::Kind;
use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::places::Access;
use crate::Cluster;

/// What `CREATE EXTERNAL TABLE` says.
#[derive(Default)]
pub struct External {
    pub location: String,
    /// `STORED AS`.
    pub format: Option<String>,
    /// The declared columns, those of partitions included.
    pub schema: Option<SchemaRef>,
    pub partitioned_by: Vec<String>,
    pub options: BTreeMap<String, String>,
}

/// Checks the place and the options, each time, and reads the files as they are now.
pub async fn open(
    cluster: &Cluster,
    name: &str,
    external: &External,
) -> Result<Arc<dyn TableProvider>> {
    let (declared, location) = (external.declared()?, &external.location);
    let (folder, glob) = split(cluster, location)?;
    let place = cluster.places.resolve(&folder, Access::Read)?;
    let store = cluster.fetcher.files.store(&place.store)?;
    let (above, file, all) = tokio::join!(
        listing::check_above(name, store.as_ref(), &place.path),
        store.head(&place.path),
        list(cluster, store.as_ref(), &place, &glob),
    );
    above?;
    let (root, listing) = match &file {
        Ok(file) if file.size > 0 && glob.is_empty() => (None, vec![file.clone()]),
        _ => {
            let files = listing::data_files(name, &place.path, &glob, &all?)?;
            (Some(place.path.clone()), in_format(files, declared.format))
        }
    };
    // A folder may be filled later. A file that is not there is a mistake.
    let names_a_file = glob.is_empty() && Format::of(location).is_some();
    match file {
        _ if !listing.is_empty() => {}
        Err(error) if names_a_file && !matches!(error, object_store::Error::NotFound { .. }) => {
            return Err(error.into());
        }
        _ if declared.schema.is_none() || (names_a_file && file.is_err()) => {
            let message = format!("there is no data file at {location}, or only an empty one");
            return Err(refuse(Kind::NotFound, message));
        }
        _ => {}
    }
    let source = Source { store: place.store, root, listing, declared };
    Ok(cluster.fetcher.files.table(name, source).await?)
}

/// The table of `FROM 'path'`, or nothing if `name` does not look like a path.
pub async fn path_table(cluster: &Cluster, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
    if !name.contains(['/', '*']) && Format::of(name).is_none() {
        return Ok(None);
    }
    open(cluster, name, &External { location: name.into(), ..External::default() }).await.map(Some)
}

/// Leaves out the files whose names tell another format, unless all do.
fn in_format(files: Vec<ObjectMeta>, format: Option<Format>) -> Vec<ObjectMeta> {
    let fits = |file: &ObjectMeta| {
        format.zip(Format::of(file.location.as_ref())).is_none_or(|(wanted, told)| wanted == told)
    };
    if files.iter().any(fits) { files.into_iter().filter(fits).collect() } else { files }
}

/// The folder and the glob within it. A local file whose name looks like a glob is just that file.
fn split(cluster: &Cluster, location: &str) -> Result<(String, Glob)> {
    let whole = cluster.places.absolute(location);
    if holds_secret(&whole) || std::path::Path::new(&whole).exists() {
        return Ok((whole, Glob::default()));
    }
    // The working folder's own name is no glob.
    let start = whole.strip_suffix(location).unwrap_or_default();
    let (folder, glob) = Glob::split(location)?;
    Ok((format!("{start}{folder}"), glob))
}

/// All that is below a place. Stops at a link that leads out of bounds.
async fn list(
    cluster: &Cluster,
    store: &dyn ObjectStore,
    place: &Place,
    glob: &Glob,
) -> Result<Vec<ObjectMeta>> {
    let (mut found, mut all) = (store.list(Some(&place.path)), Vec::new());
    while let Some(meta) = found.try_next().await? {
        if cluster.places.in_warehouse(&place.store, &meta.location) {
            continue;
        } else if listing::is_data(&place.path, &meta) && glob.matches(&place.path, &meta.location)
        {
            cluster.places.check_listed(&place.store, &meta.location)?;
        }
        all.push(meta);
    }
    Ok(all)
}

impl External {
    fn declared(&self) -> Result<Declared> {
        let mut options = Options::default();
        self.options.iter().try_for_each(|(key, value)| options.set(key, value))?;
        let format = self.format.as_deref().map(|name| {
            let message = format!("STORED AS takes PARQUET, CSV, JSON or ARROW, and not {name}");
            Format::named(name).ok_or_else(|| refuse(Kind::Unsupported, message))
        });
        Ok(Declared {
            format: format.transpose()?,
            schema: self.schema.clone().filter(|it| !it.fields().is_empty()),
            partitioned_by: self.partitioned_by.clone(),
            options,
        })
    }
}
