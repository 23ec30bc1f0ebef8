//! The bytes of some column chunks, as the parquet crate wants to read them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use datafusion::common::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::table::{File, Format};

/// Chunks this close share a request, which costs more than the bytes between them.
const WIDEST_GAP: u64 = 256 << 10;
/// But not past this size, since several connections are faster than one.
const LONGEST_JOINED: u64 = 8 << 20;

#[derive(Clone)]
pub struct Chunks {
    file: Arc<File>,
    chunks: Arc<[(Range<u64>, OnceLock<Bytes>)]>,
}

impl Chunks {
    pub fn new(file: Arc<File>, columns: Vec<&ColumnChunkMetaData>) -> Result<Self> {
        let chunk = |column: &ColumnChunkMetaData| {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            let (start, length) =
                (u64::try_from(start).ok()?, u64::try_from(column.compressed_size()).ok()?);
            let end = start.checked_add(length).filter(|&end| end <= file.version.size)?;
            Some((start..end, OnceLock::new()))
        };
        let chunks: Option<Arc<[_]>> = columns.into_iter().map(chunk).collect();
        let outside = || file.version.corrupt(Format::Parquet, "a column lies outside the file");
        Ok(Self { chunks: chunks.ok_or_else(outside)?, file })
    }

    /// What is to be downloaded. A local chunk is read if and when a row of it is wanted.
    fn requests(&self) -> impl Iterator<Item = Range<u64>> {
        let remote = self.chunks.iter().filter(|it| !self.file.is_local() && !it.0.is_empty());
        remote.map(|(range, _)| range.clone()).sorted_by_key(|it| it.start).coalesce(|a, b| {
            let joins = b.start <= a.end + WIDEST_GAP && b.end - a.start <= LONGEST_JOINED;
            if joins { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
        })
    }

    pub fn download_bytes(&self) -> usize {
        self.requests().map(|range| (range.end - range.start) as usize).sum()
    }

    /// Starts at once. The chunks can be read when this has ended.
    pub fn download(&self) -> BoxFuture<'static, Result<()>> {
        let fetches = self.requests().map(|range| (range.clone(), self.file.fetch(range)));
        let (fetches, chunks) = (fetches.collect_vec(), self.chunks.clone());
        let fill = async move {
            for (fetched, fetch) in fetches {
                let bytes = fetch.await?;
                for (range, cell) in chunks.iter() {
                    if fetched.start <= range.start && range.end <= fetched.end {
                        let [start, end] = [range.start, range.end].map(|it| it - fetched.start);
                        cell.get_or_init(|| bytes.slice(start as usize..end as usize));
                    }
                }
            }
            Ok(())
        };
        fill.boxed()
    }

    /// From `start` to the end of the chunk that it is in.
    fn rest(&self, start: u64) -> Result<Bytes, ParquetError> {
        let found = self.chunks.iter().find(|(range, _)| range.contains(&start));
        let (range, cell) =
            found.ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))?;
        let bytes = match cell.get() {
            Some(bytes) => bytes,
            None => {
                let read = self
                    .file
                    .read_local(range.clone())
                    .map_err(|it| ParquetError::External(it.into()))?;
                cell.get_or_init(|| read)
            }
        };
        Ok(bytes.slice((start - range.start) as usize..))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.file.version.size
    }
}

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.rest(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length == 0 {
            return Ok(Bytes::new());
        }
        let rest = self.rest(start)?;
        match length <= rest.len() {
            true => Ok(rest.slice(..length)),
            false => Err(ParquetError::EOF("a page is longer than its column".into())),
        }
    }
}
