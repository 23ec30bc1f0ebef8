//! Turns batches into the bytes of a Parquet, CSV, JSON or Arrow file.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::csv;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::writer::FileWriter;
use datafusion::common::{GetExt, Result};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use ebbtide_proto::query_error::Kind;
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::{Encoding, Format};
use crate::error::refuse;

/// A row group is the least that a task can read, and is held in memory while it is written.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 32 << 20;
/// A column of mostly different values gives up its dictionary after a fraction of a row group.
const DICTIONARY_BYTES: usize = 128 << 10;

pub enum Encoder {
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Arrow(Box<FileWriter<Vec<u8>>>),
    /// With the header, until that has been written.
    Csv(Box<csv::WriterBuilder>, SchemaRef),
    Json,
}

impl Encoder {
    pub fn new(encoding: &Encoding, schema: SchemaRef) -> Result<Self> {
        Ok(match encoding.format() {
            Format::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(encoding.page_compression()?)
                    .set_dictionary_page_size_limit(DICTIONARY_BYTES)
                    .set_statistics_enabled(EnabledStatistics::Chunk)
                    .set_max_row_group_row_count(Some(GROUP_ROWS))
                    .set_max_row_group_bytes(Some(GROUP_BYTES));
                let writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?;
                Self::Parquet(writer.into())
            }
            Format::Arrow => Self::Arrow(FileWriter::try_new(Vec::new(), &schema)?.into()),
            Format::Csv => {
                let builder = csv::WriterBuilder::new()
                    .with_header(encoding.header())
                    .with_delimiter(encoding.delimiter() as u8)
                    .with_null(encoding.null_value().into());
                Self::Csv(builder.into(), schema)
            }
            Format::Json => Self::Json,
        })
    }

    /// Returns the next bytes of the file, which may be none yet.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        match self {
            Self::Parquet(writer) => {
                writer.write(batch)?;
                return Ok(take(writer.inner_mut()));
            }
            Self::Arrow(writer) => {
                writer.write(batch)?;
                return Ok(take(writer.get_mut()));
            }
            Self::Csv(builder, _) => {
                let first = take(&mut **builder);
                **builder = first.clone().with_header(false);
                first.build(&mut text).write(batch)?;
            }
            Self::Json => text = ebbtide_proto::json::lines(batch)?,
        }
        Ok(text)
    }

    /// Returns the last bytes of the file.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        match self {
            Self::Parquet(writer) => Ok(writer.into_inner()?),
            Self::Arrow(writer) => Ok(writer.into_inner()?),
            Self::Csv(_, ref schema) => self.write(&RecordBatch::new_empty(schema.clone())),
            Self::Json => Ok(Vec::new()),
        }
    }

    pub fn memory_size(&self) -> usize {
        match self {
            Self::Parquet(writer) => writer.memory_size(),
            _ => 0,
        }
    }
}

impl Encoding {
    fn page_compression(&self) -> Result<Compression> {
        let name = match self.compression.as_deref() {
            None => "snappy",
            Some("zstd") => "zstd(3)",
            Some("gzip") => "gzip(6)",
            Some(name) => name,
        };
        let known = "uncompressed, snappy, gzip, zstd, lz4_raw, or one with a level: zstd(9)";
        name.parse().map_err(|_| self.unknown_compression(known))
    }

    /// How the whole file is compressed.
    pub(super) fn file_compression(&self) -> Result<FileCompressionType> {
        match (self.format(), self.compression.as_deref()) {
            (Format::Parquet, _) | (_, None | Some("uncompressed")) => {
                Ok(FileCompressionType::UNCOMPRESSED)
            }
            (Format::Arrow, _) => Err(self.unknown_compression("uncompressed")),
            (_, Some(name)) => name
                .parse()
                .map_err(|_| self.unknown_compression("uncompressed, gzip, bzip2, xz or zstd")),
        }
    }

    fn unknown_compression(&self, known: &str) -> datafusion::common::DataFusionError {
        let (format, name) = (self.format().as_str_name(), self.compression());
        refuse(Kind::Invalid, format!("{format} has no compression {name}: use {known}"))
    }

    /// With its dot.
    pub fn extension(&self) -> Result<String> {
        let format = self.format().as_str_name().to_lowercase();
        Ok(format!(".{format}{}", self.file_compression()?.get_ext()))
    }
}

/// Tries each column on a row of nulls, since only the writers know what they can write.
pub fn check(encoding: &Encoding, schema: &Schema) -> Result<()> {
    if schema.fields().is_empty() {
        return Err(refuse(Kind::Invalid, "there is no column to store"));
    }
    if let Some(name) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
        let message = format!("two columns are named {name}: rename one with AS");
        return Err(refuse(Kind::Invalid, message));
    }
    encoding.file_compression()?;
    Encoder::new(encoding, Arc::new(Schema::empty()))?;
    for field in schema.fields() {
        let trial = || -> Result<_> {
            let nulls = [(field.name(), new_null_array(field.data_type(), 1), true)];
            let row = RecordBatch::try_from_iter_with_nullable(nulls)?;
            let mut encoder = Encoder::new(encoding, row.schema())?;
            encoder.write(&row)?;
            encoder.finish()
        };
        if trial().is_err() {
            let (name, kind) = (field.name(), field.data_type());
            let format = encoding.format().as_str_name();
            let message = format!("column {name} is {kind}, which {format} cannot hold: cast it");
            return Err(refuse(Kind::Unsupported, message));
        }
    }
    Ok(())
}
