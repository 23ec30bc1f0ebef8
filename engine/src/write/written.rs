//! A file that a task has finished, as a row of the task's output.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::{Result, internal_err};

#[derive(Clone, Debug)]
pub struct Written {
    /// Within the write's folder.
    pub name: String,
    pub rows: u64,
    pub bytes: u64,
}

impl Written {
    pub(crate) fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![
            Field::new("name", DataType::Utf8, false),
            Field::new("rows", DataType::UInt64, false),
            Field::new("bytes", DataType::UInt64, false),
        ]))
    }

    pub(crate) fn batch(files: &[Self]) -> Result<RecordBatch> {
        let names = Arc::new(StringArray::from_iter_values(files.iter().map(|it| &it.name)));
        let rows = Arc::new(UInt64Array::from_iter_values(files.iter().map(|it| it.rows)));
        let bytes = Arc::new(UInt64Array::from_iter_values(files.iter().map(|it| it.bytes)));
        Ok(RecordBatch::try_new(Self::schema(), vec![names, rows, bytes])?)
    }

    pub fn read(batch: &RecordBatch) -> Result<Vec<Self>> {
        if batch.schema_ref().fields() != Self::schema().fields() {
            return internal_err!("a write returned no list of files");
        }
        let names = batch.column(0).as_string::<i32>();
        let [rows, bytes] = [1, 2].map(|column| batch.column(column).as_primitive::<UInt64Type>());
        let file = |row| Self {
            name: names.value(row).into(),
            rows: rows.value(row),
            bytes: bytes.value(row),
        };
        Ok((0..batch.num_rows()).map(file).collect())
    }
}
