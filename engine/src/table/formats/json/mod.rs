//! JSON objects as rows: one on each line, or spread over lines, or in an array.

mod survey;

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use arrow::json::reader::Decoder;
use datafusion::common::Result;
use ebbtide_proto::query_error::Kind;

use super::text::{self, BATCH_BYTES, MOST_ROW_BYTES, READ_BYTES};
use super::{Format, Rows};
use crate::batch::BATCH_ROWS;
use crate::error::refuse;
use crate::table::File;
use crate::table::drift::{conform, map_leaves};
use crate::wire::{Reading, Span, reading};
pub use survey::survey;

const NEW_KEY: &str = "the key first appears too late for the table to have it as a column, and \
    would be lost. Declare the columns with CREATE EXTERNAL TABLE";

/// For a read that names its columns, and so loses none by surprise.
pub fn skip_new_keys(reading: &mut Reading) {
    if let Some(reading::Format::Json(json)) = &mut reading.format {
        json.refuses_new_keys = false;
    }
}

pub fn read(
    file: Arc<File>,
    reading: &Reading,
    json: reading::Json,
    span: Option<Span>,
    schema: SchemaRef,
) -> Result<Rows> {
    // The decoder would read 1.5 as the integer 1. A cast from text refuses it.
    let as_text = |it: &DataType| if it.is_integer() { DataType::Utf8View } else { it.clone() };
    let fields = schema.fields().iter().map(|field| map_leaves(field, &as_text));
    let builder = ReaderBuilder::new(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    let builder = builder.with_batch_size(BATCH_ROWS).with_coerce_primitive(true);
    let mut decoder =
        builder.with_flatten(true).with_strict_mode(json.refuses_new_keys).build_decoder()?;
    let mut text =
        BufReader::with_capacity(READ_BYTES, text::open(&file, Format::Json, reading, span)?);
    Ok(Box::new(std::iter::from_fn(move || {
        let batch = next_batch(&mut text, &mut decoder).transpose()?;
        let batch = batch.map_err(|error| match error {
            ArrowError::JsonError(cause) if cause.ends_with("missing from schema") => {
                refuse(Kind::BadData, format!("{}: {cause}; {NEW_KEY}", file.version))
            }
            error => file.version.blame(Format::Json, error),
        });
        Some(batch.and_then(|batch| conform(&batch, &schema, &file.version)))
    })))
}

fn next_batch(
    text: &mut impl BufRead,
    decoder: &mut Decoder,
) -> Result<Option<RecordBatch>, ArrowError> {
    let (mut bytes, mut row) = (0, (0, 0));
    loop {
        let mut block = text.fill_buf()?;
        let is_full = bytes >= BATCH_BYTES;
        // A batch can end only between objects, as it most likely does after one of these.
        if let Some(end) = block.iter().position(|&it| it == b'}').filter(|_| is_full) {
            block = &block[..=end];
        }
        let (offered, taken) = (block.len(), decoder.decode(block)?);
        text.consume(taken);
        bytes += taken as u64;
        let is_due = is_full && !decoder.has_partial_record() && !decoder.is_empty();
        if offered == 0 || taken < offered || is_due {
            return decoder.flush();
        } else if row.0 != decoder.len() {
            row = (decoder.len(), bytes);
        } else if bytes - row.1 > MOST_ROW_BYTES {
            let message = format!("an object is longer than {MOST_ROW_BYTES} bytes");
            return Err(ArrowError::JsonError(message));
        }
    }
}
