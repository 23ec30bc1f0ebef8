//! Makes a table of a listing: reads each file's footer or start, and settles the columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::file_format::parquet::transform_schema_to_view;
use ebbtide_proto::query_error::Kind;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectMeta;
use object_store::path::Path;

use super::drift::{Columns, map_leaves};
use super::formats::{self, COMPRESSION_RATIO, Question};
use super::listing::common_format;
use super::member::{Contents, TableFile};
use super::partitions::Partition;
use super::{FileTable, FileVersion, Files, Format, Options};
use crate::error::{carry, query_error, refuse};

const FILES_AT_ONCE: usize = 32;
/// How much of a table's text is read for its types. The files share it by size.
const SAMPLE_BYTES: u64 = 64 << 20;
const LEAST_SAMPLE_BYTES: u64 = 256 << 10;

/// All that decides what a table is.
#[derive(PartialEq)]
pub struct Source {
    pub store: String,
    /// The folders below this may be partitions.
    pub root: Option<Path>,
    /// In the order in which rows are returned.
    pub listing: Vec<ObjectMeta>,
    pub declared: Declared,
}

/// What a user says of a table. The rest is found in its files.
#[derive(Default, PartialEq)]
pub struct Declared {
    pub format: Option<Format>,
    pub schema: Option<SchemaRef>,
    pub partitioned_by: Vec<String>,
    pub options: Options,
}

impl FileTable {
    /// A table of just these files, in the format that their names tell.
    pub async fn load(
        name: &str,
        store: &str,
        listing: Vec<ObjectMeta>,
        cache: &Files,
    ) -> Result<Self> {
        let source =
            Source { store: store.into(), root: None, listing, declared: Declared::default() };
        Self::open(name, &source, cache).await
    }

    pub(super) async fn open(name: &str, source: &Source, cache: &Files) -> Result<Self> {
        let Source { root, listing, declared, .. } = source;
        let format = declared.format.map_or_else(|| common_format(name, listing), Ok)?;
        let partitions = root.as_ref().map_or(Vec::new(), |root| Partition::find(root, listing));
        let mut files = inspect(source, format, cache).await?;
        // Only a query that cannot prune a damaged partition away fails for it.
        let mut damage = files.iter().filter_map(TableFile::damage);
        if let Some(first) = damage.next()
            && (partitions.is_empty() || damage.count() + 1 == files.len())
        {
            return Err(carry(first.clone()));
        }
        formats::share_spelling(files.iter_mut().filter_map(TableFile::reading));

        let is_partition = |name: &String| partitions.iter().any(|it| it.name == *name);
        check_partitions(name, declared, &partitions, &files)?;
        let mut fields = match &declared.schema {
            Some(schema) => declare(schema, &mut files, is_partition)?,
            None => {
                formats::share_names(files.iter_mut().filter_map(TableFile::reading)).map_err(
                    |cause| {
                        refuse(
                            Kind::BadData,
                            format!("the files of table {name} disagree: {cause}"),
                        )
                    },
                )?;
                merge(name, format, &files)?
            }
        };
        let mut kept = Vec::new();
        for mut partition in partitions {
            partition.is_stored = files.iter().any(|file| file.stores(&partition.name));
            let is_wanted =
                declared.schema.is_none() || declared.partitioned_by.contains(&partition.name);
            if is_wanted && fields.iter().all(|it| *it.name() != partition.name) {
                fields.push(partition.guess_field());
            }
            if let Some(field) = fields.iter().find(|it| *it.name() == partition.name) {
                kept.push(partition.cast(name, field.data_type())?);
            }
        }
        if fields.is_empty() && format.is_text() {
            return Err(refuse(Kind::NotFound, format!("{name} is empty, and so has no columns")));
        }
        Ok(Self::new(name, Arc::new(Schema::new(fields)), files, kept))
    }
}

/// A declared partition that no folder has would be null in every row.
fn check_partitions(
    name: &str,
    declared: &Declared,
    partitions: &[Partition],
    files: &[TableFile],
) -> Result<()> {
    let is_partition = |name: &String| partitions.iter().any(|it| it.name == *name);
    let lacked = declared.partitioned_by.iter().find(|it| !is_partition(it));
    if let Some(column) = lacked.filter(|_| !files.is_empty()) {
        let message = format!("{name} has no folder {column}=..., as PARTITIONED BY needs");
        return Err(refuse(Kind::Invalid, message));
    }
    let declared_names = declared.schema.iter().flat_map(|it| it.fields()).map(|it| it.name());
    let mut pairs = declared_names.filter(|it| !is_partition(it)).cartesian_product(partitions);
    if let Some((column, folder)) = pairs.find(|(column, it)| {
        column.eq_ignore_ascii_case(&it.name) && !files.iter().any(|file| file.stores(column))
    }) {
        let folder = &folder.name;
        let message = format!("{name} has no folder {column}=...; declare \"{folder}\", in quotes");
        return Err(refuse(Kind::Invalid, message));
    }
    Ok(())
}

