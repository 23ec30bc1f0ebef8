//! Puts the files of a `COPY` in their place, once all of them have been written to a hidden one.

use std::io::ErrorKind;

use datafusion::common::{DataFusionError, Result, internal_err};
use ebbtide_engine::error::refuse;
use ebbtide_engine::write::{Folder, Written};
use ebbtide_proto::query_error::Kind;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{Error, ObjectStoreExt};

use super::format::Export;
use super::lease::complain;
use super::parts::{self, visible, writer};
use super::writing::{FILES_AT_ONCE, Writing, given_up};

const SUCCESS: &str = "_SUCCESS";

pub enum Destination {
    File {
        folder: Folder,
        name: String,
        overwrite: bool,
    },
    /// A folder on a disk that is not there yet, and so can appear whole by one rename.
    NewFolder {
        parent: Folder,
        name: String,
    },
    /// Files appear one by one, and `_SUCCESS` after them.
    Folder {
        folder: Folder,
        overwrite: bool,
    },
}

impl Destination {
    pub fn export(&self) -> Export {
        let (Self::File { folder, .. }
        | Self::NewFolder { parent: folder, .. }
        | Self::Folder { folder, .. }) = self;
        let fills_folder = matches!(self, Self::Folder { .. });
        Export { store: folder.store_url().into(), folder: folder.path().to_string(), fills_folder }
    }

    /// Refuses what is sure to be refused later, before any work is done.
    pub async fn check(&self) -> Result<()> {
        match self {
            Self::File { folder, name, overwrite: false } if folder.has(name).await? => {
                Err(taken(format!("{folder}/{name}")))
            }
            Self::NewFolder { parent, name } if parent.has(name).await? => {
                let message =
                    format!("{parent}/{name} already exists and is a file: choose a folder");
                Err(refuse(Kind::AlreadyExists, message))
            }
            Self::Folder { folder, overwrite } => replaced(folder, *overwrite).await.map(drop),
            _ => Ok(()),
        }
    }

    /// `files` is not empty.
    pub async fn publish(&self, writing: &mut Writing, files: &[Written]) -> Result<()> {
        match (self, files) {
            (Self::Folder { folder, overwrite }, _) => {
                return fill(folder, *overwrite, writing, files).await;
            }
            (Self::NewFolder { parent, name }, _) => rename(writing, files, parent, name).await?,
            (Self::File { folder, name, overwrite }, [file]) => {
                let (from, to) = (writing.folder.file(&file.name)?, folder.file(name)?);
                let copied = match overwrite {
                    true => folder.store().copy(&from, &to).await,
                    false => folder.store().copy_if_not_exists(&from, &to).await,
                };
                copied.map_err(|cause| match cause {
                    Error::AlreadyExists { .. } => taken(format!("{folder}/{name}")),
                    cause => folder.unwritable(cause),
                })?;
            }
            _ => return internal_err!("a COPY to one file made {}", files.len()),
        }
        // The rows are in their place, whatever becomes of this.
        complain("end a COPY", writing.commit_moved().await);
        Ok(())
    }
}

async fn rename(writing: &Writing, files: &[Written], parent: &Folder, name: &str) -> Result<()> {
    let whole = writing.folder.child("whole")?;
    move_parts(writing, files, &whole).await?;
    whole.put(SUCCESS, Vec::new()).await?;
    let (Some(from), Some(within)) = (whole.local(), parent.local()) else {
        return internal_err!("a bucket cannot rename a folder");
    };
    let renamed = async {
        tokio::fs::rename(from, within.join(name)).await?;
        tokio::fs::File::open(&within).await?.sync_all().await
    };
    renamed.await.map_err(|cause| match cause.kind() {
        ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
            taken(format!("{parent}/{name}"))
        }
        _ => parent.unwritable(cause),
    })?;
    // A sweep may have begun while this planner stood still.
    let folder = parent.child(name)?;
    if visible(&folder).await?.len() < files.len() {
        folder.delete(folder.list().await?).await?;
        return Err(given_up());
    }
    Ok(())
}

async fn fill(
    folder: &Folder,
    overwrite: bool,
    writing: &mut Writing,
    files: &[Written],
) -> Result<()> {
    let old = replaced(folder, overwrite).await?;
    folder.delete(vec![SUCCESS.into()]).await?;
    move_parts(writing, files, folder).await?;
    // Of two that fill one folder at once, at least one sees the other's files here.
    let is_rival = |name: &String| writer(name) != Some(&writing.id) && !old.contains(name);
    if visible(folder).await?.iter().any(is_rival) {
        return Err(refuse(Kind::Conflict, format!("another write to {folder} came first")));
    }
    writing.commit_moved().await?;
    folder.delete(old).await?;
    folder.put(SUCCESS, Vec::new()).await
}

async fn move_parts(writing: &Writing, files: &[Written], to: &Folder) -> Result<()> {
    let move_part = |(number, file): (usize, Written)| async move {
        let part = to.file(&parts::name(&file.name, number, &writing.id))?;
        let from = writing.folder.file(&file.name)?;
        to.store().copy(&from, &part).await.map_err(|cause| to.unwritable(cause))
    };
    let files = stream::iter(files.to_vec()).enumerate().map(Ok);
    files.try_for_each_concurrent(FILES_AT_ONCE, move_part).await
}

/// The files that a `COPY` into `folder` replaces. Only those of an earlier `COPY` ever are.
async fn replaced(folder: &Folder, overwrite: bool) -> Result<Vec<String>> {
    let names = visible(folder).await?;
    if let Some(name) = names.iter().find(|name| writer(name).is_none()) {
        let message = format!("{folder} already exists and has {name}, which no COPY wrote");
        return Err(refuse(Kind::AlreadyExists, format!("{message}: choose an empty folder")));
    }
    if names.is_empty() || overwrite { Ok(names) } else { Err(taken(folder)) }
}

fn taken(place: impl std::fmt::Display) -> DataFusionError {
    let message = format!("{place} already exists: add OPTIONS (overwrite true) to replace it");
    refuse(Kind::AlreadyExists, message)
}
