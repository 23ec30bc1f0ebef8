//! The footers of tables' files, read once for each version of a table.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use datafusion::common::Result;
use ebbtide_engine::table::{FileTable, Files};
use ebbtide_engine::write::Folder;
use object_store::ObjectMeta;
use parking_lot::Mutex;

use super::format::{Name, Object};

/// A table's footers, with the version of the table that they were read for.
type Loaded = (Weak<Object>, Arc<FileTable>);

#[derive(Default)]
pub struct Tables(Mutex<HashMap<Name, Loaded>>);

impl Tables {
    pub async fn load(
        &self,
        name: &Name,
        object: &Arc<Object>,
        data: &Folder,
        cache: &Files,
    ) -> Result<Option<Arc<FileTable>>> {
        let files = match &**object {
            Object::Table(table) if !table.files.is_empty() => &table.files,
            _ => return Ok(None),
        };
        let version = Arc::downgrade(object);
        if let Some((_, table)) = self.0.lock().get(name).filter(|it| it.0.ptr_eq(&version)) {
            return Ok(Some(table.clone()));
        }
        let listing = files.iter().map(|file| listed(data, &file.path, file.bytes));
        let listing = listing.collect::<Result<_>>()?;
        let table = FileTable::load(&name.table, data.store_url(), listing, cache);
        let table = Arc::new(table.await?);
        self.0.lock().insert(name.clone(), (version, table.clone()));
        Ok(Some(table))
    }

    /// Drops the versions that no catalog in use has.
    pub fn forget_unread(&self) {
        self.0.lock().retain(|_, (version, _)| version.strong_count() > 0);
    }
}

/// A file that never changes. It has no version to pin, so a copy of the warehouse reads alike.
pub fn listed(folder: &Folder, name: &str, size: u64) -> Result<ObjectMeta> {
    let (location, last_modified) = (folder.file(name)?, Default::default());
    Ok(ObjectMeta { location, last_modified, size, e_tag: None, version: None })
}