async fn inspect(source: &Source, format: Format, cache: &Files) -> Result<Vec<TableFile>> {
    let options = &source.declared.options;
    let weight = |meta: &ObjectMeta| match options.compression(meta.location.as_ref()) {
        "" => meta.size as f64,
        _ => (meta.size * COMPRESSION_RATIO) as f64,
    };
    let total: f64 = source.listing.iter().map(weight).sum();
    let inspect = |meta: ObjectMeta| async move {
        // Rounded, so that a new file does not have all the others read again.
        let share = (SAMPLE_BYTES as f64 * weight(&meta) / total) as u64;
        let sample_bytes = share.max(LEAST_SAMPLE_BYTES).next_power_of_two();
        let version = FileVersion::new(&source.store, meta);
        let question = Question { format, options: options.clone(), sample_bytes };
        let contents = match contents(&version, question, cache).await {
            Ok(contents) => contents,
            Err(error) => match query_error(&error) {
                damage if damage.kind() == Kind::BadData => Contents::Damaged(damage),
                _ => return Err(error),
            },
        };
        Ok::<_, DataFusionError>(TableFile { version, contents })
    };
    stream::iter(source.listing.clone()).map(inspect).buffered(FILES_AT_ONCE).try_collect().await
}

async fn contents(version: &FileVersion, question: Question, cache: &Files) -> Result<Contents> {
    if question.format != Format::Parquet {
        let survey = cache.survey(version, question).await?;
        return Ok(Contents::Surveyed(survey.reading.clone().into(), survey));
    }
    Ok(Contents::Parquet(match cache.cached_footer(version) {
        Some(footer) => footer,
        None => cache.footer(&cache.open(version.clone()).await?).await?,
    }))
}

fn merge(table: &str, format: Format, files: &[TableFile]) -> Result<Vec<Field>> {
    let mut columns = Columns::default();
    let schemas = files.iter().filter_map(|file| Some((&file.version, file.schema()?)));
    for (version, schema) in schemas.dedup_by(|a, b| a.1 == b.1) {
        if let Some(name) = schema.fields().iter().map(|it| it.name()).duplicates().next() {
            return Err(refuse(Kind::BadData, format!("{version} has two columns named {name}")));
        }
        columns.add(&transform_schema_to_view(&schema), format).map_err(|clash| {
            let (name, here, before) = (&clash.name, &clash.here, &clash.before);
            let clash =
                format!("column {name} is {here} in {version}, and {before} in earlier files");
            refuse(Kind::BadData, format!("the files of table {table} disagree: {clash}"))
        })?;
    }
    // Rows past the sample may have values where it has none.
    let as_text = |it: &DataType| match it {
        DataType::Null if format.is_text() => DataType::Utf8View,
        other => other.clone(),
    };
    Ok(columns.finish().iter().map(|field| map_leaves(field, &as_text)).collect())
}

/// The declared columns. Nothing vouches that the files have no nulls.
fn declare(
    schema: &Schema,
    files: &mut [TableFile],
    is_partition: impl Fn(&String) -> bool,
) -> Result<Vec<Field>> {
    let names =
        schema.fields().iter().map(|it| it.name()).filter(|it| !is_partition(it)).collect_vec();
    for file in files.iter_mut() {
        file.reading().into_iter().for_each(formats::skip_new_keys);
        let named = file.reading().map_or(Ok(()), |it| formats::name_columns(it, &names));
        let miscased = || {
            let stored = file.schema()?;
            let stored = stored.fields().iter().map(|it| it.name());
            let mut pairs = names.iter().filter(|it| !file.stores(it)).cartesian_product(stored);
            let (name, stored) = pairs.find(|(name, stored)| name.eq_ignore_ascii_case(stored))?;
            Some(format!("it has no column {name}; declare \"{stored}\", in quotes"))
        };
        if let Some(cause) = named.err().or_else(miscased) {
            return Err(refuse(Kind::Invalid, format!("{} does not fit: {cause}", file.version)));
        }
    }
    let fields = transform_schema_to_view(schema).fields;
    Ok(fields.iter().map(|it| Field::new(it.name(), it.data_type().clone(), true)).collect())
}
