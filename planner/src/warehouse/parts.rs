//! The names that a `COPY` gives its folders and files, by which they are known to be its own.

use datafusion::common::Result;
use ebbtide_engine::table::Files;
use ebbtide_engine::table::listing::is_data_name;
use ebbtide_engine::write::Folder;
use ebbtide_proto::QueryId;
use itertools::Itertools;

use super::format::Export;

const PART: &str = "part-";

impl Export {
    pub(super) fn folder(&self, files: &Files) -> Result<Folder> {
        Folder::open(&self.store, &self.folder, files)
    }
}

/// The name of a write's own folder. Readers skip a name that begins so.
pub fn staging(write: &str) -> String {
    format!("_ebbtide-{write}")
}

/// Where the file `staged` goes. The names sort in the order of `number`.
pub fn name(staged: &str, number: usize, write: &str) -> String {
    let (partition, name) = staged.split_at(staged.rfind('/').map_or(0, |slash| slash + 1));
    let extension = name.split_once('.').map_or("", |(_, extension)| extension);
    format!("{partition}{PART}{number:06}-{write}.{extension}")
}

/// The write that made a file, if its name is that of a part.
pub fn writer(name: &str) -> Option<&str> {
    let (_, rest) = name.rsplit('/').next()?.strip_prefix(PART)?.split_once('-')?;
    rest.split('.').next().filter(|id| id.parse::<QueryId>().is_ok())
}

/// The files that a query of the folder would read.
pub async fn visible(folder: &Folder) -> Result<Vec<String>> {
    let mut names = folder.list().await?;
    names.retain(|name| is_data_name(&name.split('/').collect_vec()));
    Ok(names)
}

/// Deletes the files that an aborted write has moved into a folder.
pub async fn take_back(folder: &Folder, write: &str) -> Result<()> {
    let mut names = visible(folder).await?;
    names.retain(|name| writer(name) == Some(write));
    folder.delete(names).await
}
