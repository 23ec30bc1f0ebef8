//! The files that outputs and operators spill to. None has a name, so that not even a killed
//! process leaves one behind.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use ebbtide_proto::QueryError;
use ebbtide_proto::query_error::Kind;
use futures::stream::{self, BoxStream, StreamExt};

use crate::error::carry;

const READ_BYTES: u64 = 128 << 10;

/// A process's work folder.
#[derive(Clone)]
pub struct Disk {
    folder: Arc<PathBuf>,
    used: Arc<AtomicU64>,
}

/// Its clones are one file, which goes with the last of them. Only one may append at a time.
#[derive(Clone)]
pub struct Scratch(Arc<Open>);

struct Open {
    file: File,
    bytes: AtomicU64,
    disk: Disk,
}

impl Disk {
    /// Fails now, and not in the middle of a query, if the folder cannot be written.
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        std::fs::create_dir_all(&folder)?;
        tempfile::tempfile_in(&folder)?;
        Ok(Self { folder: folder.into(), used: Arc::default() })
    }

    pub fn used_bytes(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn create(&self) -> Result<Scratch, QueryError> {
        let file = tempfile::tempfile_in(&*self.folder).map_err(|cause| self.unwritable(cause))?;
        Ok(Scratch(Arc::new(Open { file, bytes: 0.into(), disk: self.clone() })))
    }

    pub fn unwritable(&self, cause: impl std::fmt::Display) -> QueryError {
        let folder = self.folder.display();
        QueryError::new(Kind::Exhausted, format!("cannot spill to {folder}: {cause}"))
    }
}

impl Scratch {
    /// Returns where the bytes are.
    pub fn append(&self, bytes: &[u8]) -> Result<Range<u64>, QueryError> {
        let (Open { file, disk, .. }, start) = (&*self.0, self.len());
        file.write_all_at(bytes, start).map_err(|cause| disk.unwritable(cause))?;
        disk.used.fetch_add(bytes.len() as u64, Relaxed);
        self.0.bytes.fetch_add(bytes.len() as u64, Relaxed);
        Ok(start..self.len())
    }

    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.0.file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes.into())
    }

    fn len(&self) -> u64 {
        self.0.bytes.load(Relaxed)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.disk.used.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

impl TempFileFactory for Disk {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(self.create().map_err(carry)?))
    }
}

impl SpillFile for Scratch {
    fn size(&self) -> Option<u64> {
        Some(self.len())
    }

    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (file, mut start) = (self.clone(), 0);
        let next = move || {
            let range = start..file.len().min(start + READ_BYTES);
            start = range.end;
            (!range.is_empty()).then(|| file.read(range).map_err(DataFusionError::from))
        };
        Ok(stream::iter(std::iter::from_fn(next)).boxed())
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Scratch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|_| bytes.len()).map_err(|it| io::Error::other(carry(it)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Scratch {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
