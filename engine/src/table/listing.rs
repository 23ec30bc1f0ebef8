//! Which of the files in a place are a table's data.

use std::collections::HashMap;

use datafusion::common::{DataFusionError, Result};
use ebbtide_proto::query_error::Kind;
use futures::StreamExt;
use futures::future::join_all;
use glob::Pattern;
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};

use super::Format;
use crate::error::refuse;

/// The folders in which table formats keep their logs.
const LOG_FOLDERS: [&str; 3] = ["_delta_log", ".hoodie", "metadata"];
/// How far such a folder is searched for a sign of its format.
const LOG_FILES_PROBED: usize = 200;

/// What follows a folder in a path such as `logs/2024-*/**/*.csv`.
#[derive(Default)]
pub struct Glob(Vec<Pattern>);

impl Glob {
    /// Splits a path before its first part that has a wildcard.
    pub fn split(path: &str) -> Result<(&str, Self)> {
        let Some(first) = path.find(['*', '?', '[']) else { return Ok((path, Self::default())) };
        let (folder, rest) = path.split_at(path[..first].rfind('/').map_or(0, |slash| slash + 1));
        let parts = rest.split('/').filter(|it| !it.is_empty()).map(Pattern::new).try_collect();
        let invalid = |cause| refuse(Kind::Invalid, format!("{rest} is not a valid glob: {cause}"));
        Ok((folder, Self(parts.map_err(invalid)?)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it matches a file, or one of the folders above that, below `root`.
    pub fn matches(&self, root: &Path, file: &Path) -> bool {
        let parts = below(root, file);
        // Entry n is whether the patterns so far match the first n parts.
        let mut matched = (0..=parts.len()).map(|count| count == 0).collect_vec();
        for pattern in &self.0 {
            let ends_here = |count: usize| match pattern.as_str() {
                "**" => matched[..=count].contains(&true),
                _ => count > 0 && matched[count - 1] && pattern.matches(parts[count - 1]),
            };
            matched = (0..=parts.len()).map(ends_here).collect();
        }
        matched.contains(&true)
    }
}

/// The parts of the path of `file` that follow `root`.
pub fn below<'a>(root: &Path, file: &'a Path) -> Vec<&'a str> {
    file.as_ref().split('/').skip(root.parts_count()).collect()
}

pub fn is_hidden(name: &str) -> bool {
    name.is_empty() || name.starts_with(['.', '_'])
}

/// Whether a file below `root` has rows.
pub fn is_data(root: &Path, meta: &ObjectMeta) -> bool {
    meta.size > 0 && is_data_name(&below(root, &meta.location))
}

/// Whether a path within a table is more than a marker, a note, or a writer's work in progress.
pub fn is_data_name(parts: &[&str]) -> bool {
    let Some((name, folders)) = parts.split_last() else { return false };
    let is_partition = |folder: &str| folder.starts_with('_') && folder.contains('=');
    let lower = name.to_lowercase();
    let is_note = ["readme", "readme.txt", "license", "license.txt"].contains(&&*lower)
        || [".md", ".crc"].iter().any(|it| lower.ends_with(it));
    !is_note
        && !is_hidden(name)
        && folders.iter().all(|folder| !is_hidden(folder) || is_partition(folder))
}

/// The data files among `all` that lie below `root`, in the order of their names.
pub fn data_files(
    table: &str,
    root: &Path,
    glob: &Glob,
    all: &[ObjectMeta],
) -> Result<Vec<ObjectMeta>> {
    let logged: HashMap<_, _> = all.iter().filter_map(|meta| log_of(&meta.location)).collect();
    let files = all.iter().filter(|it| is_data(root, it) && glob.matches(root, &it.location));
    let files = files.cloned().sorted_by(|a, b| a.location.cmp(&b.location)).collect_vec();
    let within = |folder: &Path| {
        root.prefix_matches(folder) || files.iter().any(|it| it.location.prefix_matches(folder))
    };
    match logged.iter().find(|(folder, _)| within(folder)) {
        Some((_, format)) => Err(keeps_deleted_rows(table, format)),
        None => Ok(files),
    }
}

/// Refuses a path within a Delta, Iceberg or Hudi table, whose log a listing of it would miss.
pub async fn check_above(table: &str, store: &dyn ObjectStore, path: &Path) -> Result<()> {
    let folders = std::iter::successors(path.parent(), Path::parent);
    let logs = folders.cartesian_product(LOG_FOLDERS).map(|(folder, log)| folder.join(log));
    // What lies above may well be closed to us, so an error here means no log.
    let probe = |log: Path| store.list(Some(&log)).take(LOG_FILES_PROBED).collect::<Vec<_>>();
    let found = join_all(logs.map(probe).collect_vec()).await;
    let mut logged = found.into_iter().flatten().flatten().filter_map(|it| log_of(&it.location));
    match logged.find(|(folder, _)| path.prefix_matches(folder)) {
        Some((_, format)) => Err(keeps_deleted_rows(table, format)),
        None => Ok(()),
    }
}

/// If this is a file of a table format's log: the table's folder, and the format.
fn log_of(file: &Path) -> Option<(Path, &'static str)> {
    let parts = file.as_ref().split('/').collect_vec();
    (0..parts.len()).find_map(|at| {
        let format = match parts[at..] {
            ["_delta_log", _, ..] => "a Delta",
            [".hoodie", _, ..] => "a Hudi",
            ["metadata", name] if name.contains(".metadata.json") => "an Iceberg",
            _ => return None,
        };
        Some((Path::parse(parts[..at].join("/")).ok()?, format))
    })
}

fn keeps_deleted_rows(table: &str, format: &str) -> DataFusionError {
    let why = "which read as plain Parquet would return deleted rows";
    refuse(Kind::Unsupported, format!("{table} is {format} table or a part of one, {why}"))
}

/// The one format of a table's files. Those whose names tell none are Parquet, if all are so.
pub(super) fn common_format(table: &str, files: &[ObjectMeta]) -> Result<Format> {
    let told =
        files.iter().filter_map(|it| Some((Format::of(it.location.as_ref())?, &it.location)));
    let unknown = files.iter().map(|it| &it.location);
    let unknown =
        unknown.filter(|it| it.extension().is_some() && Format::of(it.as_ref()).is_none());
    let told = told.chain(unknown.map(|path| (Format::Parquet, path)));
    match told.unique_by(|(format, _)| *format).collect_vec()[..] {
        [] => Ok(Format::Parquet),
        [(format, _)] => Ok(format),
        [(_, one), (_, other), ..] => {
            let [one, other] = [one, other].map(|it| it.filename().unwrap_or_default());
            let mix = format!("{table} has files of several formats, such as {one} and {other}");
            Err(refuse(
                Kind::BadData,
                format!("{mix}: choose one with a glob, as in 'folder/*.csv'"),
            ))
        }
    }
}
