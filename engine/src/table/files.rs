//! What a process keeps about files: the stores' clients, and what it has learnt of each version.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::TimeUnit;
use bytes::Bytes;
use datafusion::common::Result;
use datafusion::datasource::file_format::parquet::Int96Coercer;
use ebbtide_proto::query_error::Kind;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::ParquetMetaDataReader;
use url::Url;

use super::formats::{self, Question, Survey};
use super::{File, FileTable, FileVersion, Format, LOCAL, Source, cloud};
use crate::error::refuse;
use crate::lru::ByteLru;

/// The most that each cache takes in one process. A table shares its footers with their cache.
const FOOTER_BYTES: usize = 128 << 20;
const SURVEY_BYTES: usize = 64 << 20;
const TABLE_BYTES: usize = 512 << 20;
const COPY_BYTES: usize = 64 << 20;
/// To download so little takes about as long as to ask for any part of it.
const SMALL_FILE_BYTES: u64 = 1 << 20;
const FOOTER_PREFETCH: usize = 64 << 10;

pub struct Files {
    stores: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
    footers: Mutex<ByteLru<FileVersion, ArrowReaderMetadata>>,
    surveys: Mutex<ByteLru<(FileVersion, Question), Arc<Survey>>>,
    /// Of small remote files.
    copies: Mutex<ByteLru<FileVersion, Bytes>>,
    /// By name: each table as it was last loaded.
    tables: Mutex<ByteLru<String, (Source, Arc<FileTable>)>>,
}

impl Default for Files {
    fn default() -> Self {
        Self {
            stores: Mutex::default(),
            footers: Mutex::new(ByteLru::new(FOOTER_BYTES)),
            surveys: Mutex::new(ByteLru::new(SURVEY_BYTES)),
            copies: Mutex::new(ByteLru::new(COPY_BYTES)),
            tables: Mutex::new(ByteLru::new(TABLE_BYTES)),
        }
    }
}

impl Files {
    pub fn store(&self, root: &str) -> Result<Arc<dyn ObjectStore>> {
        if let Some(store) = self.stores.lock().get(root) {
            return Ok(store.clone());
        }
        let invalid =
            |cause: &dyn fmt::Display| refuse(Kind::Invalid, format!("cannot use {root}: {cause}"));
        let store: Arc<dyn ObjectStore> = if root == LOCAL {
            Arc::new(LocalFileSystem::new().with_automatic_cleanup(false))
        } else {
            let url = Url::parse(root).map_err(|cause| invalid(&cause))?;
            cloud::store(&url).map_err(|cause| invalid(&cause))?.into()
        };
        Ok(self.stores.lock().entry(root.into()).or_insert(store).clone())
    }

    /// The table of `source`, which is loaded only if that differs from the last time.
    pub async fn table(&self, name: &str, source: Source) -> Result<Arc<FileTable>> {
        if let Some((_, table)) = self.tables.lock().get(name).filter(|it| it.0 == source) {
            return Ok(table.clone());
        }
        let table = Arc::new(FileTable::open(name, &source, self).await?);
        self.tables.lock().put(name.into(), (source, table.clone()), table.memory_size());
        Ok(table)
    }

    /// A small remote file is downloaded whole, footer and all, and kept.
    pub(crate) async fn open_to_scan(&self, version: FileVersion) -> Result<Arc<File>> {
        let file = self.open(version).await?;
        if file.is_local() || file.version.size > SMALL_FILE_BYTES {
            return Ok(file);
        }
        let kept = self.copies.lock().get(&file.version).cloned();
        let bytes = match kept {
            Some(bytes) => bytes,
            // A download may be a slice of a much larger buffer.
            None => Bytes::copy_from_slice(&file.fetch(0..file.version.size).await?),
        };
        let size = bytes.len() + size_of::<FileVersion>() + file.version.path.len();
        self.copies.lock().put(file.version.clone(), bytes.clone(), size);
        Ok(Arc::new(file.with_copy(bytes)))
    }

    pub(super) async fn open(&self, version: FileVersion) -> Result<Arc<File>> {
        Ok(Arc::new(File::open(self.store(&version.store)?, version).await?))
    }

    pub(super) fn cached_footer(&self, version: &FileVersion) -> Option<ArrowReaderMetadata> {
        self.footers.lock().get(version).cloned()
    }

    pub(crate) async fn footer(&self, file: &Arc<File>) -> Result<ArrowReaderMetadata> {
        if let Some(footer) = self.cached_footer(&file.version) {
            return Ok(footer);
        }
        let blame = |error| file.version.blame(Format::Parquet, error);
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_PREFETCH));
        let metadata = reader.load_and_finish(file.reader(), file.version.size).await;
        let metadata = metadata.map_err(blame)?;
        let bytes = metadata.memory_size();
        let footer = ArrowReaderMetadata::try_new(metadata.into(), ArrowReaderOptions::new())
            .and_then(with_int96_as_micros)
            .map_err(blame)?;
        self.footers.lock().put(file.version.clone(), footer.clone(), bytes);
        Ok(footer)
    }

    pub(super) async fn survey(
        &self,
        version: &FileVersion,
        question: Question,
    ) -> Result<Arc<Survey>> {
        let key = (version.clone(), question.clone());
        if let Some(survey) = self.surveys.lock().get(&key) {
            return Ok(survey.clone());
        }
        let file = self.open(version.clone()).await?;
        let survey = Arc::new(formats::blocking(move || formats::survey(file, &question)).await?);
        self.surveys.lock().put(key, survey.clone(), survey.memory_size());
        Ok(survey)
    }
}

/// Spark's timestamps would wrap round as nanoseconds, which reach only from 1677 to 2262.
fn with_int96_as_micros(
    footer: ArrowReaderMetadata,
) -> parquet::errors::Result<ArrowReaderMetadata> {
    let coercer =
        Int96Coercer::new(footer.parquet_schema(), footer.schema(), &TimeUnit::Microsecond);
    let Some(schema) = coercer.coerce() else { return Ok(footer) };
    let options = ArrowReaderOptions::new().with_schema(schema.into());
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options)
}
