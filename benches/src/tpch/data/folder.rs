//! Keeps a folder of tables whole or visibly not: one writer at a time, and the marker comes last.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

use super::table::TABLES;

/// Holds the scale.
pub(super) const MARKER: &str = "_tpch-scale";
/// Is never removed, and so also shows that tables without a marker are an interrupted run's.
const LOCK: &str = ".tpch-lock";
const DRAFT: &str = ".tpch-draft";
const LOCK_PATIENCE: Duration = Duration::from_secs(3600);
const LOCK_RETRY: Duration = Duration::from_millis(100);

pub(super) struct Folder<'a> {
    pub(super) dir: &'a Path,
    pub(super) scale: f64,
}

/// Tables being written, out of sight. Dropping it discards them.
pub(super) struct Draft<'a> {
    folder: &'a Folder<'a>,
    _lock: File,
}

pub(super) fn is_ours(dir: &Path) -> bool {
    dir.join(LOCK).exists() || dir.join(MARKER).exists()
}

pub(super) fn check_marker(marker: &str, scale: f64) -> anyhow::Result<()> {
    let held = marker.trim();
    ensure!(held.parse() == Ok(scale), "it holds scale {held}; choose another folder");
    Ok(())
}

impl Folder<'_> {
    /// Takes the folder for writing, unless it is whole already.
    pub(super) fn begin(&self) -> anyhow::Result<Option<Draft<'_>>> {
        if self.is_whole()? {
            return Ok(None);
        }
        fs::create_dir_all(self.dir)?;
        self.refuse_other_files()?;
        let lock = self.lock()?;
        if self.is_whole()? {
            return Ok(None);
        }
        let draft = Draft { folder: self, _lock: lock };
        if draft.path().exists() {
            fs::remove_dir_all(draft.path())?;
        }
        fs::create_dir(draft.path())?;
        Ok(Some(draft))
    }

    fn is_whole(&self) -> anyhow::Result<bool> {
        let marker = match fs::read_to_string(self.dir.join(MARKER)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            marker => marker?,
        };
        check_marker(&marker, self.scale)?;
        Ok(TABLES.iter().all(|table| self.dir.join(table.file_name()).is_file()))
    }

    fn refuse_other_files(&self) -> anyhow::Result<()> {
        for entry in self.dir.read_dir()? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let is_table = TABLES.iter().any(|table| table.file_name() == name);
            ensure!(
                name.starts_with(['.', '_']) || (is_table && is_ours(self.dir)),
                "it holds other files, such as {name}; choose an empty folder"
            );
        }
        Ok(())
    }

    fn lock(&self) -> anyhow::Result<File> {
        let file = File::create(self.dir.join(LOCK))?;
        let mut waiting_since = None;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => bail!(error),
                Err(TryLockError::WouldBlock) => {}
            }
            let since = waiting_since.get_or_insert_with(|| {
                eprintln!("Waiting for another process that is filling {}", self.dir.display());
                Instant::now()
            });
            ensure!(since.elapsed() < LOCK_PATIENCE, "another process is still filling it");
            std::thread::sleep(LOCK_RETRY);
        }
    }
}

impl Draft<'_> {
    pub(super) fn path(&self) -> PathBuf {
        self.folder.dir.join(DRAFT)
    }

    pub(super) fn publish(self) -> anyhow::Result<()> {
        let mut marker = File::create(self.path().join(MARKER))?;
        writeln!(marker, "{}", self.folder.scale)?;
        marker.sync_all()?;
        for name in TABLES.iter().map(|table| table.file_name()).chain([MARKER.to_owned()]) {
            fs::rename(self.path().join(&name), self.folder.dir.join(&name))?;
        }
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // What this misses, the next run removes.
        let _ = fs::remove_dir_all(self.path());
    }
}
